"""An interpreter for asyncio. Each has its own thread, so calls keep their order and none starves another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from inspect import isawaitable
from typing import TYPE_CHECKING, TypeVar

from toolkit.errors import ToolkitError
from toolkit.protocol.exchange import OnOutput
from toolkit.protocol.requests import Request
from toolkit.sessions.interpreter import CLOSED, Interpreter, Outcome

if TYPE_CHECKING:
    from toolkit.files.transfer import Transfer

T = TypeVar("T")


class AsyncInterpreter:
    """A call that is cancelled before it has begun never runs, and one that has begun is interrupted."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self._thread = ThreadPoolExecutor(1, "toolkit-session")

    async def in_turn(self, work: Callable[[], T], on_cancel: Callable[[], object] = lambda: None) -> T:
        """Do blocking work once the earlier calls are over."""
        if self.interpreter.closed:
            raise ToolkitError(CLOSED)
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except asyncio.CancelledError:
            # Nothing waits for the work to unwind. The next call queues behind it, and is told of any loss.
            on_cancel()
            raise

    async def run(self, request: Request) -> Outcome:
        if request.on_output:
            request.on_output = _in_event_loop(request.on_output, request)
        return await self.in_turn(lambda: self.interpreter.run(request), request.abandon)

    async def transfer(self, work: "Callable[[Transfer], T]") -> T:
        cancelled = Request()
        has_begun = False

        def refuse_if_cancelled() -> None:
            nonlocal has_begun
            if cancelled.raised and not has_begun:
                raise cancelled.raised[0]
            has_begun = True

        def copy() -> T:
            with self.interpreter.transfer(refuse_if_cancelled) as transfer:
                return work(transfer)

        return await self.in_turn(copy, cancelled.abandon)

    def stop(self) -> None:
        self.interpreter.stop()

    def close(self) -> None:
        """This blocks, so call it from another thread than the event loop's."""
        self.interpreter.close()
        self._thread.shutdown(wait=False)


def _in_event_loop(callback: OnOutput, request: Request) -> OnOutput:
    loop = asyncio.get_running_loop()

    async def call(stream: str, text: str) -> None:
        if isawaitable(outcome := callback(stream, text)):
            await outcome

    def wait_for_call(stream: str, text: str) -> None:
        done = asyncio.run_coroutine_threadsafe(call(stream, text), loop)
        while not (done.done() or request.raised or loop.is_closed()):
            try:
                done.exception(0.05)
            except TimeoutError:
                continue
        if not done.cancel():
            done.result()

    return wait_for_call
