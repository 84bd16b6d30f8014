"""What a tool gives back."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Image:
    data: bytes
    mime_type: str


@dataclass(frozen=True)
class Answer:
    text: str
    _: KW_ONLY
    is_error: bool = False
    images: Sequence[Image] = ()
    structured: dict[str, Any] | None = None
    """Sent only under `--structured`, because some clients then hide the text and images."""
    verbatim: bool = False
    """The text is for a parser, so the call's notes go in an item of their own."""
