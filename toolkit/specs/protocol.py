"""What the protocol allows a server to send, as JSON Schemas that hold for each of its versions.

The Python SDK's models would take a second to import, and let through what the TypeScript client refuses,
such as null for an optional key or "true" for true. A test holds these schemas against those models.
"""

from typing import Any

Schema = dict[str, Any]

VERSIONS = ("2024-10-07", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")


def _object(required: Schema | None = None, /, **optional: Schema) -> Schema:
    return {"type": "object", "required": list(required or ()), "properties": (required or {}) | optional}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _when(key: str, value: str, then: Schema) -> Schema:
    return {"if": _object({key: {"const": value}}), "then": then}


def _with_meta(required: Schema | None = None, /, **optional: Schema) -> Schema:
    return _object(required, _meta=_OBJECT, **optional)


_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": "number"}
_INTEGER: Schema = {"type": "integer"}
_OBJECT: Schema = {"type": "object"}
_ID: Schema = {"type": ["string", "integer"]}
_BASE64: Schema = {"type": "string", "format": "byte"}
_FRACTION: Schema = {"type": "number", "minimum": 0, "maximum": 1}
_ROLE: Schema = {"enum": ["user", "assistant"]}
_LEVEL: Schema = {"enum": ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]}

_ICON = _object({"src": _TEXT}, mimeType=_TEXT, sizes=_list(_TEXT), theme={"enum": ["light", "dark"]})
_ABOUT = {"title": _TEXT, "description": _TEXT, "icons": _list(_ICON)}
# The TypeScript client takes fewer forms here than it does for a tool's own `date-time`.
_MOMENT = _TEXT | {"format": "date-time", "pattern": r"^.{10}T.*(Z|[+-]\d\d:\d\d)$"}
_ANNOTATIONS = _object(audience=_list(_ROLE), priority=_FRACTION, lastModified=_MOMENT)
_RESOURCE_KEYS = _ABOUT | {"mimeType": _TEXT, "annotations": _ANNOTATIONS}
_RESOURCE = _with_meta({"uri": _TEXT, "name": _TEXT}, size=_INTEGER, **_RESOURCE_KEYS)
_CONTENTS = _with_meta({"uri": _TEXT}, mimeType=_TEXT) | {
    "if": {"required": ["blob"], "not": _object({"text": _TEXT})},
    "then": _object({"blob": _BASE64}),
    "else": _object({"text": _TEXT}),
}
_MEDIA = _object({"data": _BASE64, "mimeType": _TEXT})
_BLOCKS = {
    "text": _object({"text": _TEXT}),
    "image": _MEDIA,
    "audio": _MEDIA,
    "resource_link": _RESOURCE,
    "resource": _object({"resource": _CONTENTS}),
}


def _block(kinds: dict[str, Schema]) -> Schema:
    by_kind = [_when("type", kind, schema) for kind, schema in kinds.items()]
    return _with_meta({"type": {"enum": list(kinds)}}, annotations=_ANNOTATIONS) | {"allOf": by_kind}


_OBJECT_SCHEMA = _object(
    {"type": {"const": "object"}},
    properties={"type": "object", "additionalProperties": {"type": ["object", "boolean"]}},
    required=_list(_TEXT),
)
_HINTS = dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), _FLAG)
_PROMPT_ARGUMENT = _object({"name": _TEXT}, title=_TEXT, description=_TEXT, required=_FLAG)
_CHANGING = _object(listChanged=_FLAG)
_CAPABILITIES = _object(
    tools=_CHANGING,
    prompts=_CHANGING,
    resources=_object(listChanged=_FLAG, subscribe=_FLAG),
    logging=_OBJECT,
    completions=_OBJECT,
    tasks=_OBJECT,
    experimental={"type": "object", "additionalProperties": _OBJECT},
)


def _results(stateless: bool) -> dict[str, Schema]:
    """From 2026-07-28 on, structured content may be any JSON, and results say how they may be cached."""
    typed = {"resultType": _TEXT} if stateless else {}
    caching = {"ttlMs": _INTEGER | {"minimum": 0}, "cacheScope": {"enum": ["private", "public"]}}
    cached = typed | caching if stateless else {}

    def page(key: str, item: Schema) -> Schema:
        return _with_meta({key: _list(item)} | cached, nextCursor=_TEXT)

    tool = _with_meta(
        {"name": _TEXT, "inputSchema": _OBJECT_SCHEMA},
        outputSchema=_OBJECT if stateless else _OBJECT_SCHEMA,
        annotations=_object(title=_TEXT, **_HINTS),
        execution=_object(taskSupport={"enum": ["forbidden", "optional", "required"]}),
        **_ABOUT,
    )
    info = _object({"name": _TEXT, "version": _TEXT}, websiteUrl=_TEXT, **_ABOUT)
    hello = {"protocolVersion": {"enum": list(VERSIONS)}, "capabilities": _CAPABILITIES, "serverInfo": info}
    template = _with_meta({"uriTemplate": _TEXT, "name": _TEXT}, **_RESOURCE_KEYS)
    message = _object({"role": _ROLE, "content": _block(_BLOCKS)})
    return {
        "initialize": _with_meta(hello, instructions=_TEXT),
        "server/discover": _with_meta({"capabilities": _CAPABILITIES, "supportedVersions": _list(_TEXT)}),
        "ping": _with_meta() | {"additionalProperties": False},
        "tools/list": page("tools", tool),
        "tools/call": _with_meta(
            {"content": _list(_block(_BLOCKS))} | typed,
            isError=_FLAG,
            structuredContent={} if stateless else _OBJECT,
        ),
        "resources/list": page("resources", _RESOURCE),
        "resources/templates/list": page("resourceTemplates", template),
        "resources/read": _with_meta({"contents": _list(_CONTENTS)} | cached),
        "prompts/list": page(
            "prompts", _with_meta({"name": _TEXT}, arguments=_list(_PROMPT_ARGUMENT), **_ABOUT)
        ),
        "prompts/get": _with_meta({"messages": _list(message)} | typed, description=_TEXT),
    }


RESULTS = {stateless: _results(stateless) for stateless in (False, True)}
ERROR = _object({"error": _object({"code": _INTEGER, "message": _TEXT})})
ENVELOPE = _object({"jsonrpc": {"const": "2.0"}}, id=_ID) | {"additionalProperties": False}

_SAMPLED = _block(
    {kind: _BLOCKS.get(kind, {}) for kind in ("text", "image", "audio", "tool_use", "tool_result")}
)
_SAMPLED_MESSAGE = _object(
    {"role": _ROLE, "content": {"if": {"type": "array"}, "then": _list(_SAMPLED), "else": _SAMPLED}}
)
_FORM_FIELD = _object({"type": {"enum": ["string", "number", "integer", "boolean", "array"]}})
_FORM = _object({"type": {"const": "object"}, "properties": _OBJECT | {"additionalProperties": _FORM_FIELD}})
_PARAMS = {
    "notifications/progress": _object(
        {"progressToken": _ID, "progress": _NUMBER}, total=_NUMBER, message=_TEXT
    ),
    "notifications/message": _object({"level": _LEVEL, "data": {}}, logger=_TEXT),
    "notifications/resources/updated": _object({"uri": _TEXT}),
    "sampling/createMessage": _object(
        {"messages": _list(_SAMPLED_MESSAGE), "maxTokens": _INTEGER},
        systemPrompt=_TEXT,
        temperature=_NUMBER,
        stopSequences=_list(_TEXT),
        includeContext={"enum": ["none", "thisServer", "allServers"]},
        modelPreferences=_object(
            costPriority=_FRACTION, speedPriority=_FRACTION, intelligencePriority=_FRACTION
        ),
    ),
    "elicitation/create": _object({"message": _TEXT}, mode={"enum": ["form", "url"]})
    | _when("mode", "url", _object({"url": _TEXT}))
    | {"else": _object({"requestedSchema": _FORM})},
}


def server_message(method: str) -> Schema:
    """The schema of a request or a notification from the server."""
    required = {"jsonrpc": {"const": "2.0"}, "method": _TEXT}
    if method in _PARAMS:
        return _object(required | {"params": _PARAMS[method]}, id=_ID) | {"additionalProperties": False}
    return _object(required, id=_ID, params=_OBJECT) | {"additionalProperties": False}
