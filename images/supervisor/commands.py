"""Commands, each in a process of its own, with a folder and variables of its own."""

import _signal  # type: ignore[import-not-found]
import errno
import os

from . import libc, procfs
from .background import Command
from .channel import Request
from .interpreter import Interpreter
from .messages import Facts
from .programs import note_session
from .quickjson import loads
from .runner import Runner

# The kernel takes at most 128K in one argument, so the shell reads a longer script from a descriptor.
_MAX_ARGUMENT = (128 << 10) - 1
_READ_SCRIPT = 'eval "$(</dev/fd/3)" 3<&-'
_MFD_CLOEXEC = 1


class _ProcessGroup(Command):
    def interrupt(self, request_id: int) -> None:
        """Signal the whole group, as Ctrl-C does: a shell does not pass the signal on."""
        procfs.kill(-self.pid, _signal.SIGINT)


def run(runner: Runner, interpreter: Interpreter, payload: bytes) -> None:
    request = Request(payload)
    earlier = interpreter.since_last_request()
    evaluation = runner.begin(request, interpreter.pid)
    facts, command = evaluation.facts, None
    if not facts.stopped and (pid := _start(runner, facts, **loads(request.body.tobytes()))):
        runner.loop.adopt(command := _ProcessGroup(pid))
        evaluation.run_to_end(command)
    runner.conclude(facts, command)
    note_session(runner, interpreter, facts, earlier)
    runner.answer(facts)


def _start(runner: Runner, facts: Facts, command: str | list[str], cwd: str, env: dict[str, str]) -> int:
    """Return the new process's id, or zero after noting why there is none."""
    home = os.getcwd()
    try:
        os.chdir(cwd)  # `posix_spawn` has no way to choose the folder.
    except OSError as error:
        facts.refused = f"its folder {cwd[:200]!r} cannot be entered: {error.strerror}"
        return 0
    words = ["bash", "-c", command] if isinstance(command, str) else command
    scripts: tuple[int, ...] = ()
    try:
        if isinstance(command, str) and len(source := command.encode()) > _MAX_ARGUMENT:
            words[2], scripts = _READ_SCRIPT, (libc.call("memfd_create", b"script", _MFD_CLOEXEC),)
            os.write(scripts[0], source)
        return runner.launcher.spawn(words, scripts, {"PWD": os.getcwd(), **env})
    except OSError as error:
        facts.refused = f"{words[0][:200]!r}: {error.strerror}"
        if error.errno == errno.E2BIG:
            facts.refused += ". Linux takes 128K in one argument, and about 2M in all. Use stdin or a file"
        return 0
    finally:
        os.chdir(home)
        for descriptor in scripts:
            os.close(descriptor)
