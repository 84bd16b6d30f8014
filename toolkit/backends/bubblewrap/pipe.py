"""A bubblewrap sandbox's process, and its stdin and stdout.

A small shell stays outside as the sandbox's keeper. It puts bwrap in the cgroup before that starts, and
removes the cgroup afterwards, even when the owner was killed. It leads a session of its own, so the sandbox
has no terminal to reach, and one signal to its group ends everything.
"""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from toolkit.backends import base
from toolkit.backends.base import Ending, Pipe
from toolkit.backends.bubblewrap import cgroups
from toolkit.backends.bubblewrap.cgroups import Cgroup
from toolkit.backends.bubblewrap.command import Command, bwrap_command, explain
from toolkit.errors import ToolkitError
from toolkit.limits import Limits
from toolkit.runtimes import Runtime

KEEPER = "toolkit-sandbox"
# Arguments: the files that join the cgroup, then `--`, then the command.
_SCRIPT = """
(while [ "$1" != -- ]; do echo 0 >"$1" || exit; shift; done; shift; exec "$@")
count=$#
for file do [ "$file" = -- ] && break; set -- "$@" "${file%/*}"; done
shift "$count"
[ $# = 0 ] || exec rmdir "$@"
"""
_CLOSE_TIMEOUT = 2.0


class ProcessPipe(Pipe):
    def __init__(self, label: str, cgroup: Cgroup, command: Command) -> None:
        self._cgroup = cgroup
        self._owner = os.getpid()
        self.until_started = ExitStack()
        """Closed once bwrap is done with the host's paths: when the sandbox first speaks, or has ended."""
        self.until_ended = ExitStack()
        self.layers: Path | None = None
        """The host's side of the folder in which this sandbox is shown new layers of packages."""
        keeper = ["/bin/sh", "-c", _SCRIPT, f"{KEEPER} {label}", *cgroup.entrances]
        self._keeper = subprocess.Popen(
            [*keeper, "--", *cgroup.wrapper, *command.words],
            pass_fds=command.descriptors,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            env=cgroups.environment(),
            start_new_session=True,
        )
        files = (self._keeper.stdin, self._keeper.stdout, self._keeper.stderr)
        self._files = [file for file in files if file]
        self._input, self._output, self._errors = (file.fileno() for file in self._files)
        os.set_blocking(self._input, False)
        os.set_blocking(self._errors, False)
        self._readable = select.poll()
        self._readable.register(self._output, select.POLLIN)
        base.open_pipes.add(self)

    def send(self, data: bytes, timeout: float) -> None:
        rest = memoryview(data)
        deadline = None
        while rest:
            try:
                rest = rest[os.write(self._input, rest) :]
            except BlockingIOError:
                deadline = deadline or time.monotonic() + timeout
                writable = select.poll()
                writable.register(self._input, select.POLLOUT)
                if not writable.poll(1000) and time.monotonic() > deadline:
                    raise TimeoutError from None
            except OSError:
                raise EOFError from None

    def wait(self, timeout: float) -> None:
        self._readable.poll(timeout * 1000)

    def receive(self, timeout: float) -> bytes:
        if self._output < 0:
            raise EOFError
        if not self._readable.poll(timeout * 1000):
            return b""
        if data := os.read(self._output, 1 << 16):
            self.until_started.close()
            return data
        raise EOFError

    def ending(self) -> Ending:
        try:
            return Ending(explain(os.read(self._errors, 4096).decode(errors="replace").strip()))
        except OSError:
            return Ending()

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        self._files[0].close()
        deadline = time.monotonic() + _CLOSE_TIMEOUT
        with suppress(EOFError):  # The keeper holds stdout open until it has cleaned up.
            while time.monotonic() < deadline:
                self.receive(_CLOSE_TIMEOUT)
        self.kill()

    def kill(self) -> None:
        if os.getpid() != self._owner:
            return
        with suppress(ProcessLookupError):  # Not yet waited for, so its pid is not yet anyone else's.
            os.killpg(self._keeper.pid, signal.SIGKILL)
        self._keeper.wait()
        self.close_descriptors()
        self._cgroup.remove()
        self.until_started.close()
        self.until_ended.close()

    def close_descriptors(self) -> None:
        self._input = self._output = self._errors = -1
        for file in self._files:
            file.close()


def launch(
    runtime: Runtime,
    limits: Limits,
    uid: int,
    view: list[str],
    *,
    env: Mapping[str, str] | None = None,
    folder: str = "/work",
    workspace: base.Workspace = base.BARE,
    run: Sequence[str] = base.SUPERVISOR_COMMAND,
) -> ProcessPipe:
    """Start a sandbox under these limits. The other arguments are those of `bwrap_command`."""
    if workspace.work:  # Only the sandbox's user can enter a private host folder, and bwrap is not yet that.
        run, folder = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', folder, *run], "/"
    sandbox_id = os.urandom(6).hex()
    cgroup = cgroups.create(sandbox_id, limits)
    command = Command()
    try:
        command = bwrap_command(
            uid=uid,
            view=view + cgroup.mounts,
            space=base.space(runtime, workspace, limits.disk),
            network=limits.network,
            env=env or {},
            folder=folder,
            run=list(run),
        )
        return ProcessPipe(f"{sandbox_id} {runtime.name} {os.getpid()} {time.time():.0f}", cgroup, command)
    except BaseException as error:
        cgroup.remove()
        if isinstance(error, OSError):
            raise ToolkitError(f"Cannot start a sandbox: {error.strerror}.") from None
        raise
    finally:
        command.close()
