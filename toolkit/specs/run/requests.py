"""The MCP request that a test stands for."""

import re
from typing import Any
from urllib.parse import quote

from toolkit.mcp_client.reply import as_string
from toolkit.specs.suite import Case

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]+)\}")
_RESERVED = ":/?#[]@!$&'()*+,;=%"


def _expand(expression: re.Match[str], variables: dict[str, Any]) -> str:
    """RFC 6570, except that a slash stays a slash: specs write `file://{path}`."""
    operator, names = expression[1], [name.rstrip("*") for name in expression[2].split(",")]
    safe = _RESERVED if operator in ("+", "#") else "/"
    parts = []
    for name in names:
        if (value := variables.get(name)) is not None:
            text = quote(as_string(value), safe, errors="replace")
            parts.append(f"{name}={text}" if operator in (";", "?", "&") else text)
    separator = {"": ",", "+": ",", "#": ",", "?": "&"}.get(operator, operator)
    return operator.strip("+") + separator.join(parts) if parts else ""


def _variables(template: str, *, needed: bool) -> set[str]:
    lists = [
        names for operator, names in _EXPRESSION.findall(template) if operator in ("", "+") or not needed
    ]
    return {name.rstrip("*") for names in lists for name in names.split(",")}


def missing_variables(case: Case) -> list[str]:
    """The template's variables that an input lacks, though it is not one that lists or has a `uri`."""
    given = case.test.input
    if not given or given.keys() & {"uri", "cursor"}:
        return []
    return sorted(name for name in _variables(case.uri_template, needed=True) if given.get(name) is None)


def unsent_keys(case: Case) -> list[str]:
    """The keys of a resource test's input that have no place in its request."""
    given = case.test.input
    own = [key for key in ("uri", "cursor") if key in given]
    used = own[:1] or _variables(case.uri_template, needed=False)
    return sorted(given.keys() - used) if case.kind == "resource" else []


def _resource(template: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if "uri" in given:
        return "resources/read", {"uri": given["uri"]}
    if template and "cursor" not in given and _variables(template, needed=True) <= given.keys():
        return "resources/read", {"uri": _EXPRESSION.sub(lambda found: _expand(found, given), template)}
    return "resources/list", {} if given.get("cursor") is None else {"cursor": given["cursor"]}


def request_for(case: Case, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if case.kind == "tool":
        return "tools/call", {"name": case.target, "arguments": arguments}
    if case.kind == "prompt":
        texts = {name: as_string(value) for name, value in arguments.items()}  # the protocol allows only text
        return "prompts/get", {"name": case.target, "arguments": texts}
    return _resource(case.uri_template, arguments)
