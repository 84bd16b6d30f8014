"""Real AO units in a network namespace that has loopback alone, ways into that, and a disk that fills."""

import json
import os
import shlex
import subprocess
from contextlib import contextmanager

from tests.support import REPO, TOOLKIT, require_program, wait_until
from tests.support.namespaces import small_disk

SERVER = REPO / "tests" / "support" / "ao_units"
FRONT = "http://127.0.0.1:5000"
URLS = {"mu_url": f"{FRONT}/mu", "cu_url": f"{FRONT}/cu", "graphql_url": f"{FRONT}/gateway/graphql"}
NODE = f"{FRONT}/node"
CLOSED_PORT = "http://127.0.0.1:5001"


class Units:
    """The folder through which the front is told how to misbehave, and says what it was sent."""

    def __init__(self, folder):
        assert (SERVER / "node_modules").is_dir(), "The AO units are not installed. Run `make test-setup`."
        self.folder = folder
        self._plans = 0
        self.misbehave()

    def misbehave(self, **faults):
        """A list of faults for each unit, as server.mjs names them. Also empties the log."""
        self._plans += 1
        (self.folder / "next.json").write_text(json.dumps({"plan": self._plans, **faults}))
        (self.folder / "next.json").replace(self.folder / "faults.json")
        (self.folder / "log.jsonl").write_text("")

    def requests(self, unit):
        entries = map(json.loads, (self.folder / "log.jsonl").read_text().splitlines())
        return [entry for entry in entries if entry["unit"] == unit]

    @contextmanager
    def run(self, command):
        """The server ends when its stdin does."""
        log = self.folder / "server.log"
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output) as server,
        ):

            def is_ready():
                assert server.poll() is None, log.read_text()
                return (self.folder / "ready").exists()

            wait_until(is_ready, "the AO units", 180)
            yield server


@contextmanager
def in_namespace(units):
    """Run the units, and give the words that run a command beside them."""
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    script = f'{require_program("ip")} link set lo up && exec node "$@"'
    command = ["unshare", *as_user, "--net", "sh", "-c", script, "sh", SERVER / "server.mjs", units.folder]
    with units.run(command) as server:
        as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        yield [require_program("nsenter"), f"--target={server.pid}", *as_user, "--net"]


def path_with_bwrap_in(enter, folder):
    """A PATH with which every bubblewrap sandbox that has a network has that namespace's."""
    wrapper = folder / "bwrap"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*enter, require_program("bwrap")])} "$@"\n')
    wrapper.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def on_a_small_disk(folder, script):
    """Run a shell script in `folder`, where it alone sees 4 MB of disk, with the data folder on that."""
    path = f"{os.path.dirname(TOOLKIT)}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "XDG_DATA_HOME": str(folder), "TOOLKIT_BACKEND": "docker"}
    command = [*small_disk(folder, 4_000_000), "sh", "-c", f"cd {shlex.quote(str(folder))} || exit; {script}"]
    return subprocess.run(command, env=env, capture_output=True, text=True)
