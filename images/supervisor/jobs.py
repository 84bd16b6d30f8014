"""Many programs in one sandbox, one at a time, each forked from a template or started in advance."""

import _signal  # type: ignore[import-not-found]
import os

from . import procfs
from .census import Census
from .children import Child, Worker
from .interpreter import Interpreter
from .messages import Facts
from .programs import Programs
from .quickjson import dumps, loads
from .runner import Runner
from .wipe import Wiper


class _Forked(Child):
    """A template's child. We know it only through the template, which waits for it."""

    def __init__(self, template: Worker, census: Census) -> None:
        super().__init__(template.pid)
        self._template = template
        self._census = census
        self.refusal = ""

    def has_ended(self) -> bool:
        template = self._template
        if template.reply:
            answer, template.reply = loads(template.reply), None
            status, peak = answer.get("data") or (0, 0)
            self.ending, self.final_peak = os.waitstatus_to_exitcode(status), peak * 1024
            self.refusal = str(answer.get("reason") or "")
        elif template.ending is not None and self.ending is None:
            self._census.kill_newcomers(self.pid)  # Nobody is left to say how it ends.
            self.ending = -_signal.SIGKILL
        return self.ending is not None

    def interrupt(self, request_id: int) -> None:
        for pid in self._census.newcomers():
            if procfs.stat(pid)[1:2] == [b"%d" % self.pid]:
                procfs.kill(pid, _signal.SIGINT)

    def kill(self) -> None:
        self._census.kill_newcomers(self.pid)
        procfs.kill(self.pid, _signal.SIGCONT)


class Jobs(Programs):
    def __init__(self, runner: Runner, interpreter: Interpreter) -> None:
        super().__init__(runner, interpreter)
        self._forks = bool(runner.config.template)
        # A supervisor that has the interpreter loaded is its own template.
        self._command = [] if runner.loaded else runner.config.template or runner.config.prestart
        self._starter = runner.launch(self._command) if self._command else None
        if self._starter:
            runner.await_ready(self._starter)
        self._template = self._starter.pid if self._starter and self._forks else 0
        self._is_alone = False
        self._wiper = Wiper(runner.loop, runner.launcher.streams, self._template)

    def run(self, payload: bytes) -> None:
        if self._starter and not self._forks:
            self._runner.await_ready(self._starter)  # Its start is not the job's time.
        super().run(payload)

    def _start(self, path: str, request_id: int) -> Child:
        if not (starter := self._starter):
            return super()._start(path, request_id)
        starter.ask(
            request_id, memoryview(dumps({"id": request_id, "op": "run", "file": path}) + b"\n"), 4096
        )
        if self._forks:
            return _Forked(starter, self._runner.census)
        program = Child(starter.pid)
        program.ending = starter.ending
        self._runner.loop.adopt(program)
        return program

    def _after(self, program: Child | None, facts: Facts) -> None:
        self._is_alone = self._wiper.kill_others()
        if isinstance(program, _Forked):
            facts.refused = program.refusal
        elif self._starter and not self._forks:
            self._runner.dismiss(self._starter)
            self._starter = None

    def _answer(self, facts: Facts) -> None:
        if facts.artifacts:  # The host fetches them first, and then asks for the wipe.
            super()._answer(facts)
        else:
            self._wipe(facts, is_alone=self._is_alone)

    def wipe(self, _: bytes) -> None:
        self._wipe(Facts(), is_alone=False)

    def _wipe(self, facts: Facts, *, is_alone: bool) -> None:
        """Get ready for the next job, or tell the host that this sandbox cannot be."""
        runner = self._runner
        clean = self._wiper.wipe(is_alone=is_alone)
        if self._forks and self._starter and self._starter.ending is not None:
            clean = False
        facts.clean = runner.forget_job(clean)
        runner.answer(facts)
        if facts.clean and self._command and not self._starter:
            self._starter = runner.launch(self._command)
