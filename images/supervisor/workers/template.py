"""Forks a ready interpreter for each program. The template itself runs none of the user's code."""

from __future__ import annotations

from posix import closerange, setsid, wait4

from .channel import NO_FORK, REQUESTS, TAKEOVER, next_request, reply
from .loaded import IS_PARENT, serve_as_parent
from .native import set_dumpable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def serve(fork: Callable[[], int], version: str) -> str:
    """Fork once for each request. This returns only in the child, with the file that it is to run."""
    if IS_PARENT:
        return serve_as_parent()
    set_dumpable(False)
    reply(0, {"version": version})
    while True:
        request = next_request()
        try:
            job = fork()
        except OSError:
            reply(request["id"], NO_FORK)
            continue
        if not job:
            closerange(REQUESTS, TAKEOVER + 1)
            setsid()
            set_dumpable(True)
            return str(request["file"])
        _, status, usage = wait4(job, 0)
        reply(request["id"], b'{"data":[%d,%d]}' % (status, usage.ru_maxrss))
