"""Running the tests of one spec.

`max_concurrency` bounds the requests that the server has at once. Scripts cannot reach the server, so a test
gives up its place as soon as its reply is in, and its scripts run while the next request is out. It keeps its
place to the end only where its verdict decides what is sent next: under `fail_fast`, or with retries.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from toolkit.backends import Choice
from toolkit.limits import Limits
from toolkit.mcp_client.reply import Reply
from toolkit.mcp_client.server import Server
from toolkit.mcp_client.transport import ServerError, Target
from toolkit.specs import captures
from toolkit.specs.checks import Checks, Rule
from toolkit.specs.results import Failure, Run, Status, SuiteResult, Verdict
from toolkit.specs.run import server_checks
from toolkit.specs.run.checker import Checker
from toolkit.specs.run.excerpts import cut, present
from toolkit.specs.run.requests import request_for
from toolkit.specs.run.target import resolve
from toolkit.specs.scripts.context import History
from toolkit.specs.scripts.engine import Engine
from toolkit.specs.suite import Case, Suite

MAX_AWAITING_SCRIPTS = 256
MAX_BACKOFF_SECONDS = 60


@dataclass(frozen=True)
class Job:
    suite: Suite
    target: Target
    cases: list[Case]


def plan(suites: Sequence[Suite], tags: Sequence[str] = (), keyword: str = "") -> list[Job]:
    """Raises SpecError. A spec that the selection leaves out needs none of its variables."""
    chosen = ((suite, suite.select(tags, keyword)) for suite in suites)
    return [Job(suite, resolve(suite), cases) for suite, cases in chosen if cases or not (tags or keyword)]


@dataclass(frozen=True)
class Options:
    backend: str | Choice | None = None
    update_snapshot: bool = False
    on_suite: Callable[[SuiteResult], None] | None = None
    on_verdict: Callable[[Verdict], object] | None = None
    on_progress: Callable[[str], object] | None = None
    ceiling: Limits | None = None


@dataclass
class _Turn:
    """One test's way through the run."""

    case: Case
    index: int
    before: "_Turn | None"
    """The test before it, when tests run one at a time."""
    verdict: Verdict | None = None
    reply: Reply | None = None
    captured: dict[str, Any] = field(default_factory=dict)
    has_place: bool = False
    left_server: asyncio.Event = field(default_factory=asyncio.Event)
    done: asyncio.Event = field(default_factory=asyncio.Event)


async def run_jobs(jobs: list[Job], run: Run, options: Options) -> None:
    """Fill in `run`, which holds what was finished even if this is cancelled."""
    run.started = datetime.now(UTC).isoformat(timespec="seconds")
    for job in jobs:
        await _SuiteRun(job, run, options).run()


class _SuiteRun:
    def __init__(self, job: Job, run: Run, options: Options) -> None:
        suite = self._suite = job.suite
        self._run, self._options, self._redactor = run, options, job.target.redactor
        self._config = suite.spec.test_config
        self._result = SuiteResult(
            suite.spec.name, suite.document.file, warnings=list(map(str, suite.warnings))
        )
        self._server_warnings: list[str] = []
        self._server = Server(job.target, self._server_warnings)
        self._engine = Engine(suite.spec.script_config, options.backend, options.on_progress, options.ceiling)
        self._checker = Checker()
        self._history = History(suite, len(job.cases))
        self._places = asyncio.Semaphore(self._config.max_concurrency)
        self._room = asyncio.Semaphore(self._config.max_concurrency + MAX_AWAITING_SCRIPTS)
        self._stopped_by: str | None = None
        self._turns: dict[Case, _Turn] = {}
        turn = None
        for index, case in enumerate(job.cases):
            turn = self._turns[case] = _Turn(case, index, turn if self._config.max_concurrency == 1 else None)

    async def run(self) -> None:
        started, finished = time.perf_counter(), False
        self._run.suites.append(self._result)
        if self._options.on_suite:
            self._options.on_suite(self._result)
        try:
            active = [case for case in self._turns if not case.test.skip]
            if active or (self._options.update_snapshot and self._suite.spec.snapshot):
                await self._prepare(active)
            async with asyncio.TaskGroup() as tasks:
                for turn in self._turns.values():
                    await self._room.acquire()
                    tasks.create_task(self._take(turn))
            finished = True
        except* OSError as errors:  # stdout is gone or full
            raise errors.exceptions[0] from None
        finally:
            self._run.interrupted = not finished
            self._run.sandbox_failed |= self._engine.failed
            self._result.tests = [
                turn.verdict or self._verdict(turn.case, "skipped", "the run was interrupted")
                for turn in self._turns.values()
            ]
            self._result.warnings += [cut(self._redactor.text(text)) for text in self._server_warnings]
            self._result.duration_ms = round((time.perf_counter() - started) * 1000, 3)
            await asyncio.gather(
                self._server.close(politely=finished), self._engine.close(), self._checker.close()
            )

    async def _prepare(self, cases: list[Case]) -> None:
        self._engine.warm({script.language for case in cases for script in case.scripts})
        if any(case.checks.unbounded for case in cases):
            await self._checker.start()
        try:
            connection = await self._server.connection()
        except ServerError:
            return  # each test reports it
        about = {
            key: cut(self._redactor.text(str(connection.info.get(key, "")))) for key in ("name", "version")
        }
        self._result.server = about | {"protocol": cut(self._redactor.text(connection.version))}
        if self._suite.spec.capabilities.model_fields_set:
            self._result.checks.append(self._publish(server_checks.capabilities(self._suite, connection)))
        if self._suite.spec.snapshot:
            update = self._options.update_snapshot
            verdict = await server_checks.snapshot(self._suite, connection, self._redactor, update)
            self._result.checks.append(self._publish(verdict))

    def _publish(self, verdict: Verdict) -> Verdict:
        if verdict.bad and self._config.fail_fast:
            self._stopped_by = self._stopped_by or verdict.name
        present(verdict, self._redactor)
        if self._options.on_verdict:
            self._options.on_verdict(verdict)
        return verdict

    def _verdict(self, case: Case, status: Status = "passed", reason: str | None = None) -> Verdict:
        document, test = self._suite.document, case.test
        line = document.line(case.at)
        return Verdict(test.name, document.file, line, case.kind, case.target, status, reason, tags=test.tags)

    def _leave_server(self, turn: _Turn) -> None:
        if turn.has_place:
            turn.has_place = False
            self._places.release()
        turn.left_server.set()

    async def _take(self, turn: _Turn) -> None:
        if turn.before:
            await turn.before.left_server.wait()
        for needed in turn.case.needs:
            await self._turns[needed].done.wait()
        turn.has_place = await self._places.acquire()
        if reason := self._reason_to_skip(turn.case):
            verdict = self._verdict(turn.case, "skipped", reason)
        else:
            verdict = await self._attempts(turn)
        if turn.before:
            await turn.before.done.wait()
        if verdict.status == "passed":
            self._history.captured |= turn.captured
        if verdict.status != "skipped":
            self._history.record(verdict, turn.reply)
        turn.verdict, turn.reply = self._publish(verdict), None
        turn.done.set()
        self._leave_server(turn)
        self._room.release()

    def _reason_to_skip(self, case: Case) -> str | None:
        if case.test.skip:
            return "skip is set"
        if self._stopped_by:
            return f"fail_fast stopped the run at '{self._stopped_by}'"
        for needed in case.needs:
            verdict = self._turns[needed].verdict
            if verdict is None or verdict.status != "passed":
                return f"it needs '{needed.test.name}', which did not pass"
        return None

    async def _attempts(self, turn: _Turn) -> Verdict:
        retry, own = self._config.retry, turn.case.test.test_config.retry_attempts
        retries = retry.max_retries if own is None else own
        delay = retry.retry_delay_ms / 1000
        for number in range(1, retries + 1):
            verdict = await self._attempt(turn, number, keep_place=True)
            if not verdict.bad or self._server.given_up or self._engine.failed or self._stopped_by:
                return verdict
            backoff = delay * 2 ** (number - 1) if retry.exponential_backoff else delay
            await asyncio.sleep(min(backoff, max(delay, MAX_BACKOFF_SECONDS)))
        return await self._attempt(turn, retries + 1, keep_place=retries > 0 or self._config.fail_fast)

    async def _attempt(self, turn: _Turn, number: int, *, keep_place: bool) -> Verdict:
        case, verdict = turn.case, self._verdict(turn.case)
        verdict.attempts, verdict.not_checked, turn.reply = number, case.not_checked, None
        arguments = captures.fill(case.test.input, self._history.captured)
        method, params = request_for(case, arguments)
        await self._scripts("before", turn, verdict, method, arguments)
        if verdict.bad:
            return verdict
        override = case.test.test_config.timeout_override_ms
        timeout = override / 1000 if override else self._config.timeout_seconds
        sent = time.perf_counter()
        try:
            reply = await self._server.request(
                method, params, timeout, progress=bool(case.checks.min_progress)
            )
        except ServerError as error:
            verdict.status, verdict.stderr = "error", error.stderr
            verdict.duration_ms = round((time.perf_counter() - sent) * 1000, 3)
            verdict.failures.append(Failure("server", str(error), verdict.line))
            return verdict
        if not keep_place:
            self._leave_server(turn)
            await asyncio.sleep(0)  # the next request goes out before this reply is judged
        turn.reply, verdict.duration_ms = reply, reply.duration_ms
        judgement = await self._checker.judge(_filled(case.checks, self._history.captured), reply)
        turn.captured, verdict.failures = judgement.captured, judgement.failures
        if verdict.failures:
            verdict.status = "failed"
        await self._scripts("after", turn, verdict, method, arguments)
        return verdict

    async def _scripts(
        self, phase: str, turn: _Turn, verdict: Verdict, method: str, arguments: dict[str, Any]
    ) -> None:
        scripts = [script for script in turn.case.scripts if script.execution_phase in (phase, "both")]
        if not scripts:
            return
        if turn.before:
            await turn.before.done.wait()  # so that previous_results is complete
        context = self._history.context(turn.case, turn.index, method, arguments, turn.reply)
        results = await asyncio.gather(*(self._engine.run(script, context, phase) for script in scripts))
        verdict.scripts += results
        for script, result in zip(scripts, results, strict=True):
            if result.success:
                continue
            message = f"script '{script.name}' failed: {result.said or 'success is false'}"
            if script.required:
                line = self._suite.script_line(script, result.error_line)
                verdict.failures.append(Failure("script", message, line))
                verdict.status = "error" if self._engine.unavailable(script.language) else "failed"
            else:
                verdict.warnings.append(f"optional {message}")


def _filled(checks: Checks, captured: dict[str, Any]) -> Checks:
    def fill(name: str, rule: Rule) -> Rule:
        return Rule(captures.fill(rule.value, captured), rule.line) if name in ("value", "contains") else rule

    fields = [
        replace(each, rules={n: fill(n, rule) for n, rule in each.rules.items()}) for each in checks.fields
    ]
    return replace(checks, fields=fields)
