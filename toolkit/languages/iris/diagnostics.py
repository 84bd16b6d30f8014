"""The compiler's messages, as errors with a class and a line."""

import re
from dataclasses import dataclass, replace

from toolkit.languages.iris.names import DOTTED

# ERROR: My.Class.cls(Method+2) #1003: Expected space    ERROR: My.Class.1(3) : MPP5610 : Referenced macro
_PLACED = re.compile(
    rf"ERROR:\s+(?P<name>{DOTTED})(?:\.[0-9]+(?:\.int)?)?"
    r"\((?P<member>[^()+]*?)\+?(?P<offset>[0-9]*)\)\s*:?\s*(?P<message>.*)",
    re.DOTALL,
)
_NAMED = re.compile(rf"(?:used by|compiling class|for class|routine:|class)\s+'?({DOTTED})", re.IGNORECASE)
_MEMBER = re.compile(rf"'{DOTTED}:+(?:\w+:)?(%?\w+)")
_LINE = re.compile(r"\bline:? '?([1-9][0-9]*)", re.IGNORECASE)
_EXTENSION = re.compile(r"\.(cls|mac|int|inc)$", re.IGNORECASE)


@dataclass(frozen=True)
class Diagnostic:
    name: str | None
    """The class or routine, without its extension."""
    message: str
    member: str | None = None
    offset: int | None = None
    """As the compiler counts: the opening brace of `member` is 1, and its first line of code 2."""
    line: int | None = None

    def located(self, source: str) -> "Diagnostic":
        """With the line of `source` that the member and the offset stand for."""
        if self.line is not None or not self.member:
            return self
        kinds = "classmethod|method|query|trigger|property|parameter|index|relationship|foreignkey|xdata"
        heading = re.search(rf"^[ \t]*(?i:{kinds})\s+{re.escape(self.member)}\b", source, re.MULTILINE)
        if not heading:
            return self
        start = body_start(source, heading.end()) if self.offset else heading.start()
        return replace(self, line=source.count("\n", 0, start) + (self.offset or 1))

    def to_dict(self) -> dict[str, object]:
        return {"class": self.name, "member": self.member, "line": self.line, "message": self.message}


def body_start(source: str, at: int) -> int:
    """The first brace that is not in a default argument or a keyword."""
    depth = 0
    for token in re.compile(r'"[^"\n]*"|[()\[\]{]').finditer(source, at):
        if token[0] == "{" and not depth:
            return token.start()
        depth += (token[0] in "([") - (token[0] in ")]")
    return at


def parse(text: str, name: str | None = None) -> list[Diagnostic]:
    """One entry of the compiler's log, which may hold several errors. `name` is its source, if known."""
    # It only says that compiling failed. The word before the number is in the server's language.
    text = re.sub(r"(?:^|\s+(?:>\s*)?)\w+ #5030:.*", "", text) or text
    placed = [match for part in re.split(r"(?=ERROR: )", text) if (match := _PLACED.match(part))]
    if placed:
        return [_from_place(match) for match in placed]
    named = [match[1] for match in _NAMED.finditer(text) if "." in match[1]]
    member, line = _MEMBER.search(text), _LINE.search(text)
    return [
        Diagnostic(
            _EXTENSION.sub("", name or (named[-1] if named else "")) or None,
            " ".join(text.split()),
            member=member[1] if member else None,
            line=int(line[1]) if line else None,
        )
    ]


def _from_place(match: re.Match[str]) -> Diagnostic:
    name, message = _EXTENSION.sub("", match["name"]), " ".join(match["message"].split())
    if match["member"]:
        return Diagnostic(name, message, match["member"], int(match["offset"] or 0))
    # A bare number counts lines of generated code, which the user never sees.
    return Diagnostic(name, message)
