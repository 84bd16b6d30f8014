"""Errors and warnings about one spec, gathered so that the author sees them all at once."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

from toolkit.specs.document import Document, Location, Problem, SpecError

MAX_ERRORS = 50


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word[:100].lower(), list(known), 1, cutoff)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    return f"; did you mean '{near}'?" if (near := nearest(word, known)) else ""


@dataclass
class Findings:
    document: Document
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def error(self, at: Location, message: str) -> None:
        self.errors.append(self.document.problem(at, message))
        if len(self.errors) >= MAX_ERRORS:
            self.raise_errors()

    def warn(self, at: Location, message: str) -> None:
        self.warnings.append(self.document.problem(at, message))

    def raise_errors(self) -> None:
        if self.errors:
            raise SpecError(sorted(self.errors, key=lambda problem: problem.line))
