"""A session: an interpreter whose state lasts, in a sandbox that is replaced if it is lost."""

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from toolkit import backends, runtimes, settings
from toolkit.backends import Choice
from toolkit.backends.base import BARE, Backend, Progress, Workspace, to_stderr
from toolkit.errors import InputError, ToolkitError
from toolkit.limits import Limits, parse_limit
from toolkit.protocol import frames
from toolkit.protocol.exchange import OnOutput
from toolkit.protocol.frames import ProtocolError
from toolkit.protocol.verdict import Terms, judge, judge_plain
from toolkit.result import Result
from toolkit.runtimes import Runtime
from toolkit.sandbox.connection import Order, Sandbox, Start, deliver
from toolkit.units import format_size

if TYPE_CHECKING:
    from toolkit.files.transfer import Destination, File, Source, Transfer
    from toolkit.sandbox.workspace import Mounts

T = TypeVar("T")
ABANDONED = "the interpreter was lost while an abandoned evaluation was being stopped"


def workspace_for(
    runtime: Runtime,
    mounts: "Mounts" = (),
    packages: Iterable[str] = (),
    env: Mapping[str, str] | None = None,
    image: str | None = None,
) -> Workspace:
    """Check these arguments of a session. The code that does so is loaded only if there are any."""
    if not (
        mounts or packages or env or image is not None or (runtime.packages and settings.get("packages"))
    ):
        return BARE
    from toolkit.sandbox import workspace

    return workspace.read(runtime, mounts, packages, env, image)


def _as_bytes(value: object, name: str, limit: int) -> bytes:
    if isinstance(value, str):
        try:
            value = value.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"The {name} is not valid Unicode at character {error.start + 1}.") from None
    elif isinstance(value, (bytearray, memoryview)):
        value = bytes(value)
    if not isinstance(value, bytes):
        raise InputError(f"The {name} must be text or bytes, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(f"The {name} is larger than {format_size(limit)}, the most that is accepted.")
    return value


class Session:
    """A live interpreter in its own sandbox. Calls from several threads take turns.

    `backend` is `"docker"`, `"bubblewrap"` or `"auto"`. `on_progress` is given a line of text at each step of
    a first build, which otherwise goes to stderr.

    With `rollback`, an evaluation that runs out of memory, crashes, exits or has to be killed is undone, and
    the session goes on as it was before.

    `mounts` are host paths to show, each `HOST[:PATH][:rw]`. `packages` are installed once, into a cached
    layer. `env` holds variables for the code. `image` is a Docker image built on the runtime's own.
    """

    def __init__(
        self,
        lang: str | Runtime,
        *,
        limits: Limits | None = None,
        backend: str | Choice | None = None,
        rollback: bool = False,
        mounts: "Mounts" = (),
        packages: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        image: str | None = None,
        on_progress: Progress | None = None,
    ) -> None:
        self._runtime = lang if isinstance(lang, Runtime) else runtimes.find(lang)
        self._limits = self._runtime.limits_for(limits)
        self._backend_name = backends.read_choice(backend)
        self._workspace = workspace_for(self._runtime, mounts, packages, env, image)
        self._rollback = bool(rollback)
        self._backend: Backend | None = None
        self._progress = on_progress or to_stderr
        self._turn = threading.Lock()
        self._owner: int | None = None
        self._sandbox: Sandbox | None = None
        self._finalizer: weakref.finalize[[], Session] | None = None
        self._running: Order | None = None
        self._lost: str | None = None
        self._closed = False
        self._on_created()

    def _on_created(self) -> None:
        self._start()

    @property
    def lang(self) -> str:
        return self._runtime.name

    @property
    def limits(self) -> Limits:
        """The limits in force, with settings and defaults filled in."""
        return self._limits

    def eval(
        self,
        code: str,
        *,
        timeout: float | str | None = None,
        stdin: str | bytes | None = None,
        program: bool = False,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Evaluate `code` as at a REPL, or with `program=True` as a whole program in its own process.

        `on_output(stream, text)` is given `"stdout"` or `"stderr"` and each piece of text as it is written.
        """
        return self._run(self._eval_order(code, timeout, stdin, program, on_output))[0]

    def put(self, source: "Source", path: str | None = None) -> "list[File]":
        """Copy a host file or folder, bytes or an open binary file to `path` in `/work`; list what was made.

        `path` defaults to the source's own name. One that ends in `/` is a folder to put the source in.
        """
        return self._transfer(lambda transfer: transfer.put(source, path))

    def get(self, path: str, destination: "Destination" = "./") -> "list[File]":
        """Copy a file or folder in `/work` to a host path or an open binary file; list what was copied.

        It goes inside a `destination` that is a folder or ends in `/`. Only files and folders are copied.
        """
        return self._transfer(lambda transfer: transfer.get(path, destination))

    def read(self, path: str, *, max_bytes: int | str = "16M") -> bytes:
        """The content of a file in `/work`. One that is larger than `max_bytes` is refused."""
        return self._transfer(lambda transfer: transfer.read(path, max_bytes))

    def files(self, path: str = ".", *, recursive: bool = True) -> "list[File]":
        """What is in a folder of `/work`, sorted by path."""
        return self._transfer(lambda transfer: transfer.files(path, recursive))

    def interrupt(self) -> None:
        """Stop the evaluation that is running, if any. Safe from any thread and from a signal handler."""
        if order := self._running:
            order.interrupt = True

    def _interrupt_code(self) -> bool:
        """Interrupt, and say whether that can work: it does not stop a build or a start."""
        self.interrupt()
        return self._sandbox is not None

    def reset(self) -> None:
        """Forget all definitions, files and processes. The next evaluation gets a fresh sandbox."""
        self._refuse_reentry()
        with self._turn:
            self._discard()
            self._lost = None

    def close(self) -> None:
        """End the sandbox, interrupting what runs in it. Closing twice is harmless."""
        self._refuse_reentry()
        self._closed = True
        self.interrupt()
        with self._turn:
            self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, op: str, args: dict[str, Any] | None = None, **options: Any) -> tuple[Result, Any]:
        """Any operation of the worker's. Returns the result and the reply's `data`; options as `_order`."""
        return self._run(self._order({**(args or {}), "op": op}, **options))

    def _order(
        self,
        request: dict[str, Any] | bytes,
        *,
        timeout: float | str | None = None,
        max_output: int | None = None,
        stdin: str | bytes | None = None,
        on_output: OnOutput | None = None,
    ) -> Order:
        """Check the arguments of a worker request, or of a program's source."""
        if on_output is not None and not callable(on_output):
            raise InputError(f"on_output must be a function of a stream and a text, not {on_output!r:.60}.")
        limits = self._limits
        max_stdin = min(frames.MAX_STDIN, limits.memory // 4)
        return Order(
            limits.timeout if timeout is None else parse_limit("timeout", timeout),
            max_output or limits.max_output,
            request if isinstance(request, dict) else None,
            request if isinstance(request, bytes) else None,
            b"" if stdin is None else _as_bytes(stdin, "stdin", max_stdin),
            on_output,
            cpu_time=limits.cpu_time,
        )

    def _eval_order(
        self,
        code: str,
        timeout: float | str | None,
        stdin: str | bytes | None,
        program: bool,
        on_output: OnOutput | None,
    ) -> Order:
        if not isinstance(code, str):
            raise InputError(f"The code must be text, not {type(code).__name__}.")
        code = code.removeprefix("\ufeff")
        source = _as_bytes(code, "code", frames.MAX_CODE)
        if program and not self._runtime.program:
            raise InputError(f"{self.lang} has no whole programs. Evaluate the code without `program`.")
        request = source if program else {"op": "eval", "code": code}
        return self._order(request, timeout=timeout, stdin=stdin, on_output=on_output)

    def _run(self, order: Order) -> tuple[Result, Any]:
        self._refuse_reentry()
        with self._turn:
            self._owner, self._running = threading.get_ident(), order
            try:
                answer = self._run_in_turn(order)
            finally:
                self._owner = self._running = None
            if order.raised:
                if answer[0].state == "lost":  # The caller never sees this result, so the next must say it.
                    self._lost = ABANDONED
                raise order.raised[0]
        return answer

    def _transfer(self, work: "Callable[[Transfer], T]") -> T:
        from toolkit.files.transfer import Transfer

        self._refuse_reentry()
        with self._turn:
            return work(Transfer(lambda: self._live_sandbox(None), self._limits))

    def _live_sandbox(self, start: Start) -> Sandbox:
        if self._closed:
            raise ToolkitError("This session is closed. Start a new one.")
        if self._sandbox and self._sandbox.closed:
            self._lost = self._lost or "the sandbox was destroyed when a call failed or was abandoned"
            self._discard()
        elif self._sandbox and (cause := self._sandbox.has_ended()):
            self._lost = cause
            self._discard()
        return self._sandbox or self._start(start)

    def _run_in_turn(self, order: Order) -> tuple[Result, Any]:
        sandbox = self._live_sandbox("worker" if order.source is None else None)
        assert self._backend
        exchange = sandbox.run(order)
        is_plain = exchange.is_plain and not self._lost
        if is_plain and (plain := judge_plain(exchange, self._runtime.name, self._backend.name)):
            return plain, None
        if self._closed and exchange.facts and exchange.facts.get("stopped") == "interrupted":
            exchange.facts.setdefault("sandbox_ended", "the sandbox was closed")
        terms = Terms(
            self._runtime.name,
            self._backend.name,
            self._limits,
            order.timeout,
            order.source is not None,
            self._lost,
            self._rollback and not self._runtime.standby,
            order.cpu_time,
        )
        self._lost = None
        for output in exchange.close():
            deliver(order, *output)
        try:
            answer = judge(exchange, terms)
        except ProtocolError as error:
            exchange.reply.clear()
            exchange.facts = sandbox.disown(error)
            answer = judge(exchange, terms)
        if answer[0].stdout and "stdout" not in exchange.streams:  # It came in the reply.
            deliver(order, "stdout", answer[0].stdout)
        if sandbox.closed:
            self._discard()
        elif exchange.facts and "images" in exchange.facts:
            from toolkit.files.artifacts import attach

            return attach(answer[0], exchange.facts["images"], sandbox, self._limits), answer[1]
        return answer

    def _refuse_reentry(self) -> None:
        if self._owner == threading.get_ident():
            raise ToolkitError("A session cannot be used from its own callback, except to interrupt it.")

    def _ensure_started(self) -> None:
        with self._turn:
            if not (self._sandbox or self._closed):
                self._start()

    def _start(self, start: Start = "worker") -> Sandbox:
        self._backend = self._backend or backends.choose(self._backend_name, self._runtime, self._workspace)
        self._backend.build(self._runtime, self._progress, self._workspace)
        self._sandbox = Sandbox(
            self._backend,
            self._runtime,
            self._limits,
            self._workspace,
            start=start,
            rollback=self._rollback,
            progress=self._progress,
        )
        self._finalizer = weakref.finalize(self, self._sandbox.close)
        return self._sandbox

    def _discard(self) -> None:
        self._sandbox = None
        if self._finalizer:
            self._finalizer()


class LazySession(Session):
    """A session that starts with its first evaluation: after that is checked, and no sooner."""

    def _on_created(self) -> None:
        pass

    def start(self) -> None:
        self._ensure_started()


def evaluate(
    lang: str,
    code: str,
    *,
    limits: Limits | None = None,
    backend: str | Choice | None = None,
    mounts: "Mounts" = (),
    packages: Iterable[str] = (),
    env: Mapping[str, str] | None = None,
    image: str | None = None,
    timeout: float | str | None = None,
    stdin: str | bytes | None = None,
    program: bool = False,
    on_output: OnOutput | None = None,
    on_progress: Progress | None = None,
) -> Result:
    """Evaluate `code` in a fresh sandbox. The arguments are those of `Session` and `Session.eval`."""
    with LazySession(
        lang,
        limits=limits,
        backend=backend,
        mounts=mounts,
        packages=packages,
        env=env,
        image=image,
        on_progress=on_progress,
    ) as session:
        return session.eval(code, timeout=timeout, stdin=stdin, program=program, on_output=on_output)
