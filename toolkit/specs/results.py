"""What a run found. These fields are the keys of the JSON report, a stored format: add, but never rename."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT = 1

Status = Literal["passed", "failed", "skipped", "error"]


@dataclass
class Failure:
    check: str
    message: str
    line: int
    path: str | None = None
    expected: Any = None
    actual: Any = None
    difference: str | None = None
    """Where two long values first differ."""


@dataclass
class ScriptResult:
    script_name: str
    language: str
    phase: str
    required: bool
    success: bool = False
    message: str = ""
    execution_time_ms: float = 0.0
    output: Any = None
    error: str | None = None
    error_line: int | None = None
    prints: str = ""
    warnings: list[str] = field(default_factory=list)

    @property
    def said(self) -> str:
        return f"line {self.error_line}: {self.error}" if self.error_line else self.error or self.message


@dataclass
class Verdict:
    """The outcome of a test, or of a check on the whole server."""

    name: str
    file: str
    line: int
    kind: str
    target: str = ""
    status: Status = "passed"
    reason: str | None = None
    duration_ms: float = 0.0
    attempts: int = 0
    tags: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    scripts: list[ScriptResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    stderr: str = ""
    request: Any = None
    """The method and the params that were sent."""

    @property
    def bad(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def title(self) -> str:
        return f"{self.target} / {self.name}" if self.target else self.name


@dataclass
class SuiteResult:
    name: str
    file: str
    server: dict[str, Any] = field(default_factory=dict)
    duration_ms: float = 0.0
    warnings: list[str] = field(default_factory=list)
    checks: list[Verdict] = field(default_factory=list)
    tests: list[Verdict] = field(default_factory=list)


@dataclass
class Run:
    """Filled in as tests finish, so that an interrupted run still has a report."""

    started: str = ""
    suites: list[SuiteResult] = field(default_factory=list)
    interrupted: bool = False
    sandbox_failed: bool = False

    @property
    def shortfall(self) -> str | None:
        """Why the run failed even if no test did."""
        if self.interrupted:
            return "The run was interrupted."
        ran = any(test.status != "skipped" for suite in self.suites for test in suite.tests)
        return None if ran else "No test ran, so the run fails."

    def summary(self) -> dict[str, Any]:
        tests = [test for suite in self.suites for test in suite.tests]
        checks = [check for suite in self.suites for check in suite.checks]
        count = Counter(test.status for test in tests)
        failed_checks = sum(check.bad for check in checks)
        clean = not (count["failed"] or count["error"] or failed_checks or self.interrupted)
        return {
            "success": clean and count["passed"] > 0,
            "total": len(tests),
            "passed": count["passed"],
            "failed": count["failed"],
            "error": count["error"],
            "skipped": count["skipped"],
            "failed_checks": failed_checks,
            "not_checked": sum(len(verdict.not_checked) for verdict in tests + checks),
            "warnings": sum(len(each.warnings) for each in (*tests, *checks))
            + sum(len(suite.warnings) for suite in self.suites),
            "interrupted": self.interrupted,
            "started": self.started,
            "duration_ms": round(sum(suite.duration_ms for suite in self.suites), 3),
        }

    def to_dict(self) -> dict[str, Any]:
        suites = [asdict(suite) for suite in self.suites]
        tests = [test for suite in suites for test in suite.pop("tests")]
        return {"format": FORMAT, "summary": self.summary(), "suites": suites, "tests": tests}
