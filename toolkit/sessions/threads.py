"""Blocking work in a thread of its own, so that it makes neither other work nor the program's exit wait."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


async def in_thread(work: Callable[[], T]) -> T:
    import asyncio  # A process with no event loop, such as a named session's holder, need not load it.

    return await asyncio.wrap_future(in_background(work))
