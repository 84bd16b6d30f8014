"""What the two transports, `Stdio` and `Http`, have in common.

A reply goes to the listener, before or after `send` returns.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

from toolkit.mcp_client.redaction import Redactor

MAX_MESSAGE = 32 << 20

Message = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """How to reach a server: a command to start, an address, or a command that will listen at one."""

    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    startup_timeout: float = 30
    shutdown_timeout: float = 10
    redactor: Redactor = field(default_factory=Redactor)
    wait_for_url: bool = False
    """Whether to go on trying, for `startup_timeout`, while nothing listens at the address."""


class Client:
    """What we do with all that is not a reply. This one offers the server nothing, and keeps no record."""

    def capabilities(self) -> dict[str, Any]:
        return {}

    def answer(self, method: str, params: dict[str, Any]) -> Message:
        """Return the `result` or the `error` for a request from the server, under that key."""
        return {"error": {"code": -32601, "message": "Method not found"}}

    def observe(self, message: Message) -> None:
        """Take note of a request or a notification from the server."""

    def fault(self, what: str) -> None:
        """Take note that the server broke a rule of the transport, though the conversation can go on."""


class ServerError(Exception):
    """No reply could be had. Where the text quotes the server, it is redacted already. `stderr` is not."""

    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class NotListening(ServerError):
    """Nothing serves the address, or not yet."""


class Listener(Protocol):
    client: Client

    def receive(self, text: str | bytes) -> None:
        """Take one message. Raises ValueError if it is not JSON-RPC."""

    def awaits(self, request_id: object) -> bool:
        """Whether that request still has no reply."""

    def lost(self, why: str) -> None:
        """Nothing more will come."""
