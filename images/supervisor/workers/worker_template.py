"""Forks a ready worker for each job of a shared sandbox. The template itself reads nothing of any job."""

import _socket
import gc
from posix import _exit, close, closerange, dup2, environ, fork, setsid, unsetenv, waitpid

from .channel import REQUESTS, TAKEOVER, reply
from .native import bare_fork, set_dumpable

_GIVEN_SOCKET, _SOCKET = 7, 9  # The second is above all of a worker's descriptors.
_MAX_DESCRIPTORS = _SOCKET - REQUESTS


def _fork_orphan(supervisor: _socket.socket) -> bool:
    """Fork twice, so that the worker becomes the supervisor's child. This is true only in the worker."""
    if between := bare_fork():
        if waitpid(between, 0)[1]:
            _exit(1)
        return False
    try:
        if not (worker := fork()):
            return True
        supervisor.send(b"%d" % worker)
    except OSError:
        _exit(1)
    _exit(0)


def main() -> str:
    """Fork once for each set of pipes that arrives. This returns only in a worker."""
    del environ[b"TOOLKIT_PARENT"]
    unsetenv("TOOLKIT_PARENT")
    set_dumpable(False)
    supervisor = _socket.socket(fileno=dup2(_GIVEN_SOCKET, _SOCKET))
    close(_GIVEN_SOCKET)
    reply(0, {})
    closerange(REQUESTS, TAKEOVER + 1)
    gc.freeze()
    # The kernel gives each pipe that arrives the lowest free number, which is the one that a worker expects.
    while supervisor.recvmsg(1, _socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS))[0]:
        if _fork_orphan(supervisor):
            supervisor.close()
            setsid()
            set_dumpable(True)
            return ""
        closerange(REQUESTS, _SOCKET)
        supervisor.send(b"idle")
    _exit(0)
