"""`${capture.NAME}`: a value from one reply, in a later test's input or expected values."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolkit.mcp_client.reply import as_string
from toolkit.specs.document import Location

NAME = re.compile(r"[A-Za-z_][\w-]*")
_USE = re.compile(r"\$(\$?)\{capture\.([^{}]*)\}")


def uses(value: Any, at: Location) -> Iterator[tuple[str, Location]]:
    if isinstance(value, str):
        yield from ((name, at) for escaped, name in _USE.findall(value) if not escaped)
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from uses(inner, (*at, key))


def fill(value: Any, captured: Mapping[str, Any]) -> Any:
    """A use that is the whole text keeps the captured value's type."""
    if isinstance(value, dict):
        return {key: fill(inner, captured) for key, inner in value.items()}
    if isinstance(value, list):
        return [fill(inner, captured) for inner in value]
    if not isinstance(value, str):
        return value
    if (whole := _USE.fullmatch(value)) and not whole[1]:
        return captured[whole[2]]
    return _USE.sub(lambda use: use[0][1:] if use[1] else as_string(captured[use[2]]), value)
