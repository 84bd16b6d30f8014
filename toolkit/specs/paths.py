"""The values that a JSONPath finds in a server's reply."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonpath

from toolkit.mcp_client.reply import Reply

MAX_PATH = 1000

_INTO_LIST = re.compile(r"\$\.?\[\s*[^'\"\s]")


@lru_cache(maxsize=4096)
def compile_path(path: str) -> jsonpath.JSONPath | jsonpath.CompoundJSONPath:
    """Raises ValueError, with the cause."""
    if not path.startswith("$"):
        raise ValueError("it must start with $")
    if len(path) > MAX_PATH:
        raise ValueError(f"it is longer than {MAX_PATH} characters")
    if path.endswith("."):
        raise ValueError("it ends with a dot")
    try:
        return jsonpath.compile(path)
    except (jsonpath.JSONPathError, re.error, RecursionError, OverflowError) as error:
        raise ValueError(str(error.args[0]) if error.args else type(error).__name__) from None


def _roots(reply: Reply, path: str) -> Iterator[Any]:
    yield reply.content if _INTO_LIST.match(path) and reply.content is not None else reply.whole
    yield from (data for data in reply.returned if isinstance(data, dict | list))
    yield from ({"result": data} for data in reply.returned)


def find(reply: Reply, path: str) -> list[jsonpath.JSONPathMatch]:
    """The matches in the first root that has any. The script harnesses try the same roots."""
    compiled = compile_path(path)
    return next((found for root in _roots(reply, path) if (found := list(compiled.finditer(root)))), [])
