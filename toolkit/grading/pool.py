"""Ready sandboxes, so that a job or a new session need not wait for one to start.

The invariant: a sandbox that has run anything is never handed out again, except under `process` isolation
for another job, and then only after its supervisor has found it as clean as new.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Self

from toolkit import backends, runtimes
from toolkit.backends import Choice
from toolkit.backends.base import Progress, Workspace, to_stderr
from toolkit.errors import InputError, ToolkitError
from toolkit.limits import Limits, chosen
from toolkit.protocol.exchange import OnOutput
from toolkit.result import Result
from toolkit.runtimes import Runtime
from toolkit.sandbox.connection import Order, Start
from toolkit.sessions.session import LazySession, Session, workspace_for
from toolkit.units import parse_count

if TYPE_CHECKING:
    from toolkit.files.transfer import Source
    from toolkit.sandbox.workspace import Mounts

Isolation = Literal["sandbox", "process"]
MAX_SIZE = 1024


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _kept(values: Any) -> Any:
    return tuple(values) if isinstance(values, Iterator) else values


class _Pooled(LazySession):
    kind: tuple[object, ...]
    """What was fixed when its sandbox started. The other limits go with each order."""
    starts: Start

    def prepare(self) -> None:
        """Start in the background. A build or a fault is left to its user, who can be told of it."""
        with suppress(ToolkitError), self._turn:
            backend = backends.choose(self._backend_name, self._runtime, self._workspace)
            if not (self._sandbox or self._closed) and backend.is_built(self._runtime):
                self._backend = backend
                self._start(self.starts)

    def renew(self) -> None:
        """Make sure that it has a sandbox. If one ended while it waited, nothing was in it to lose."""
        with self._turn:
            self._live_sandbox(self.starts)
            self._lost = None

    def wipe(self) -> bool:
        with self._turn:
            if not self._sandbox or self._sandbox.closed:
                return False
            if self._sandbox.is_clean is None:
                self._sandbox.run(Order(5.0, 1, wipe=True))
            return self._sandbox.is_clean is True and not self._sandbox.closed

    def twin(self) -> "_Pooled":
        """Of one that has never started."""
        made = object.__new__(_Pooled)
        vars(made).update(vars(self), _turn=threading.Lock())
        return made


class Pool:
    """Runs jobs, `size` at a time, and keeps up to `size` sandboxes ready for the languages in use.

    With `isolation="sandbox"` each job has a sandbox of its own. With `"process"` jobs take turns in a
    sandbox that is wiped between them, which is many times faster. Other arguments are as for `Session`.
    """

    def __init__(
        self,
        *,
        size: int | None = None,
        isolation: Isolation = "sandbox",
        limits: Limits | None = None,
        backend: str | Choice | None = None,
        mounts: "Mounts" = (),
        packages: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        image: str | None = None,
        on_progress: Progress | None = None,
    ) -> None:
        self._size = cores() if size is None else parse_count(size, "size")
        if self._size > MAX_SIZE:
            raise InputError(f"size must be at most {MAX_SIZE}, not {self._size}.")
        if isolation not in ("sandbox", "process"):
            raise InputError(f"Unknown isolation {isolation!r:.60}. Choose from: sandbox, process.")
        self._shares = isolation == "process"
        self._limits = chosen(limits)
        self._backend = backends.read_choice(backend)
        # Each language reads these anew, which would use up a generator.
        self._extras = (_kept(mounts), _kept(packages), env, image)
        self._workspaces: dict[Runtime, Workspace] = {}
        self._models: dict[tuple[object, ...], _Pooled] = {}
        self._progress = on_progress or to_stderr
        self._slots = threading.Semaphore(self._size)
        self._closes = threading.Semaphore(self._size)
        self._background = ThreadPoolExecutor(2 * self._size, "toolkit-pool")
        self._lock = threading.Lock()
        self._ready: list[_Pooled] = []
        self._busy: set[_Pooled] = set()
        self._recent: deque[tuple[object, ...]] = deque(maxlen=self._size)
        self._closed = False

    def run(
        self,
        lang: str,
        code: str,
        *,
        stdin: str | bytes | None = None,
        files: "Mapping[str, Source] | None" = None,
        limits: Limits | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Run `code` as a whole program that sees nothing of any other. Any number of threads may call it.

        `files` maps paths in `/work` to what `Session.put` takes. `limits` outrank the pool's.
        """
        return self._run(lang, code, stdin, files, limits, on_output)

    def _run(
        self,
        lang: str,
        code: str,
        stdin: str | bytes | None,
        files: "Mapping[str, Source] | None",
        limits: Limits | None,
        on_output: OnOutput | None = None,
        tap: Callable[[bytes], object] | None = None,
    ) -> Result:
        if not isinstance(files, Mapping | None):
            raise InputError(
                f"files must map paths to sources, such as {{'a.txt': b'a'}}, not {files!r:.60}."
            )
        wanted = self._new(lang, limits, "template" if self._shares else None)
        order = wanted._eval_order(code, None, stdin, True, on_output)
        order.tap = tap
        with self._slots:
            session = self._take(wanted, keep=False)
            reusable = False
            try:
                session.renew()
                for path, source in (files or {}).items():
                    session.put(source, path)
                result = session._run(order)[0]
                reusable = self._shares and session.wipe()
                return result
            finally:
                self._give_back(session, reusable)

    def session(
        self,
        lang: str,
        *,
        limits: Limits | None = None,
        rollback: bool = False,
        on_progress: Progress | None = None,
    ) -> Session:
        """A session that was never used, for you to close. If none is ready, it starts at its first call."""
        session = self._take(self._new(lang, limits, "worker", rollback), keep=True)
        session._progress = on_progress or self._progress
        return session

    def close(self) -> None:
        """Interrupt the running jobs, and end every sandbox but those of the sessions handed out."""
        with self._lock:
            sessions = [*self._ready, *self._busy]
            self._ready, self._busy, self._closed = [], set(), True
            for session in sessions:
                session._closed = True
                session.interrupt()
                with suppress(RuntimeError):  # At exit there are no new threads, and each closes itself.
                    self._background.submit(session.close)
        self._background.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new(
        self, lang: str | Runtime, limits: Limits | None, starts: Start, rollback: bool = False
    ) -> _Pooled:
        """A session that has not started, and so costs nothing."""
        runtime = lang if isinstance(lang, Runtime) else runtimes.find(lang)
        key = (runtime, starts, rollback, *chosen(limits).items())
        # Kept, because reading the settings would be a third of a job's cost here.
        if not (model := self._models.get(key)):
            if len(self._models) > MAX_SIZE:
                self._models.clear()
            model = self._models[key] = self._model(runtime, limits, starts, rollback)
        return model.twin()

    def _model(self, runtime: Runtime, limits: Limits | None, starts: Start, rollback: bool) -> _Pooled:
        if runtime not in self._workspaces:
            self._workspaces[runtime] = workspace_for(runtime, *self._extras)
        asked = Limits(**{**self._limits, **chosen(limits)})
        session = _Pooled(runtime, limits=asked, backend=self._backend, rollback=rollback)
        session._workspace, session._progress = self._workspaces[runtime], self._progress
        session.starts, held = starts, session.limits
        session.kind = (runtime, starts, rollback, held.cpus, held.memory, held.pids, held.disk)
        session.kind += (held.network, held.stack)
        return session

    def _take(self, wanted: _Pooled, *, keep: bool) -> _Pooled:
        with self._lock:
            if self._closed:
                raise ToolkitError("This pool is closed. Start a new one.")
            session = next((each for each in self._ready if each.kind == wanted.kind), wanted)
            if session is not wanted:
                self._ready.remove(session)
                session._limits = wanted.limits
            if not keep:
                self._busy.add(session)
            # Where each job has limits of its own, a spare would only be thrown away.
            recurs = keep or wanted.kind in self._recent
            self._recent.append(wanted.kind)
        if recurs and wanted.starts != "template" and not wanted._runtime.on_request:
            spare = wanted.twin()
            spare._progress = lambda _: None
            self._add(spare, start=True)
        return session

    def _add(self, session: _Pooled, *, start: bool) -> None:
        with self._lock:
            if self._closed:
                surplus = [session]
            else:
                self._ready.append(session)
                surplus, self._ready = self._ready[: -self._size], self._ready[-self._size :]
                if start:
                    self._background.submit(session.prepare)
        for each in surplus:
            self._retire(each)

    def _give_back(self, session: _Pooled, reusable: bool) -> None:
        with self._lock:
            self._busy.discard(session)
        if reusable:
            self._add(session, start=False)
        else:
            self._retire(session)

    def _retire(self, session: _Pooled) -> None:
        """Close it in the background, unless that would let sandboxes pile up."""
        with self._lock:
            if not self._closed and self._closes.acquire(blocking=False):
                self._background.submit(session.close).add_done_callback(lambda _: self._closes.release())
                return
        session.close()
