"""A session for asyncio. Each has its own thread, so calls keep their order and none starves another."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from toolkit.backends import Choice
from toolkit.backends.base import Progress
from toolkit.errors import ToolkitError
from toolkit.limits import Limits
from toolkit.protocol.exchange import OnOutput
from toolkit.result import Result
from toolkit.runtimes import Runtime
from toolkit.sandbox.connection import Order
from toolkit.sessions.session import LazySession, Session

if TYPE_CHECKING:
    from toolkit.files.transfer import Destination, File, Source
    from toolkit.sandbox.workspace import Mounts

T = TypeVar("T")


class AsyncSession:
    """`Session`, awaitable. Cancelling a call interrupts its evaluation, and the state is kept.

    The sandbox starts on `async with`, or else with the first evaluation. `on_output` runs in the event loop
    and may be a coroutine function; `on_progress` runs in the session's thread.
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
        session = LazySession(
            lang,
            limits=limits,
            backend=backend,
            rollback=rollback,
            mounts=mounts,
            packages=packages,
            env=env,
            image=image,
            on_progress=on_progress,
        )
        self._adopt(session)

    @classmethod
    def _of(cls, session: Session) -> Self:
        """Take over a session, such as one from a `Pool`."""
        made = cls.__new__(cls)
        made._adopt(session)
        return made

    def _adopt(self, session: Session) -> None:
        self._session = session
        self._thread = ThreadPoolExecutor(1, "toolkit-session")
        self._closing: Future[None] | None = None

    @property
    def lang(self) -> str:
        return self._session.lang

    @property
    def limits(self) -> Limits:
        return self._session.limits

    async def eval(
        self,
        code: str,
        *,
        timeout: float | str | None = None,
        stdin: str | bytes | None = None,
        program: bool = False,
        on_output: OnOutput | None = None,
    ) -> Result:
        return (await self._run(self._session._eval_order(code, timeout, stdin, program, on_output)))[0]

    async def put(self, source: "Source", path: str | None = None) -> "list[File]":
        return await self._in_turn(lambda: self._session.put(source, path))

    async def get(self, path: str, destination: "Destination" = "./") -> "list[File]":
        return await self._in_turn(lambda: self._session.get(path, destination))

    async def read(self, path: str, *, max_bytes: int | str = "16M") -> bytes:
        return await self._in_turn(lambda: self._session.read(path, max_bytes=max_bytes))

    async def files(self, path: str = ".", *, recursive: bool = True) -> "list[File]":
        return await self._in_turn(lambda: self._session.files(path, recursive=recursive))

    def interrupt(self) -> None:
        self._session.interrupt()

    async def reset(self) -> None:
        await self._in_turn(self._session.reset)

    async def close(self) -> None:
        if self._closing is None:
            self._session._closed = True  # Calls that are still queued must not start.
            self._session.interrupt()
            self._closing = self._thread.submit(self._session.close)
            self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(self._closing))

    async def __aenter__(self) -> Self:
        try:
            await self._in_turn(self._session._ensure_started)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, op: str, args: dict[str, Any] | None = None, **options: Any) -> tuple[Result, Any]:
        return await self._run(self._session._order({**(args or {}), "op": op}, **options))

    async def _run(self, order: Order) -> tuple[Result, Any]:
        if order.on_output:
            order.on_output = _in_event_loop(order.on_output, order)
        try:
            return await self._in_turn(lambda: self._session._run(order))
        except asyncio.CancelledError:
            # Not awaited: the next call queues behind the unwinding, and is told if the state was lost.
            order.on_output = None
            order.raised.append(ToolkitError("The call was cancelled."))
            order.interrupt = True
            raise

    async def _in_turn(self, work: Callable[[], T]) -> T:
        if self._closing:
            raise ToolkitError("This session is closed. Start a new one.")
        return await asyncio.wrap_future(self._thread.submit(work))


def _in_event_loop(callback: OnOutput, order: Order) -> OnOutput:
    loop = asyncio.get_running_loop()

    async def call(stream: str, text: str) -> None:
        if isawaitable(outcome := callback(stream, text)):
            await outcome

    def wait_for_call(stream: str, text: str) -> None:
        done = asyncio.run_coroutine_threadsafe(call(stream, text), loop)
        while not (done.done() or order.raised or loop.is_closed()):
            try:
                done.exception(0.05)
            except TimeoutError:
                continue
        if not done.cancel():
            done.result()

    return wait_for_call
