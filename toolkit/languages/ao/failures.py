"""How a unit let a request down, and what follows from that. No I/O."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from toolkit.languages.ao.outcome import plain

_TITLES = {"mu": "messenger unit", "cu": "compute unit", "graphql": "gateway", "node": "node"}
_WHITELIST = re.compile(r"not found in whitelist|not whitelisted|not allowed on this SU", re.IGNORECASE)
_WHITELIST_ADVICE = (
    " The legacy network refuses new processes, and all that are not on its whitelist. Use mainnet: "
    "name a HyperBEAM node with --node-url or TOOLKIT_AO_NODE_URL."
)
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")


@dataclass
class Failure(Exception):
    unit: str
    url: str
    backend: str
    kind: str
    """As images/ao-relay reports it; or `timeout`, `interrupted` or `relay`, for the sandbox's own end."""
    detail: str = ""
    status: int = 0
    retry_after: float = 0

    def _says(self, words: str) -> bool:
        """The reference MU gives every refusal status 500 and a prefix, so only its words tell them apart."""
        return self.kind == "status" and self.detail.removeprefix("Error: ") == words

    @property
    def is_rate_limit(self) -> bool:
        return self.status == 429 or self._says("Rate limit exceeded")

    @property
    def is_whitelist(self) -> bool:
        return self.kind == "status" and self.unit != "node" and bool(_WHITELIST.search(self.detail))

    @property
    def is_unknown_process(self) -> bool:
        is_legacy = self.kind == "status" and self.unit != "node"
        return is_legacy and "process not found" in self.detail.lower() and not self.is_whitelist

    @property
    def was_refused(self) -> bool:
        """Whether a message certainly went no further."""
        rejected = 400 <= self.status < 500 and self.status != 408
        if self.unit == "node":
            # A node schedules and computes in one request, so 400 or 404 may come after the scheduling.
            rejected = self.status in (401, 402, 403, 413)
        rejected |= self.is_whitelist
        return self.kind == "unreachable" or rejected or self.is_rate_limit or self.is_unknown_process

    @property
    def may_pass(self) -> bool:
        """Whether asking again may help. A CU may not yet know a message that is on its way."""
        if self.is_whitelist:
            return False
        return self.kind in ("unreachable", "broken", "busy") or self.status in (
            404,
            408,
            429,
            *range(500, 600),
        )

    def __str__(self) -> str:
        detail = "".join(filter(str.isprintable, " ".join(plain(self.detail).split()))).rstrip(".")
        if self.kind == "relay":
            return f"The relay failed: {detail}."
        what = {
            "unreachable": f"cannot be reached ({detail})",
            "broken": f"broke off ({detail})",
            "status": f"answered {self.status}" + (f" ({detail})" if detail else ""),
            "oversized": f"answered with {detail}",
            "invalid": f"answered with something that is not AO's JSON ({detail})",
            "no_module": "does not know the module",
            "no_node": "did not give its address, so it is not a HyperBEAM node",
            "busy": "was still computing when the time was up",
            "timeout": "did not answer in time",
            "interrupted": "had not answered at the interrupt",
        }[self.kind]
        text = f"The {_TITLES[self.unit]} at {self.url} {what}."
        if self.is_whitelist:
            text += _WHITELIST_ADVICE
        # Too general a fault to prove that nothing was sent, so it is only explained.
        if self._says("TypeError: Cannot read properties of undefined (reading 'tags')"):
            text += " That is what it answers for an unknown process, so check the id."
        in_container = self.kind == "unreachable" and self.backend == "docker"
        if in_container and _LOOPBACK.fullmatch(urlsplit(self.url).hostname or ""):
            text += " In a container that address is the container's own; use --backend bubblewrap."
        return text
