"""Runs a server, and sees that neither it nor any process that it started outlives the test run.

Usage: keeper.py LIFELINE COMMAND... The server inherits the standard streams. LIFELINE is the runner's pipe:
a byte on it asks the server to stop, and its end, which also comes if the runner is killed, kills everything.
The keeper ends as the server did. Standard library only: it runs with -I -S.
"""

import contextlib
import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36


def _adopt_orphans() -> None:
    """Make a process that leaves its parent and its group, as a daemon does, a child of ours."""
    with contextlib.suppress(ImportError, AttributeError, OSError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        with (
            contextlib.suppress(OSError, ValueError, IndexError),
            open(f"/proc/{int(name)}/stat", "rb") as stat,
        ):
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _kill_adopted() -> None:
    with contextlib.suppress(ChildProcessError, PermissionError):
        os.waitpid(-1, os.WNOHANG)  # raises if there is none, which spares the scan
        while children := _children():
            for child in children:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _watch(server: int, lifeline: int, woken: int) -> int:
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == server:
            return status
        if pid:
            continue
        if woken in select.select([lifeline, woken], [], [])[0]:
            os.read(woken, 4096)
        elif os.read(lifeline, 1):
            _signal_group(server, signal.SIGTERM)
        else:
            os.kill(server, signal.SIGKILL)
            return os.waitpid(server, 0)[1]


def main(lifeline: int, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    _adopt_orphans()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        server = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 126
    os.close(0)
    os.close(1)
    code = os.waitstatus_to_exitcode(_watch(server, lifeline, woken))
    _signal_group(server, signal.SIGKILL)
    _kill_adopted()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
