"""An input that fits a tool's schema."""

import contextlib
import math
import re
from typing import Any

MAX_DEPTH = 8
MAX_SIZE = 1000
MAX_VALUES = 10_000

_FORMATS = {
    "date": "2025-01-01",
    "date-time": "2025-01-01T12:00:00Z",
    "time": "12:00:00Z",
    "duration": "PT1S",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "byte": "ZXhhbXBsZQ==",
}
_QUOTED_EXAMPLE = re.compile(r"""\be\.g\.,? ['"`]([^'"`]{1,100})['"`]""")
# One character, class or escape of a pattern, and the least number of times that it must be there.
_ATOM = re.compile(r"(\[(?:\\.|[^\]\\])+\]|\\.|[^()^$|])(?:([*?])|\+|\{(\d{1,3}),?\d*\})?")
_CHARACTERS = "a1A_-. " + "".join(map(chr, range(33, 127)))


def _matching(pattern: str) -> str:
    """Text for a plain pattern. For any other it may be wrong, which the caller finds out."""
    first_choices = re.sub(r"\|[^()]*", "", pattern.replace("(?:", "("))
    parts = []
    for atom, optional, times in _ATOM.findall(first_choices[:MAX_SIZE]):
        with contextlib.suppress(re.error):
            character = next((it for it in _CHARACTERS if re.fullmatch(atom, it)), "")
            parts.append(character * (0 if optional else int(times or 1)))
    return "".join(parts)


def _number(schema: dict[str, Any], whole: bool) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    step = schema.get("multipleOf", 1)
    near = low if low is not None else min(1, high if high is not None else 1)
    candidates = [(math.floor(near / step) + n) * step for n in (0, 1, -1, 2)]
    if not whole and low is not None and high is not None:
        candidates.append((low + high) / 2)
    fitting = (
        value
        for value in candidates
        if schema.get("minimum", value) <= value <= schema.get("maximum", value)
        and schema.get("exclusiveMinimum", -math.inf) < value < schema.get("exclusiveMaximum", math.inf)
    )
    return float(value) if (value := next(fitting, near)) % 1 else int(value)


class Example:
    """`made_up` names the arguments whose text is ours: it fits, but the server may know no such thing."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._root, self._count = schema, 0
        self.made_up: list[str] = []
        self.value = self._value(schema, "", 0)

    def _merged(self, schema: Any, depth: int) -> dict[str, Any]:
        """The schema, with its reference, each `allOf` and its first alternative written into it."""
        self._count += 1
        if not isinstance(schema, dict) or depth > MAX_DEPTH or self._count > MAX_VALUES:
            return {}
        parts = list(schema.get("allOf", ()))
        if str(schema.get("$ref")).startswith("#"):
            found = self._root
            for key in schema["$ref"].split("/")[1:]:
                found = found[key.replace("~1", "/").replace("~0", "~")]
            parts.append(found)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            parts.append(next((it for it in choices if it != {"type": "null"}), choices[0]))
        merged = dict(schema)
        for part in (self._merged(each, depth + 1) for each in parts):
            properties = part.get("properties", {}) | merged.get("properties", {})
            required = [*merged.get("required", ()), *part.get("required", ())]
            merged = (
                part
                | merged
                | ({"properties": properties, "required": required} if required or properties else {})
            )
        return merged

    def _value(self, given: Any, name: str, depth: int, index: int = 0) -> Any:
        schema = self._merged(given, depth)
        if "const" in schema:
            return schema["const"]
        if schema.get("default") is not None and not index:
            return schema["default"]
        if choices := schema.get("enum") or schema.get("examples"):
            return choices[index % len(choices)]
        kind = schema.get("type", "object" if schema.keys() & {"properties", "required"} else "string")
        if isinstance(kind, list):
            kind = next((each for each in kind if each != "null"), "null")
        if kind == "object":
            properties = schema.get("properties", {})
            keys = dict.fromkeys(
                [*schema.get("required", ()), *list(properties)[: schema.get("minProperties", 0)]]
            )
            return {key: self._value(properties.get(key), name or key, depth + 1, index) for key in keys}
        if kind == "array":
            items = schema.get("items")
            first, rest = (items, {}) if isinstance(items, list) else (schema.get("prefixItems", []), items)
            wanted = [*first, *[rest] * (min(schema.get("minItems", 0), MAX_SIZE) - len(first))]
            unique = bool(schema.get("uniqueItems"))
            return [self._value(item, name, depth + 1, n * unique) for n, item in enumerate(wanted)]
        if kind in ("number", "integer"):
            return _number(schema, kind == "integer") + index * schema.get("multipleOf", 1)
        return self._text(schema, name, index) if kind == "string" else {"boolean": not index}.get(kind)

    def _text(self, schema: dict[str, Any], name: str, index: int) -> str:
        if not index and (quoted := _QUOTED_EXAMPLE.search(str(schema.get("description")))):
            return quoted[1]
        if name not in self.made_up:
            self.made_up.append(name)
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        text = _matching(schema["pattern"]) if "pattern" in schema else f"{index or ''}example"
        return text.ljust(min(schema.get("minLength", 0), MAX_SIZE), text[-1:] or "a")[
            : schema.get("maxLength")
        ]
