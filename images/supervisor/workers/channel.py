"""The worker's end of the worker protocol: it reads requests and writes replies."""

from __future__ import annotations

from posix import F_OK, _exit, access, read, set_inheritable, write

from ..quickjson import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REQUESTS, REPLIES, INTERRUPTS, TAKEOVER = range(3, 7)
DESCRIPTORS: list[int] = []
"""All of the channel's, once the worker is ready."""
NO_FORK = {"reason": "the sandbox had no room for another process"}


def announce_ready(**about: object) -> None:
    """Tell the supervisor that we take requests, and keep the channel from the programs that we start."""
    # A session with tools has two more, which `calls.py` uses. Nothing else is open this early.
    DESCRIPTORS.extend(range(3, 9 if access("/proc/self/fd/8", F_OK) else 7))
    for descriptor in DESCRIPTORS:
        set_inheritable(descriptor, False)
    reply(0, about)


def next_request() -> Any:
    """Wait for a request. The process exits when the supervisor has closed its end."""
    chunks = [b""]
    while not chunks[-1].endswith(b"\n"):
        try:
            chunks.append(read(REQUESTS, 1 << 16))
        except OSError as error:
            if error.errno:  # The user's code closed our descriptor.
                raise
        except MemoryError:  # The supervisor has not yet lifted its limit on allocations.
            continue
        except (Exception, KeyboardInterrupt) as error:
            # A signal handler that the user's code left behind raised this. A REPL reports it and goes on.
            write(2, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
        else:
            if not chunks[-1]:
                _exit(0)
    return loads(b"".join(chunks))


def reply(request_id: int, answer: dict[str, Any] | bytes) -> None:
    """Send an answer. One that is given as bytes is JSON already."""
    data = b"\n%d %b\n" % (request_id, answer if type(answer) is bytes else dumps(answer))
    while data:
        data = data[write(REPLIES, data) :]
