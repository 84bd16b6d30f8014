"""`${capture.NAME}`, `${env.NAME}` and `${run.NAME}` in inputs, steps, answers and expected values.

Text is filled in one pass, so a value that came from a server is never searched for variables.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolkit.mcp_client.reply import as_string
from toolkit.specs.document import Location

CAPTURE_NAME = re.compile(r"[A-Za-z_][\w-]*")
_USE = re.compile(r"\$(\$?)\{(capture\.[^{}]*|env\.[A-Za-z_]\w*(?::-[^{}]*)?|run\.(?:temp|port))\}")
_LOOKALIKE = re.compile(r"\$\{([A-Z_][A-Z0-9_]*(?::-[^{}]*)?|(?i:captures?|env|run)[.:][^{}]*)\}")


class NotCaptured(Exception):
    """The test or step that captures the value has not passed."""


def texts(value: Any, at: Location) -> Iterator[tuple[str, Location]]:
    if isinstance(value, str):
        yield value, at
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(inner, (*at, key))


def uses(kind: str, value: Any, at: Location) -> Iterator[tuple[str, Location]]:
    """Yield what follows `capture.`, `env.` or `run.` in each use of that kind."""
    for text, here in texts(value, at):
        for is_escaped, name in _USE.findall(text):
            if not is_escaped and name.startswith(f"{kind}."):
                yield name.removeprefix(f"{kind}."), here


def lookalikes(value: Any) -> list[str]:
    """Return what looks like a variable, and will stay as it is written."""
    found = (name for text, _ in texts(value, ()) for name in _LOOKALIKE.findall(_USE.sub("", text)))
    return list(dict.fromkeys(found))


def escaped(value: Any) -> Any:
    """Return the value as it must be written for `fill` to give it back."""
    if isinstance(value, dict):
        return {key: escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [escaped(inner) for inner in value]
    return _USE.sub(lambda use: f"${use[0]}", value) if isinstance(value, str) else value


def named(captured: Mapping[str, Any]) -> dict[str, Any]:
    return {f"capture.{name}": value for name, value in captured.items()}


def fill(value: Any, known: Mapping[str, Any]) -> Any:
    """`known` has keys such as `capture.id`. A use that is the whole text keeps the value's type."""
    if isinstance(value, dict):
        return {key: fill(inner, known) for key, inner in value.items()}
    if isinstance(value, list):
        return [fill(inner, known) for inner in value]
    if not isinstance(value, str):
        return value
    try:
        if (whole := _USE.fullmatch(value)) and not whole[1]:
            return known[whole[2]]
        return _USE.sub(lambda use: use[0][1:] if use[1] else as_string(known[use[2]]), value)
    except KeyError as error:
        raise NotCaptured(f"${{{error.args[0]}}} has no value yet") from None
