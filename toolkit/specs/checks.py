"""Judging one reply. No I/O, and plain data in and out, so that it can run in the checker's process.

A failure's message is our own words. What the server sent goes whole in `actual`, to be redacted later.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from toolkit.mcp_client.reply import Reply, as_string
from toolkit.specs import paths, variables
from toolkit.specs.document import as_text
from toolkit.specs.results import Failure

MAX_FAILURES_PER_RULE = 10
WITH_VARIABLES = ("value", "contains", "not_contains")

_ENVELOPE = {"content", "structuredContent", "isError", "_meta", "resultType", "ttlMs", "cacheScope"}
_STRUCTURED = "$.structuredContent"
_MORE_PROPERTIES = {"patternProperties", "allOf", "anyOf", "oneOf", "$ref"}
_TYPES = {"string": str, "boolean": bool, "array": list, "object": dict, "null": type(None)}


@dataclass(frozen=True)
class Rule:
    """A value from the spec, and its line."""

    value: Any
    line: int


@dataclass(frozen=True)
class FieldRules:
    path: Rule
    required: bool
    rules: dict[str, Rule]
    absent: bool = False
    each: list["FieldRules"] = field(default_factory=list)

    def walk(self) -> Iterator["FieldRules"]:
        yield self
        for inner in self.each:
            yield from inner.walk()

    def filled(self, known: Mapping[str, Any]) -> "FieldRules":
        rules = {
            name: Rule(variables.fill(rule.value, known), rule.line) if name in WITH_VARIABLES else rule
            for name, rule in self.rules.items()
        }
        return replace(self, rules=rules, each=[inner.filled(known) for inner in self.each])


@dataclass(frozen=True)
class CaptureRule:
    path: Rule
    pattern: str | None


@dataclass
class Checks:
    error: Rule
    error_code: Rule | None = None
    error_text: Rule | None = None
    max_duration_ms: Rule | None = None
    min_progress: Rule | None = None
    no_extra_fields: Rule | None = None
    schemas: list[Rule] = field(default_factory=list)
    fields: list[FieldRules] = field(default_factory=list)
    captures: dict[str, CaptureRule] = field(default_factory=dict)
    structured_schema: Rule | None = None
    asked: list[FieldRules] = field(default_factory=list)
    input_schema: Rule | None = None
    """The tool's own declaration, as `output_schema` is. Both are added when the test runs."""
    output_schema: Rule | None = None

    @property
    def all_fields(self) -> list[FieldRules]:
        return [inner for each in (*self.fields, *self.asked) for inner in each.walk()]

    @property
    def unbounded(self) -> bool:
        """Whether judging could take longer than reading the reply does."""
        fields, captures = self.all_fields, self.captures.values()
        paths = [each.path.value for each in fields] + [each.path.value for each in captures]
        declared = json.dumps([rule.value for rule in (self.input_schema, self.output_schema) if rule])
        return (
            any(mark in path for path in paths for mark in ("?", "..", ","))
            or bool(self.schemas or self.structured_schema)
            or any(
                word in declared for word in ('"pattern', '"$ref"', 'Ref"', '"uniqueItems"', '"unevaluated')
            )
            or any("pattern" in each.rules for each in fields)
            or any(each.pattern for each in captures)
        )

    def filled(self, known: Mapping[str, Any]) -> "Checks":
        text = self.error_text
        return replace(
            self,
            error_text=text and Rule(as_string(variables.fill(text.value, known)), text.line),
            fields=[each.filled(known) for each in self.fields],
            asked=[each.filled(known) for each in self.asked],
        )


@dataclass(frozen=True)
class Exchange:
    """What was sent and received in one test."""

    reply: Reply
    arguments: dict[str, Any] = field(default_factory=dict)
    asked: dict[str, list[Any]] = field(default_factory=dict)


@dataclass
class Judgement:
    failures: list[Failure] = field(default_factory=list)
    captured: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


Outcomes = Iterator[Failure | str]
"""Failures, and as plain text the warnings about checks that looked at nothing."""


def same(a: Any, b: Any) -> bool:
    """JSON equality: 1 is 1.0, and is not true."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _has_type(value: Any, name: str) -> bool:
    if name in _TYPES:
        return isinstance(value, _TYPES[name])
    return _is_number(value) and (name == "number" or value % 1 == 0)


def _contains(value: Any, part: Any) -> bool:
    if isinstance(value, list) and any(same(item, part) for item in value):
        return True
    text = as_text(part)
    return isinstance(value, str | dict | list) and isinstance(text, str) and text in value


def _sized(value: Any) -> bool:
    return isinstance(value, str | list | dict)


_RULES: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    "value": (same, "is not the expected value"),
    "field_type": (_has_type, "is not of the expected type"),
    "pattern": (
        lambda v, p: isinstance(v, str) and bool(re.search(p, v)),
        "is not text that has the pattern",
    ),
    "contains": (_contains, "does not contain the expected part"),
    "not_contains": (
        lambda v, part: _sized(v) and not _contains(v, part),
        "contains the unwanted part, or is not a text, a list or an object",
    ),
    "min": (lambda v, n: _is_number(v) and v >= n, "is not a number of at least the minimum"),
    "max": (lambda v, n: _is_number(v) and v <= n, "is not a number of at most the maximum"),
    "min_length": (lambda v, n: _sized(v) and len(v) >= n, "does not have the minimum length"),
    "max_length": (lambda v, n: _sized(v) and len(v) <= n, "is not within the maximum length"),
    "array_length": (
        lambda v, n: isinstance(v, list) and len(v) == n,
        "is not a list of the expected length",
    ),
}
FIELD_RULES = tuple(_RULES)


def _field(check: FieldRules, candidates: list[Any], item: str = "") -> Outcomes:
    """`item` is the path of the list item that `each` is looking at, which is then the only root."""
    path, line = check.path.value, check.path.line
    matches = paths.search(candidates, path)

    def where(found: str) -> str:
        return item + found[1:] if item else found

    if check.absent:
        if matches:
            yield Failure("absent", "should find nothing", line, where(path), "no value", matches[0].obj)
        elif not paths.has_holder(candidates, path):
            yield f"line {line}: 'absent' looked at nothing, because what would hold {path} is missing too"
        return
    if not matches:
        if check.required:
            yield Failure(
                "required", "was not found in the reply", line, where(path), "a value", candidates[0]
            )
        elif not item:
            yield f"line {line}: {path} found nothing, so nothing was checked"
        return
    if check.required and (dropped := paths.passed_over(matches[0].root, path)):
        yield f"line {line}: {path} passed over {dropped} that lack it; 'each' checks every item"
    for name, rule in check.rules.items():
        holds, complaint = _RULES[name]
        wrong = [match for match in matches if not holds(match.obj, rule.value)]
        for match in wrong[:MAX_FAILURES_PER_RULE]:
            value: Any = match.obj
            length = f" (it has {len(value)})" if name.endswith("length") and _sized(value) else ""
            at = where(path if len(matches) == 1 else match.path)
            yield Failure(name, complaint + length, rule.line, at, rule.value, value)
        if name == "not_contains" and not wrong and any(_deep_inside(it.obj, rule.value) for it in matches):
            yield f"line {rule.line}: 'not_contains' sees only items and keys, and the text is inside one"
    for match in matches if check.each else ():
        yield from _each(check, match.obj, where(path if len(matches) == 1 else match.path))


def _deep_inside(value: Any, part: Any) -> bool:
    """Text within a list of texts does not count: there, a comparison of whole items is what is meant."""
    inner = [it for it in value if not isinstance(it, str)] if isinstance(value, list) else value
    return isinstance(part, str) and any(part in text for text, _ in variables.texts(inner, ()))


def _each(check: FieldRules, items: Any, at: str) -> Outcomes:
    line = check.path.line
    if not isinstance(items, list):
        yield Failure("each", "is not a list", line, at, "a list", items)
    elif not items:
        yield f"line {line}: {check.path.value} is empty, so 'each' checked nothing"
    else:
        for inner in check.each:
            found = [it for n, item in enumerate(items) for it in _field(inner, [item], f"{at}[{n}]")]
            yield from [it for it in found if isinstance(it, Failure)][:MAX_FAILURES_PER_RULE]
            yield from (it for it in found if isinstance(it, str))
            optional = not (inner.required or inner.absent)
            if optional and not paths.search(items, inner.path.value):
                yield f"line {inner.path.line}: no item has {inner.path.value}, so nothing was checked"


def _extra_fields(checks: Checks, line: int, reply: Reply) -> Iterator[Failure]:
    named: dict[int, tuple[Any, set[Any]]] = {}
    for each in checks.fields:
        for match in paths.find(reply, each.path.value):
            while (parent := match.parent) is not None:
                if isinstance(parent.obj, dict):
                    named.setdefault(id(parent.obj), (parent, set()))[1].add(match.parts[-1])
                match = parent
    for holder, keys in named.values():
        allowed = keys | _ENVELOPE if holder.obj is reply.result else keys
        if holder.obj.keys() - allowed:
            message = "has keys that no path names"
            yield Failure("allow_extra_fields", message, line, holder.path, sorted(keys), sorted(holder.obj))


def misfits(check: str, message: str, schema: Rule, value: Any, root: str = "$") -> Iterator[Failure]:
    from toolkit.specs.schemas import violations  # The import is slow, and `spec check` may not need it.

    for path, broken, actual in violations(schema.value, value):
        yield Failure(check, message, schema.line, root + path[1:], broken, actual)


def _schema(check: str, rule: Rule, value: Any, root: str = "$") -> Outcomes:
    from toolkit.specs.schemas import unused_parts

    failures = list(misfits(check, "does not fit the schema", rule, value, root))
    yield from failures
    for part in () if failures else unused_parts(rule.value, value):
        hint = (
            "; 'structured_schema' is for the structured content"
            if "at $ " in f"{part} " and root == "$"
            else ""
        )
        yield f"line {rule.line}: the schema checked nothing: {part}{hint}"


def _structured(rule: Rule, reply: Reply) -> Outcomes:
    if "structuredContent" in reply.whole:
        yield from _schema("structured_schema", rule, reply.whole["structuredContent"], _STRUCTURED)
    else:
        message = "the reply has no structured content"
        yield Failure("structured_schema", message, rule.line, _STRUCTURED, "a value", reply.whole)


def _declared_output(rule: Rule, reply: Reply) -> Outcomes:
    if "structuredContent" in reply.whole:
        message = "does not fit the outputSchema that the tool declares"
        yield from misfits("output_schema", message, rule, reply.whole["structuredContent"], _STRUCTURED)
    elif reply.error_message is None:
        message = "the tool declares an outputSchema, but the reply has no structured content"
        yield Failure("output_schema", message, rule.line, _STRUCTURED, "a value", reply.whole)


def _declared_input(rule: Rule, arguments: dict[str, Any]) -> Outcomes:
    schema = rule.value
    open_ended = schema.get("additionalProperties") or schema.keys() & _MORE_PROPERTIES
    if (
        "properties" in schema
        and not open_ended
        and (unknown := arguments.keys() - schema["properties"].keys())
    ):
        yield f"the tool declares no argument named {', '.join(sorted(unknown))}"
    elif any(misfits("", "", rule, arguments)):
        yield "the tool accepted an input that does not fit its own inputSchema"


def _errors(checks: Checks, reply: Reply) -> Iterator[Failure]:
    text = reply.error_message
    if checks.error.value != (text is not None):
        wanted, got = ("an error", "a success") if text is None else ("a success", "an error")
        yield Failure("error", f"the reply is {got}", checks.error.line, None, wanted, reply.whole)
    if text is None:
        return
    if code := checks.error_code:
        if reply.error is None:
            message = "the reply is a result with isError, which has no JSON-RPC code"
            yield Failure("error_code", message, code.line, None, code.value, reply.whole)
        elif not same(actual := reply.error.get("code"), code.value):
            message = "is not the expected code"
            yield Failure("error_code", message, code.line, "$.error.code", code.value, actual)
    if (part := checks.error_text) and part.value not in text:
        message = "the error's message does not contain the expected text"
        yield Failure("error_message_contains", message, part.line, None, part.value, text)


def _timing(checks: Checks, reply: Reply) -> Iterator[Failure]:
    if (most := checks.max_duration_ms) and reply.duration_ms > most.value:
        message = "the reply took too long"
        yield Failure("max_duration_ms", message, most.line, None, most.value, reply.duration_ms)
    if (least := checks.min_progress) and reply.progress_updates < least.value:
        message = "too few progress notifications came"
        yield Failure("progress", message, least.line, None, least.value, reply.progress_updates)


def _capture(name: str, rule: CaptureRule, reply: Reply, into: dict[str, Any]) -> Outcomes:
    path = rule.path
    found: list[Any] = [match.obj for match in paths.find(reply, path.value)]
    values = found
    if rule.pattern is not None:
        hits = (re.search(rule.pattern, text) for text in found if isinstance(text, str))
        groups = (hit[1 if hit.re.groups else 0] for hit in hits if hit)
        values = [group for group in groups if group is not None]
    if values:
        into[name] = values[0] if len(values) == 1 else values
    elif found:
        message = f"is not text that has the pattern, so '{name}' was not captured"
        yield Failure("capture", message, path.line, path.value, rule.pattern, found[0])
    else:
        message = f"was not found, so '{name}' was not captured"
        yield Failure("capture", message, path.line, path.value, "a value", reply.whole)


def _steps(checks: Checks, exchange: Exchange, captured: dict[str, Any]) -> Iterator[tuple[Rule, Outcomes]]:
    """Each check is a generator, so none of its work is done before the caller sets a deadline."""
    reply = exchange.reply
    if checks.output_schema and reply.result is not None:
        yield checks.output_schema, _declared_output(checks.output_schema, reply)
    if checks.input_schema and reply.error_message is None:
        yield checks.input_schema, _declared_input(checks.input_schema, exchange.arguments)
    for each in checks.fields:
        candidates = list(paths.roots(reply, each.path.value))
        yield each.rules.get("pattern", each.path), _field(each, candidates)
    for each in checks.asked:
        yield each.path, _field(each, [exchange.asked])
    for rule in checks.schemas:
        yield (
            rule,
            _schema("schema", rule, reply.content if rule.value.get("type") == "array" else reply.whole),
        )
    if checks.structured_schema:
        yield checks.structured_schema, _structured(checks.structured_schema, reply)
    for name, capture in checks.captures.items():
        yield capture.path, _capture(name, capture, reply, captured)
    if strict := checks.no_extra_fields:
        yield strict, _extra_fields(checks, strict.line, reply)


def judge(
    checks: Checks, exchange: Exchange, deadline: Callable[[], AbstractContextManager[object]] = nullcontext
) -> Judgement:
    """`deadline` bounds each check, by raising TimeoutError in it."""
    reply = exchange.reply
    judgement = Judgement([*_errors(checks, reply), *_timing(checks, reply)])
    if checks.error.value != (reply.error_message is not None):
        return judgement  # It is the wrong kind of reply, so every other check would only repeat that.
    for rule, step in _steps(checks, exchange, judgement.captured):
        try:
            with deadline():
                for outcome in step:
                    if isinstance(outcome, Failure):
                        judgement.failures.append(outcome)
                    elif outcome not in judgement.warnings:
                        judgement.warnings.append(outcome)
        except Exception as error:  # the libraries have errors of their own, for a $ref loop or a bad filter
            cause = type(error).__name__
            if rule is checks.input_schema:
                judgement.not_checked.append(f"the tool's inputSchema, which could not be applied ({cause})")
            elif rule is checks.output_schema and isinstance(error, re.error):
                judgement.not_checked.append("the tool's outputSchema, which has a pattern that Python lacks")
            elif isinstance(error, TimeoutError):
                judgement.failures.append(Failure("timeout", str(error), rule.line))
            else:
                what = "the tool's outputSchema could not be applied" if rule is checks.output_schema else ""
                message = f"{what or 'this check could not be made'} ({cause})"
                judgement.failures.append(Failure("check", message, rule.line))
    return judgement
