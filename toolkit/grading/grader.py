"""Runs and grades jobs on this machine.

The invariant: what comes back is the code's own doing. If the toolkit failed, that is an exception.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from toolkit import runtimes
from toolkit.backends import Choice
from toolkit.backends.base import Workspace
from toolkit.errors import InputError, ToolkitError
from toolkit.grading.comparison import COMPARISONS
from toolkit.grading.job import Case, Job, Program
from toolkit.grading.pool import shares_sandboxes
from toolkit.protocol.requests import for_code
from toolkit.result import Result
from toolkit.sandbox.spec import SandboxSpec
from toolkit.sessions.pool import InterpreterPool, cores
from toolkit.units import MIB, format_size

MAX_CHECKED = 64 * MIB
_MAX_MESSAGE = 1000

Verdict = tuple[str, str | None]
"""Its name, and a message."""


def _why(result: Result) -> str | None:
    return result.reason or (result.error.message if result.error else None)


@dataclass(frozen=True)
class Setup:
    """What every sandbox of a batch has in common."""

    isolation: str
    backend: Choice
    workspaces: Mapping[str, Workspace]
    """For each language."""


class Machine:
    def __init__(self, size: int | None, setup: Setup) -> None:
        self.slots = size or cores()
        self._setup, self._shares = setup, shares_sandboxes(setup.isolation)
        self._jobs = InterpreterPool(self.slots)
        # Apart, so that a checker never runs in a sandbox where the code that it judges has been.
        self._checkers = InterpreterPool(self.slots)

    def run(self, job: Job) -> dict[str, Any]:
        """The job's result line, less its id."""
        if not job.cases:
            return self._run(self._jobs, job.program, job.stdin, job.files).to_dict()
        cases: list[dict[str, Any]] = []
        verdict = "passed"
        for case in job.cases:
            if job.fail_fast and verdict != "passed":
                cases.append({"verdict": "skipped", "message": None, "usage": None})
                continue
            result, (name, message) = self._grade(job, case)
            cases.append({"verdict": name, "message": message, "usage": asdict(result.usage)})
            if verdict == "passed":
                verdict, telling = name, result
        return {"verdict": verdict, **telling.to_dict(), "cases": cases}

    def close(self) -> None:
        """End the sandboxes. A job that is running raises `ToolkitError`."""
        for pool in (self._jobs, self._checkers):
            pool.close()

    def _run(
        self,
        pool: InterpreterPool,
        program: Program,
        stdin: bytes,
        files: Mapping[str, bytes],
        tap: Callable[[bytes], object] | None = None,
    ) -> Result:
        # The spec is made whole from the job and the batch, so this machine's own settings change no verdict.
        setup = self._setup
        spec = SandboxSpec(
            runtimes.find(program.lang), program.limits, setup.backend, setup.workspaces[program.lang]
        )
        request = for_code(program.code, stdin=stdin, program=True)
        request.tap = tap
        result = pool.run_job(spec, request, files, share=self._shares)
        if result.error and result.error.type == "NotStarted":
            raise ToolkitError(result.error.message)
        # A program loses no state unless its whole sandbox ends, and only by its memory can it cause that.
        if result.status == "interrupted" or (result.state == "lost" and result.status != "memory_limit"):
            raise ToolkitError(result.reason)
        return result

    def _grade(self, job: Job, case: Case) -> tuple[Result, Verdict]:
        comparison = COMPARISONS[job.compare](case.expected)
        output = bytearray()

        def keep(piece: bytes) -> None:
            output.extend(piece[: MAX_CHECKED + 1 - len(output)])

        result = self._run(
            self._jobs, job.program, case.stdin, job.files, keep if job.checker else comparison.add
        )
        if result.status != "ok":
            return result, (result.status, _why(result))
        if job.checker:
            return result, self._check(job.checker, case, bytes(output))
        difference = comparison.difference()
        return result, ("wrong_answer" if difference else "passed", difference)

    def _check(self, checker: Program, case: Case, output: bytes) -> Verdict:
        if len(output) > MAX_CHECKED:
            return "wrong_answer", f"The output exceeds {format_size(MAX_CHECKED)}, the most that is checked."
        files = {"input": case.stdin, "expected": case.expected, "output": output}
        try:
            result = self._run(self._checkers, checker, b"", files)
        except InputError as error:
            return "checker_failed", str(error)
        # By a word and not an exit code, so that a checker's own bug is never taken for a wrong answer.
        word, message, *_ = *result.stdout.split(maxsplit=1), "", ""
        if result.status != "ok":
            return "checker_failed", f"{_why(result)} {result.stderr[-_MAX_MESSAGE:]}".strip()
        if word not in ("passed", "wrong_answer"):
            return "checker_failed", f"The checker must print passed or wrong_answer, not {word!r:.60}."
        return word, message[:_MAX_MESSAGE].strip() or None
