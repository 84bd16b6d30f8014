"""A run as it happens: a line for each test on stdout, and at a terminal a count on stderr."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace

from toolkit.specs.reports import words
from toolkit.specs.results import Run, SuiteResult, Verdict

_LABELS = {"passed": ("PASS ", 32), "failed": ("FAIL ", 31), "error": ("ERROR", 31), "skipped": ("SKIP ", 33)}
_BAR = 24


def _painted(text: str, colour: int, paint: bool) -> str:
    return f"\x1b[{colour}m{text}\x1b[0m" if paint else text


def verdict_lines(verdict: Verdict, *, verbose: bool = False, paint: bool = False) -> Iterator[str]:
    label = _painted(*_LABELS[verdict.status], paint)
    took = f" ({words.duration(verdict.duration_ms)})" if verdict.duration_ms else ""
    yield f"  {label} {words.one_line(verdict.title)}{took}"
    yield from (f"        {line}" for line in words.details(verdict, all_scripts=verbose))


class _Repeats:
    """A server that does not start fails every test in the same words, which are shown once."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], str] = {}

    def shorten(self, verdict: Verdict) -> Verdict:
        if [failure.check for failure in verdict.failures] != ["server"]:
            return verdict
        first = self._first.setdefault((verdict.failures[0].message, verdict.stderr), verdict.title)
        if first == verdict.title:
            return verdict
        return replace(verdict, failures=[], stderr="", request=None, reason=f"the same error as '{first}'")


def digest(run: Run) -> str:
    """The outcome, then only the tests that have something to say."""
    lines, repeats = [words.headline(run)], _Repeats()
    for suite in run.suites:
        lines += [f"warning: {words.one_line(warning)}" for warning in suite.warnings]
        for verdict in (*suite.checks, *suite.tests):
            if verdict.status != "passed" or verdict.warnings or verdict.not_checked:
                lines += verdict_lines(repeats.shorten(verdict))
    return "\n".join(lines)


class Terminal:
    def __init__(self, total: int, *, verbose: bool) -> None:
        capable = os.environ.get("TERM") != "dumb"
        self._paint = capable and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._live = capable and sys.stderr.isatty()
        self._total, self._verbose = total, verbose
        self._done = self._bad = 0
        self._repeats = _Repeats()

    def _status(self, text: str) -> None:
        if self._live:
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    def _print(self, *lines: str, diagnostic: bool = False) -> None:
        self._status("")
        print(*lines, sep="\n", file=sys.stderr if diagnostic else sys.stdout, flush=True)
        bar = "#" * (_BAR * self._done // max(self._total, 1))
        self._status(f"[{bar:<{_BAR}}] {self._done}/{self._total}, {self._bad} failed")

    def progress(self, text: str) -> None:
        self._print(words.one_line(text), diagnostic=True)

    def suite(self, suite: SuiteResult) -> None:
        self._print(_painted(words.one_line(f"{suite.name} ({suite.file})"), 1, self._paint))

    def verdict(self, verdict: Verdict) -> None:
        self._done += verdict.kind != "server"
        self._bad += verdict.bad
        shown = self._repeats.shorten(verdict)
        self._print(*verdict_lines(shown, verbose=self._verbose, paint=self._paint))

    def finish(self, run: Run) -> None:
        self._status("")
        self._live = False
        for suite in run.suites:
            for warning in suite.warnings:
                self.progress(f"warning: {warning}")
        self._print("", _painted(words.headline(run), 32 if run.summary()["success"] else 31, self._paint))
