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
    """How to reach a server: a command to start, or an address."""

    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    startup_timeout: float = 30
    shutdown_timeout: float = 10
    redactor: Redactor = field(default_factory=Redactor)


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
