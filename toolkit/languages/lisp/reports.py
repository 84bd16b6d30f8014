"""What the Lisp worker's operations report, and each report in words.

User code shares the worker's process, so a report is validated like any other input.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _with_rest(lines: list[str], total: int) -> list[str]:
    return [*lines, f"... and {total - len(lines):,} more"] if total > len(lines) else lines


def _indent(text: str) -> str:
    return text.replace("\n", "\n  ")


class Report(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @property
    def failed(self) -> bool:
        """Whether the operation ran, and found that what it was given does not work."""
        return False


class Place(BaseModel):
    file: str | None = None
    line: int | None = None
    """From 1."""
    column: int | None = None
    """From 0."""

    def __str__(self) -> str:
        if self.file:
            return f"{self.file}:{self.line}" if self.line else self.file
        return f"line {self.line}, column {self.column}"


class Timing(Report):
    real_ms: float = 0
    run_ms: float = 0
    gc_ms: float = 0
    bytes_consed: int = 0

    def __str__(self) -> str:
        return (
            f"; Timing: {self.real_ms:.3f} ms real, {self.run_ms:.3f} ms run, {self.gc_ms:.3f} ms GC, "
            f"{self.bytes_consed:,} bytes consed"
        )


class Entry(BaseModel):
    name: str
    kind: str | None = None
    detail: str | None = None
    place: Place | None = None

    def __str__(self) -> str:
        parts = (self.name, self.detail, self.kind and f"[{self.kind}]", self.place and f"at {self.place}")
        return " ".join(str(part) for part in parts if part)


class Listing(Report):
    entries: list[Entry]
    total: int

    def __str__(self) -> str:
        return "\n".join(_with_rest([str(entry) for entry in self.entries], self.total)) or "None found."


class Section(BaseModel):
    label: str
    lines: list[str]
    total: int

    def __str__(self) -> str:
        if len(self.lines) == 1:
            return f"{self.label}: {_indent(self.lines[0])}"
        return _indent("\n".join([f"{self.label}:", *_with_rest(self.lines, self.total)]))


class Description(Report):
    title: str
    sections: list[Section]

    def __str__(self) -> str:
        return "\n".join([self.title, *map(str, self.sections)])


class Problem(BaseModel):
    severity: Literal["error", "warning", "style-warning", "note"]
    message: str
    place: Place | None = None

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return _indent(f"{where}{self.severity}: {self.message}")


class Checked(Report):
    """Source that went through the reader, the compiler or the loader."""

    ok: bool
    count: int = 0
    problems: list[Problem]
    total: int

    @property
    def failed(self) -> bool:
        return not self.ok

    def headline(self) -> str:
        return "Loaded." if self.ok else "Loading failed."

    def problem_lines(self) -> list[str]:
        return _with_rest([str(problem) for problem in self.problems], self.total)

    def __str__(self) -> str:
        return "\n".join([self.headline(), *self.problem_lines()])


class Syntax(Checked):
    @property
    def failed(self) -> bool:
        return False  # "Invalid" is an answer to the question.

    def headline(self) -> str:
        return f"Valid syntax: {_count(self.count, 'form')}." if self.ok else "Invalid syntax."


class Compilation(Checked):
    def headline(self) -> str:
        if not self.ok:
            return "Compilation failed."
        return f"Compiled {_count(self.count, 'form')}. Nothing was defined or run."


class SystemLoad(Checked):
    def headline(self) -> str:
        if self.ok and self.count:
            return f"Loaded, after compiling {_count(self.count, 'file')} of yours."
        return super().headline()


class FailedCheck(BaseModel):
    test: str
    reason: str


class TestRun(Report):
    passed: int
    skipped: int
    total_failures: int
    failures: list[FailedCheck]
    run: Checked
    path: str | None = None
    """The `.asd` file of the system that was tested."""

    @property
    def verdict(self) -> Literal["passed", "failed", "error", "unknown"]:
        if self.total_failures:
            return "failed"
        if not self.run.ok:
            return "error"
        return "passed" if self.passed else "unknown"

    @property
    def failed(self) -> bool:
        return self.verdict != "passed"

    def __str__(self) -> str:
        counts = (
            f"{_count(self.passed, 'check')} passed, {self.total_failures} failed, {self.skipped} skipped."
        )
        note = {
            "error": " The tests did not load, or did not run to their end.",
            "unknown": " No FiveAM, RT, rove, parachute or prove check ran. With another framework, its own "
            "output is the verdict.",
        }.get(self.verdict, "")
        tested = [f"Tested: {self.path}"] if self.path else []
        failures = _with_rest([f"{each.test}: {each.reason}" for each in self.failures], self.total_failures)
        return "\n".join(
            [f"{self.verdict.upper()}: {counts}{note}", *failures, *self.run.problem_lines(), *tested]
        )


class Partner(Report):
    """The other parenthesis of a pair."""

    opens: bool
    """Whether the one that was asked about is an opening one."""
    place: Place | None = None
    text: str = ""

    def __str__(self) -> str:
        if self.place:
            return f"It is {'closed' if self.opens else 'opened'} at {self.place}:\n{self.text}"
        return "Unmatched: it is never closed." if self.opens else "Unmatched: it closes nothing."


class Restart(BaseModel):
    name: str
    description: str


class Failure(BaseModel):
    type: str
    message: str
    restarts: list[Restart]
    frames: list[str]
    total_frames: int


class Backtrace(Report):
    failure: Failure | None = None

    def sections(self, failure: Failure) -> list[str]:
        frames = [f"{number}: {frame}" for number, frame in enumerate(failure.frames)]
        lines = _with_rest(frames, failure.total_frames) or ["None of your frames was on the stack."]
        return ["\n".join(["[Backtrace]", *lines])]

    def __str__(self) -> str:
        if not self.failure:
            return "No error has happened in this session."
        return "\n\n".join(
            [f"[ERROR] {self.failure.type}\n{self.failure.message}", *self.sections(self.failure)]
        )


class LastError(Backtrace):
    def sections(self, failure: Failure) -> list[str]:
        restarts = [f"{n}: [{each.name}] {each.description}" for n, each in enumerate(failure.restarts)]
        heading = "[Restarts] (as they were; the stack has unwound since)"
        return [*(["\n".join([heading, *restarts])] if restarts else []), *super().sections(failure)]
