"""What the two transports have in common."""

from typing import Any, Protocol

MAX_MESSAGE = 32 << 20

Message = dict[str, Any]


class ServerError(Exception):
    """No reply could be had. The text may quote the server, so it is redacted before it is shown."""

    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class Listener(Protocol):
    def receive(self, text: str | bytes) -> None:
        """Take one message. Raises ValueError if it is not JSON-RPC."""

    def awaits(self, request_id: object) -> bool:
        """Whether that request still has no reply."""

    def lost(self, why: str) -> None:
        """Nothing more will come."""


class Transport(Protocol):
    async def open(self, listener: Listener) -> None: ...

    async def send(self, message: Message, headers: dict[str, str]) -> None:
        """The reply goes to the listener, before or after this returns."""

    def stderr(self) -> str: ...

    async def close(self, *, politely: bool) -> None: ...
