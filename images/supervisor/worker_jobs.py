"""Many jobs in one sandbox, one at a time, each in a new worker.

The invariant: no worker is a fork of a process that has seen an earlier job, and none has an earlier one's
pipes. So a worker is never forked from the supervisor, through which every job passes.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import sys

from . import procfs
from .children import Worker
from .interpreter import Interpreter
from .messages import Facts
from .runner import Runner, StartFailure
from .wipe import Wiper


class _Template:
    """Our end of `workers/worker_template.py`."""

    def __init__(self, runner: Runner) -> None:
        command, marked = runner.config.worker, {"TOOLKIT_PARENT": "workers"}
        self._socket, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._socket.settimeout(runner.config.start_timeout)
        self.process: Worker = runner.launch(
            command, (theirs.fileno(),), lambda pipes: runner.launcher.spawn(command, pipes, marked)
        )
        theirs.close()
        runner.await_ready(self.process)
        runner.dismiss(self.process)

    def fork(self, pipes: tuple[int, ...]) -> int:
        procfs.kill(self.process.pid, _signal.SIGCONT)  # The watch on `cpus` may have paused it.
        packed = b"".join(pipe.to_bytes(4, sys.byteorder) for pipe in pipes)
        self._socket.sendmsg([b"w"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
        pid = self._socket.recv(16)
        # Until the template says that it is idle, a job could meet the process between it and the worker.
        if not (pid and self._socket.recv(16)):
            raise OSError(0, "its template has ended")
        return int(pid)


class WorkerJobs:
    def __init__(self, runner: Runner, interpreter: Interpreter) -> None:
        self._runner, self._interpreter = runner, interpreter
        template = _Template(runner) if runner.config.loads_ahead else None
        self._fork = template.fork if template else None
        self._wiper = Wiper(runner.loop, runner.launcher.streams, template.process.pid if template else 0)
        interpreter.start(self._fork)

    def wipe(self, _: bytes) -> None:
        """Start the next job's worker, or tell the host that this sandbox cannot have another job."""
        runner = self._runner
        if clean := runner.forget_job(self._wiper.wipe(is_alone=False)):
            self._interpreter.forget_worker()
            runner.renew_for_worker()
            try:
                self._interpreter.start(self._fork)
            except StartFailure:
                clean = False
        runner.answer(Facts(clean=clean))
