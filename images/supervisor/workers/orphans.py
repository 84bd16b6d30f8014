"""Keeps `subprocess.Popen` true after a rollback.

The processes that the dead interpreter started are not the standby's children. `Popen` takes the kernel's
"no such child" for exit code 0, so each one is made to ask the supervisor, which is their parent now.
"""

from __future__ import annotations

from errno import ECHILD
from gc import get_objects
from posix import readlink
from sys import modules
from time import monotonic, sleep

from ..messages import ENDING_LINK, STILL_RUNNING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_POLL_INTERVAL = 0.01


def reconnect() -> None:
    if not (popen := getattr(modules.get("subprocess"), "Popen", None)) or not isinstance(popen, type):
        return
    for each in get_objects():
        # Not `isinstance`, which would run a proxy's own `__class__`.
        if issubclass(type(each), popen) and vars(each).get("returncode", 0) is None:
            _ask_the_supervisor(each)


def _ask_the_supervisor(process: Any) -> None:
    def poll() -> Any:
        if process.returncode is None:
            try:
                ending = readlink(ENDING_LINK % process.pid)
            except OSError:
                lost = f"process {process.pid} ended in an evaluation that was rolled back"
                raise ChildProcessError(ECHILD, f"The exit code is lost: {lost}") from None
            if ending != STILL_RUNNING:
                process.returncode = int(ending)
        return process.returncode

    def wait(timeout: float | None = None) -> Any:
        began = monotonic()
        while poll() is None:
            if timeout is not None and monotonic() - began >= timeout:
                raise modules["subprocess"].TimeoutExpired(process.args, timeout)
            sleep(_POLL_INTERVAL)
        return process.returncode

    process.poll, process.wait = poll, wait
