"""JSON through the C half of the `json` package, which spares the 10 ms that importing it costs."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Options:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


_options: Any = _Options
_escape = _json.encode_basestring_ascii
_scan: Any = _json.make_scanner(_options)
_encode: Any = _json.make_encoder(None, repr, _json.encode_basestring, None, ":", ",", False, False, False)
_encode_record: Any = _json.make_encoder(None, vars, _escape, None, ":", ",", False, False, False)


def loads(data: bytes) -> Any:
    return _scan(data.decode(), 0)[0]


def loads_object(data: bytes | None) -> dict[str, Any]:
    """Read what a worker sent, which the user's code can forge. Anything but an object counts as empty."""
    try:
        return {**loads(data or b"")}
    except (ValueError, TypeError, StopIteration, RecursionError):
        return {}


def dumps_record(record: object) -> bytes:
    return "".join(_encode_record(record, 0)).encode()


def dumps(value: object) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is a valid JSON escape.
    return "".join(_encode(value, 0)).encode("utf-8", "backslashreplace")
