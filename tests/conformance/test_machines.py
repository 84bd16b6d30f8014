"""Machines differ in their cgroups and their policies, and the toolkit says what it found."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import docker
import pytest

from tests.support import not_root, run_cli
from toolkit import ToolkitError, evaluate


def test_doctor_names_the_cgroup_version():
    version = 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1
    said = run_cli("doctor").stdout
    assert f"cgroup v{version}" in said
    assert f"cgroup v{3 - version}" not in said


@pytest.mark.slow
def test_without_a_cgroup_the_weaker_limits_are_announced_once():
    twice = "import toolkit\nfor n in '12': print(toolkit.evaluate('python', n, backend='bubblewrap').values)"
    done = subprocess.run(not_root.command(sys.executable, "-c", twice), capture_output=True, text=True)
    assert done.stdout == "['1']\n['2']\n", done
    assert done.stderr.count("no cgroup") == 1


NEW_USER_NAMESPACE = """
import ctypes, os, threading
threading.Thread(target=int).start()
libc, clone = ctypes.CDLL(None, use_errno=True), {"x86_64": 56, "aarch64": 220}[os.uname().machine]
print(libc.syscall(clone, 0x10000011, 0, 0, 0, 0), ctypes.get_errno(), os.system("unshare --user true") > 0)
"""


@pytest.mark.slow
def test_an_engine_with_no_filter_of_its_own_allows_no_user_namespace(monkeypatch):
    def unconfined(_, **options):
        options["security_opt"].append("seccomp=unconfined")
        return docker.types.HostConfig("1.41", **options)

    monkeypatch.setattr(docker.APIClient, "create_host_config", unconfined)
    assert evaluate("python", NEW_USER_NAMESPACE, backend="docker").stdout == f"-1 {errno.EPERM} True\n"


@pytest.mark.parametrize(
    "complaint",
    [
        "bwrap: setting up uid map: Permission denied",
        "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
    ],
)
def test_a_refusal_by_apparmor_comes_with_its_fix(complaint, tmp_path, monkeypatch):
    # A test may not load a policy into the kernel, so a script says what bwrap says under Ubuntu's.
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{complaint}' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(ToolkitError, match=r"(?s)AppArmor.*apparmor_parser") as refusal:
        evaluate("python", "1", backend="bubblewrap")
    assert complaint in str(refusal.value)
