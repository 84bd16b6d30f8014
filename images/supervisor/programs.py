"""Whole programs, each in a process of its own."""

import _signal  # type: ignore[import-not-found]
import os

from .channel import Request
from .children import Child
from .interpreter import Interpreter
from .messages import Facts, Incident
from .runner import Runner


def note_session(runner: Runner, interpreter: Interpreter, facts: Facts, earlier: Incident | None) -> None:
    """Add to a process's facts what became of the rest of the session, before and while it ran."""
    interpreter.note_idle_ending(meanwhile := Incident())
    if meanwhile.ending == -_signal.SIGKILL and facts.memory_kills:
        facts.memory_kills -= 1  # That kill was the worker's, not the program's.
        meanwhile.memory_kills = 1
    facts.earlier, facts.meanwhile = earlier, meanwhile if vars(meanwhile) else None
    runner.background.report(facts)


class Programs:
    def __init__(self, runner: Runner, interpreter: Interpreter) -> None:
        self._runner = runner
        self._interpreter = interpreter

    def run(self, payload: bytes) -> None:
        runner, request = self._runner, Request(payload)
        earlier = self._interpreter.since_last_request()
        # The source goes in /work, to find the modules beside it, under a name that no other file has.
        names = (f"/work/main{n or ''}{runner.config.extension}" for n in range(1 << 30))
        path = next(name for name in names if not os.path.lexists(name))
        evaluation = runner.begin(request, self._interpreter.pid)
        facts, program = evaluation.facts, None
        try:
            if not facts.stopped:
                with open(path, "xb") as file:
                    file.write(request.body)
                    if runner.config.program[0] == "{file}":
                        os.fchmod(file.fileno(), 0o755)
                program = self._start(path, request.id)
        except OSError as error:
            facts.refused = str(error.strerror)
        if program:
            evaluation.run_to_end(program)
        self._after(program, facts)
        runner.conclude(facts, None if facts.refused else program, own_files=1)
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.unlink(path)
        except OSError:
            pass
        if facts.files:
            facts.files = [name for name in facts.files if f"/work/{name}" != path]
        note_session(runner, self._interpreter, facts, earlier)
        self._answer(facts)

    def _start(self, path: str, request_id: int) -> Child:
        runner = self._runner
        command = [word.replace("{file}", path) for word in runner.config.program]
        program = Child(
            runner.launcher.fork(path) if runner.loaded == "program" else runner.launcher.spawn(command)
        )
        runner.loop.adopt(program)
        return program

    def _after(self, program: Child | None, facts: Facts) -> None:
        """A subclass cleans up here, whether or not the program started."""

    def _answer(self, facts: Facts) -> None:
        self._runner.answer(facts)
