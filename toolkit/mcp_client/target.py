"""How to reach a server: a command to start, or an address."""

from dataclasses import dataclass, field

from toolkit.mcp_client.redaction import Redactor


@dataclass(frozen=True)
class Target:
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    startup_timeout: float = 30
    shutdown_timeout: float = 10
    redactor: Redactor = field(default_factory=Redactor)
