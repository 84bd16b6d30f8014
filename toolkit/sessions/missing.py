"""Adds to the error for a missing module the way to get that module here."""

import re
from dataclasses import replace

from toolkit.result import Result
from toolkit.sandbox.spec import SandboxSpec

_AT_START = 'Start with `--with {name}`, or in the library with packages=["{name}"].'
_LIVE = 'Add it with session.install("{name}"), or `toolkit session install NAME {name}`.'


def advise(result: Result, spec: SandboxSpec, advice: str | None) -> Result:
    """`advice` is a server's own words, in which `{name}` and `{lang}` are filled in."""
    rules = spec.runtime.packages
    if not (result.error and "missing" in rules):
        return result
    if not (
        found := re.match(rules["missing"], f"{result.error.type}: {result.error.message[:1000]}", re.ASCII)
    ):
        return result
    module = next(filter(None, found.groups()))[:100]
    advice = advice or (_LIVE if spec.workspace.installable else _AT_START)
    how = advice.format(name=rules.get("provided_by", {}).get(module, module), lang=spec.runtime.name)
    return replace(result, reason=f"{module} is not installed here. {how}")
