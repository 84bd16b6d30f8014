"""The HTTP headers that repeat parts of a request, from protocol 2026-07-28 on."""

import base64
from collections.abc import Iterator
from typing import Any

from toolkit.mcp_client.reply import as_string


def _encode(value: str) -> str:
    if (
        value.isascii()
        and value.isprintable()
        and value == value.strip()
        and not value.startswith("=?base64?")
    ):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _marked(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict):
        return
    if isinstance(name := schema.get("x-mcp-header"), str) and isinstance(value, str | int | float):
        yield f"mcp-param-{name}", _encode(as_string(value))
    if isinstance(properties := schema.get("properties"), dict) and isinstance(value, dict):
        for key, inner in properties.items():
            yield from _marked(inner, value.get(key))


def routing_headers(method: str, params: dict[str, Any], input_schemas: dict[str, Any]) -> dict[str, str]:
    headers = {"mcp-method": method}
    if isinstance(name := params.get("name", params.get("uri")), str):
        headers["mcp-name"] = _encode(name)
        if method == "tools/call":
            headers.update(_marked(input_schemas.get(name), params.get("arguments")))
    return headers
