"""The messages between a command and a holder: one JSON object a line.

The holder greets with `version` and `about`. The command sends one request, and then perhaps `interrupt`. The
holder sends any number of `output`, then `answer` or `error`. A holder outlives an upgrade, so the greeting
and the `stop` request never change.
"""

import json
import socket
from base64 import b64decode
from contextlib import suppress
from typing import Any

from toolkit.result import Artifact, Error, Result, Usage

VERSION = 1


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.descriptors: list[int] = []
        """The open files that came with the messages so far."""
        self._buffer = bytearray()

    def send(self, message: dict[str, Any], descriptor: int | None = None) -> None:
        data = json.dumps(message).encode() + b"\n"
        if descriptor is not None:
            data = data[socket.send_fds(self.socket, [data[:1]], [descriptor]) :]
        self.socket.sendall(data)

    def hang_up(self) -> None:
        """Unlike closing, this also wakes a thread that is sending or receiving."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def receive(self) -> dict[str, Any]:
        """Raises `EOFError` when the other side has gone."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            try:
                data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 18, 1)
            except ConnectionError:
                raise EOFError from None
            if not data:
                raise EOFError
            self._buffer += data
            self.descriptors += descriptors
        message: dict[str, Any] = json.loads(self._buffer[:end])
        del self._buffer[: end + 1]
        return message


def result_from(data: dict[str, Any]) -> Result:
    parts = {
        "error": data["error"] and Error(**data["error"]),
        "usage": Usage(**data["usage"]),
        "artifacts": [Artifact(**{**each, "data": b64decode(each["data"])}) for each in data["artifacts"]],
    }
    return Result(**{**data, **parts})
