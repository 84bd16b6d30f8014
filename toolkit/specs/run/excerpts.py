"""Making a verdict fit to be shown: secrets out first, then long values cut."""

from typing import Any

from toolkit.mcp_client.redaction import Redactor
from toolkit.mcp_client.reply import as_string
from toolkit.specs.results import ScriptResult, Verdict

MAX_VALUE = 1000
MAX_LOG = 8000


class CutJson(str):
    """The JSON of a value that was too long. It is shown as it is, and not quoted again."""


def cut(text: str, limit: int = MAX_VALUE) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [... {len(text) - limit:,} characters left out ...] {text[-(limit // 2) :]}"


def _value(value: Any, redactor: Redactor) -> Any:
    value = redactor.data(value)
    text = as_string(value)
    if len(text) <= MAX_VALUE:
        return value
    return cut(text) if isinstance(value, str) else CutJson(cut(text))


def present_script(script: ScriptResult, redactor: Redactor) -> None:
    script.message = cut(redactor.text(script.message))
    script.error = script.error and cut(redactor.text(script.error))
    script.prints = cut(redactor.text(script.prints), MAX_LOG)
    script.output = redactor.data(script.output)


def present(verdict: Verdict, redactor: Redactor) -> Verdict:
    for failure in verdict.failures:
        failure.message = cut(redactor.text(failure.message))
        failure.path = failure.path and cut(redactor.text(failure.path))
        failure.expected = _value(failure.expected, redactor)
        failure.actual = _value(failure.actual, redactor)
    for script in verdict.scripts:
        present_script(script, redactor)
    verdict.warnings = [cut(redactor.text(warning)) for warning in verdict.warnings]
    verdict.stderr = redactor.text(verdict.stderr)[-MAX_LOG:]
    return verdict
