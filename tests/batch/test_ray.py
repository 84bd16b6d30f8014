"""A real head and two workers, in namespaces of their own: loopback is all the network that they have."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import REPO, batch, run_cli, wait_until
from tests.support.batch import by_id, job
from tests.support.namespaces import apart
from toolkit import settings

WORKERS = ("127.0.0.3", "127.0.0.4")
COUNT = 150


def test_killing_workers_in_mid_batch_loses_nothing():
    # The end of a process namespace is the end of all that Ray started. Its sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="tk-", dir="/tmp") as home:
        # Without this file the head asks the clouds' metadata services where it is, statistics or none.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 2\n")
        Path(home, "no-names").touch()
        alone = apart(f"{home}/no-names", os.path.realpath("/etc/resolv.conf"))
        env = {
            **os.environ,
            "HOME": home,
            "XDG_CACHE_HOME": str(settings.cache_dir().parent),
            "PYTHONPATH": str(REPO),
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or it looks for a route out, to learn its address.
            "RAY_AUTH_MODE": "disabled",
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }
        command = [*alone, sys.executable, "-m", "tests.batch.test_ray"]
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "external connectivity" not in done.stderr


@pytest.mark.parametrize("address", ["local", "ray://host:1", "host:port", ""])
def test_an_address_that_is_none_is_refused(address):
    done = run_cli("batch", "-", "--ray", address)
    assert (done.returncode, "HOST:PORT" in done.stderr) == (2, True)


def test_a_head_that_does_not_answer_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = run_cli("batch", "-", "--ray", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (done.returncode, "No Ray head answers" in done.stderr) == (125, True)


def processes_of(address):
    """The id and command of each. This process's namespace holds none but its own offspring."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            command = (folder / "cmdline").read_bytes()
            if f"--node-ip-address={address}\0".encode() in command.replace(b"_ip_", b"-ip-"):
                yield int(folder.name), command
        except OSError:
            pass


def raylet_of(address):
    return next(pid for pid, command in processes_of(address) if command.split(b"\0")[0].endswith(b"/raylet"))


def actor_of(address):
    children = " ".join(
        path.read_text() for path in Path(f"/proc/{raylet_of(address)}/task").glob("*/children")
    )
    actors = [pid for pid in children.split() if b"_Actor" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    return int(actors[0]) if actors else None


def scenario():
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "There is a route out."
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 80_000_000, "include_log_monitor": False}
    cluster = Cluster(shutdown_at_exit=False)
    cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, **small)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLKIT_MAX_OUTPUT", "1")  # A node's own limits must not apply.
        patch.setenv("TOOLKIT_CPU_TIME", "1ms")
        for address in WORKERS:
            cluster.add_node(num_cpus=1, node_ip_address=address, **small)

    Path("expected").write_text("42\n")
    code = "import time; time.sleep(0.02); print(42)"
    jobs = [job(id, code, cases=[{"expected": {"file": "expected"}}]) for id in range(COUNT)]
    jobs.append(job("too big", files={"a": "x" * 200_000}, limits={"disk": "64K"}))
    out = Path("out.jsonl")
    flags = ("--ray", cluster.address, *batch.FAST)
    with batch.running("-", "--root", ".", *flags, stdin=subprocess.PIPE, stdout=out.open("w")) as process:

        def feed(start, end):
            assert process.poll() is None, process.stderr.read()
            process.stdin.write(batch.write(Path("part"), jobs[start:end]).read_text())
            process.stdin.flush()
            batch.wait_for_results(out, start + 10)

        first = [wait_until(lambda each=each: actor_of(each), "an actor", 120) for each in WORKERS]
        feed(0, 50)
        os.kill(first[0], signal.SIGKILL)
        feed(50, 100)
        os.kill(raylet_of(WORKERS[1]), signal.SIGKILL)
        os.kill(first[1], signal.SIGKILL)
        feed(100, None)
        said = process.communicate()[1]
    results = by_id(out.read_text())
    assert results.keys() == set(range(COUNT)), said
    assert {(each["verdict"], each["stdout"]) for each in results.values()} == {("passed", "42\n")}
    for address in WORKERS:
        assert f"lost the worker on {address}" in said, said
    assert (process.returncode, f"line {COUNT + 1}: /work/a does not fit" in said) == (2, True), said


if __name__ == "__main__":
    scenario()
