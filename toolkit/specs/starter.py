"""A first spec, from a live server's tool list."""

import re
from typing import Any

import yaml

from toolkit.errors import InputError
from toolkit.mcp_client.server import Server
from toolkit.mcp_client.transport import ServerError, Target
from toolkit.specs.model import Capabilities
from toolkit.specs.reports.words import visible

_HEADER = """\
# Replace the example inputs, and add checks under `expected`.
# A tool that does not declare itself read-only has `skip: true`: remove that once its input is safe to send.
"""
_PLACEHOLDERS = {"string": "example", "number": 1, "integer": 1, "boolean": True, "array": [], "null": None}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML writes YAML 1.1, and would leave bare what 1.2 reads as a number, such as 1e3.
    style = '"' if re.match(r"[-+.]?\d", text) or not text.isprintable() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text.encode(errors="replace").decode(), style)


_Dumper.add_representer(str, _text)


def _example(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return "example"
    for key in ("const", "default"):
        if schema.get(key) is not None:
            return schema[key]
    for key in ("examples", "enum", "anyOf", "oneOf"):
        if isinstance(choices := schema.get(key), list) and choices:
            return _example(choices[0]) if key.endswith("Of") else choices[0]
    kind = schema.get("type")
    kind = str(kind[0] if isinstance(kind, list) and kind else kind)
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        return {name: _example(inner) for name, inner in properties.items() if name in required}
    if kind in ("number", "integer"):
        return schema.get("minimum", 1)
    return _PLACEHOLDERS.get(kind, {})


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    hints, arguments = tool.get("annotations"), _example(tool.get("inputSchema"))
    test: dict[str, Any] = {"name": "succeeds"}
    if not (isinstance(hints, dict) and hints.get("readOnlyHint") is True):
        test["skip"] = True
    test |= {"input": arguments if isinstance(arguments, dict) else {}, "expected": {"error": False}}
    summary = str(tool.get("description") or "").strip().partition("\n")[0][:200]
    return {"name": tool["name"], **({"description": summary} if summary else {}), "tests": [test]}


async def starting_spec(command: list[str]) -> str:
    """No tool is called."""
    target = Target(command)
    server = Server(target, [])
    try:
        connection = await server.connection()
        tools = await connection.tools(target.startup_timeout) if "tools" in connection.capabilities else []
    except ServerError as error:
        raise InputError(visible(f"No spec was written: {error}.\n{error.stderr[-2000:]}".strip())) from None
    finally:
        await server.close()
    program, *arguments = (re.sub(r"\$(?=\{[A-Za-z_]\w*(:-[^}]*)?\})", "$$", word) for word in command)
    spec = {
        "name": str(connection.info.get("name") or command[0]),
        "capabilities": {name: True for name in Capabilities.model_fields if name in connection.capabilities},
        "server": {"command": program, "args": arguments},
        "tools": [_tool(tool) for tool in tools],
    }
    return _HEADER + yaml.dump(spec, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
