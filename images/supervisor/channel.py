"""Frames to and from the host. No call blocks, so a host that is slow to read never delays a deadline."""

import os

from .messages import HEADER_SIZE, MAX_PAYLOAD, RequestLimits, frame
from .quickjson import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

FROM_HOST, TO_HOST = 0, 1
CHUNK = 1 << 16
AT_EXIT: "list[Callable[[], None]]" = []
"""What the supervisor does last. If any of it fails, its exit code is 1."""


def _leave() -> "NoReturn":
    """The owner is gone. When PID 1 exits, the kernel kills everything else in the sandbox."""
    try:
        for step in AT_EXIT:
            step()
    except OSError:
        os._exit(1)
    os._exit(0)


class Request:
    """The payload of a frame that runs code."""

    _last_limits: tuple[bytes, RequestLimits] | None = None  # Most requests repeat the limits of the last.

    def __init__(self, payload: bytes) -> None:
        space, end = payload.index(b" "), payload.index(b"\n")
        self.id = int(payload[:space])
        text, last = payload[space + 1 : end], Request._last_limits
        self.limits = last[1] if last and last[0] == text else RequestLimits(**loads(text))
        Request._last_limits = (text, self.limits)
        self.body = memoryview(payload)[end + 1 :]


class Channel:
    def __init__(self) -> None:
        self._incoming = bytearray()
        self.unsent = bytearray()
        os.set_blocking(TO_HOST, False)

    def receive(self) -> list[tuple[bytes, bytes]]:
        try:
            data = os.read(FROM_HOST, CHUNK)
        except BlockingIOError:  # Some engines make both directions one socket.
            return []
        except OSError:
            data = b""
        if not data:
            _leave()
        return self.feed(data)

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """Return the frames that `data` completes, as kind and payload."""
        buffer = self._incoming
        buffer += data
        frames = []
        while buffer and len(buffer) >= (end := HEADER_SIZE + int.from_bytes(buffer[1:HEADER_SIZE], "big")):
            frames.append((bytes(buffer[:1]), memoryview(buffer)[HEADER_SIZE:end].tobytes()))
            del buffer[:end]
        return frames

    def send(self, kind: bytes, payload: bytes | bytearray = b"") -> None:
        """Queue a frame, or several for a stream of bytes that is longer than a frame may be."""
        self.unsent += frame(kind, payload[:MAX_PAYLOAD])
        if len(payload) > MAX_PAYLOAD:
            for start in range(MAX_PAYLOAD, len(payload), MAX_PAYLOAD):
                self.unsent += frame(kind, payload[start : start + MAX_PAYLOAD])

    def flush(self) -> None:
        try:
            del self.unsent[: os.write(TO_HOST, self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            _leave()
