"""A spec's `answers`, as the replies that the protocol has for sampling, elicitation and roots."""

from pathlib import Path
from typing import Any

from toolkit.specs.document import Location, as_text
from toolkit.specs.findings import Findings
from toolkit.specs.model import Answers

KINDS = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}

_FORMS = {
    "sampling": "text, or a mapping with 'content' or 'error'",
    "elicitation": "decline, cancel, or a mapping with 'action: accept' and 'content', or with 'error'",
    "roots": "a folder, a URI, or a mapping with 'uri'",
}


def _is_sound(kind: str, answer: Any) -> bool:
    if not isinstance(answer, dict):
        return answer in ("decline", "cancel") if kind == "elicitation" else isinstance(as_text(answer), str)
    if kind == "roots":
        return isinstance(answer.get("uri"), str)
    if "error" in answer:
        return isinstance(answer["error"], dict) and answer["error"].keys() >= {"code", "message"}
    if kind == "sampling":
        return isinstance(answer.get("content"), dict | list)
    return answer.get("action") in ("accept", "decline", "cancel")


def check(answers: Answers, at: Location, findings: Findings) -> None:
    for kind, form in _FORMS.items():
        for n, answer in enumerate(getattr(answers, kind) or ()):
            if not _is_sound(kind, answer):
                findings.error((*at, kind, n), f"an answer for {kind} must be {form}")


def reply(kind: str, answer: Any) -> dict[str, Any]:
    """The reply to a request for sampling or elicitation."""
    if isinstance(answer, dict) and "error" in answer:
        return {"error": answer["error"]}
    if kind == "elicitation":
        return {"result": answer if isinstance(answer, dict) else {"action": answer}}
    given = answer if isinstance(answer, dict) else {"content": {"type": "text", "text": as_text(answer)}}
    return {"result": {"role": "assistant", "model": "scripted", "stopReason": "endTurn"} | given}


def roots_reply(roots: list[Any], folder: Path) -> dict[str, Any]:
    def uri(text: str) -> str:
        return text if "://" in text else (folder / text).absolute().as_uri()

    return {"result": {"roots": [it if isinstance(it, dict) else {"uri": uri(str(it))} for it in roots]}}
