"""Progress notifications for one request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

_PAUSE = 0.1
_HEARTBEAT = 2.0
_LENGTH = 200


class Progress:
    """Sends the latest report, ten times a second at most, and a heartbeat while there is none.

    The heartbeat keeps a client's own timeout from ending long work. A quick call costs only a timer.
    """

    def __init__(self, send: Callable[[float, float | None, str], Awaitable[None]]) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._began = time.monotonic()
        self._latest: str | None = None
        self._news = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        self._over = False
        self._timer = self._loop.call_later(_HEARTBEAT, self._wake, None)

    def report(self, message: str) -> None:
        """May be called from any thread."""
        with suppress(RuntimeError):  # The server has stopped under work that is still going.
            self._loop.call_soon_threadsafe(self._wake, message)

    def end(self) -> None:
        self._over = True
        self._timer.cancel()
        if self._sender:
            self._sender.cancel()

    def _wake(self, message: str | None) -> None:
        if self._over:
            return
        self._timer.cancel()
        self._latest = message or self._latest
        self._news.set()
        self._sender = self._sender or self._loop.create_task(self._keep_sending())

    async def _keep_sending(self) -> None:
        count = 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT):
                    await self._news.wait()
            self._news.clear()
            message = self._latest or f"Running for {time.monotonic() - self._began:.0f} s"
            self._latest = None
            count += 1
            await self._send(count, None, message.strip()[:_LENGTH].encode(errors="replace").decode())
            await asyncio.sleep(_PAUSE)
