"""Judging one reply. No I/O, and plain data in and out, so that it can run in the checker's process.

A failure's message is our own words. What the server sent goes whole in `actual`, to be redacted later.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from toolkit.mcp_client.reply import Reply
from toolkit.specs import paths
from toolkit.specs.document import as_text
from toolkit.specs.results import Failure

MAX_FAILURES_PER_RULE = 10

_ENVELOPE = {"content", "structuredContent", "isError", "_meta", "resultType", "ttlMs", "cacheScope"}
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
    captures: dict[str, Rule] = field(default_factory=dict)

    @property
    def unbounded(self) -> bool:
        """Whether judging could take longer than reading the reply does."""
        paths = [rule.value for rule in (*(each.path for each in self.fields), *self.captures.values())]
        searching = any(mark in path for path in paths for mark in ("?", "..", ","))
        return searching or bool(self.schemas) or any("pattern" in each.rules for each in self.fields)


@dataclass
class Judgement:
    failures: list[Failure] = field(default_factory=list)
    captured: dict[str, Any] = field(default_factory=dict)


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


def _field(check: FieldRules, reply: Reply) -> Iterator[Failure]:
    path = check.path.value
    matches = paths.find(reply, path)
    if not matches and check.required:
        yield Failure("required", "was not found in the reply", check.path.line, path, "a value", reply.whole)
    for name, rule in check.rules.items():
        holds, complaint = _RULES[name]
        wrong = [match for match in matches if not holds(match.obj, rule.value)]
        for match in wrong[:MAX_FAILURES_PER_RULE]:
            value: Any = match.obj
            length = f" (it has {len(value)})" if name.endswith("length") and _sized(value) else ""
            where = path if len(matches) == 1 else match.path
            yield Failure(name, complaint + length, rule.line, where, rule.value, value)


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


def _schema(rule: Rule, reply: Reply) -> Iterator[Failure]:
    from toolkit.specs.schemas import violations  # most specs have no schema, and the import is slow

    value = reply.content if rule.value.get("type") == "array" else reply.whole
    for path, broken, actual in violations(rule.value, value):
        yield Failure("schema", "does not fit the schema", rule.line, path, broken, actual)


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


def _capture(name: str, path: Rule, reply: Reply, into: dict[str, Any]) -> Iterator[Failure]:
    if values := [match.obj for match in paths.find(reply, path.value)]:
        into[name] = values[0] if len(values) == 1 else values
    else:
        message = f"was not found, so '{name}' was not captured"
        yield Failure("capture", message, path.line, path.value, "a value", reply.whole)


def judge(
    checks: Checks, reply: Reply, deadline: Callable[[], AbstractContextManager[object]] = nullcontext
) -> Judgement:
    """`deadline` bounds each check, by raising TimeoutError in it."""
    judgement = Judgement([*_errors(checks, reply), *_timing(checks, reply)])
    if reply.error is not None and not checks.error.value:
        return judgement  # there is no result, so every other check would only repeat that
    # Each step is a generator, so its work is done below, under the deadline.
    steps = [(each.rules.get("pattern", each.path).line, _field(each, reply)) for each in checks.fields]
    steps += [(rule.line, _schema(rule, reply)) for rule in checks.schemas]
    for name, rule in checks.captures.items():
        steps.append((rule.line, _capture(name, rule, reply, judgement.captured)))
    if strict := checks.no_extra_fields:
        steps.append((strict.line, _extra_fields(checks, strict.line, reply)))
    for line, step in steps:
        try:
            with deadline():
                judgement.failures.extend(step)
        except TimeoutError as error:
            judgement.failures.append(Failure("timeout", str(error), line))
        except Exception as error:  # the libraries have errors of their own, for a $ref loop or a bad filter
            message = f"this check could not be made ({type(error).__name__})"
            judgement.failures.append(Failure("check", message, line))
    return judgement
