"""The warm sandboxes of one language.

A script takes about a millisecond and a sandbox a hundred times that to start, so there is one until scripts
have had to wait for it. A run that loses one to a loop, a hog or leftovers is apt to lose more, so from then
on they come from a `Pool`, which keeps the next one ready. Before that, its spare would double the start-up.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolkit.backends.base import Progress
from toolkit.errors import ToolkitError
from toolkit.grading.pool import Pool
from toolkit.limits import Limits
from toolkit.result import Result
from toolkit.sessions.session import LazySession, Session

MIN_PATIENCE, MAX_PATIENCE = 0.1, 1.0
"""Between these, a script waits as long as the last sandbox took to start before it asks for another."""

_HARNESSES = {
    "javascript": (["harness.cjs"], "await run_script()"),
    "python": (["harness.py"], "run_script()"),
    "lua": (["json.lua", "harness.lua"], "run_script()"),
}


@dataclass
class Lease:
    session: Session
    call: str
    threads: ThreadPoolExecutor
    clean: bool = False
    """Set it, or the sandbox is destroyed when the lease ends."""

    async def run(self, request: bytes, timeout: float) -> Result:
        work = self.threads.submit(self.session.eval, self.call, stdin=request, timeout=timeout)
        return await asyncio.wrap_future(work)


class Sandboxes:
    def __init__(
        self, language: str, limits: Limits, most: int, backend: Any, on_progress: Progress | None
    ) -> None:
        self._language, self._most = language, most
        self._terms: dict[str, Any] = {"limits": limits, "backend": backend, "on_progress": on_progress}
        self._pool: Pool | None = None
        self._files, self._call = _HARNESSES[language]
        # Twice, so that a sandbox can be closed while its thread is busy.
        self._threads = ThreadPoolExecutor(2 * most, "toolkit-script")
        self._live: set[Session] = set()
        self._idle: asyncio.Queue[Session | None] = asyncio.Queue()
        self._front = asyncio.Lock()
        self._starting: asyncio.Task[None] | None = None
        self._grown, self._patience = 0.0, MIN_PATIENCE
        self.error: ToolkitError | None = None
        """Why no sandbox can be had."""

    def _furnish(self, session: Session) -> None:
        for name in self._files:
            result = session.eval((Path(__file__).with_name("harness") / name).read_text("utf-8"))
            if result.status != "ok":
                cause = result.reason or (result.error and result.error.message) or result.status
                raise ToolkitError(f"The {self._language} script harness did not load: {cause}")

    async def _start(self) -> None:
        session, began = None, time.monotonic()
        try:
            session = (
                self._pool.session(self._language)
                if self._pool
                else LazySession(self._language, **self._terms)
            )
            self._live.add(session)
            await asyncio.wrap_future(self._threads.submit(self._furnish, session))
        except ToolkitError as error:
            if session:
                await self._discard(session)
            if self._live:
                self._most = len(self._live)
            else:
                self.error = error
            session = None
        self._starting, self._grown = None, time.monotonic()
        self._patience = min(max(self._grown - began, MIN_PATIENCE), MAX_PATIENCE)
        self._idle.put_nowait(session)

    def grow(self) -> None:
        if not (self._starting or self.error) and len(self._live) < self._most:
            self._starting = asyncio.create_task(self._start())

    async def _take(self) -> Session:
        queued = time.monotonic()
        async with self._front:
            while self.error is None:
                waited = time.monotonic() - max(queued, self._grown)
                if not self._live or (self._idle.empty() and waited >= self._patience):
                    self.grow()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(MIN_PATIENCE):
                        if session := await self._idle.get():
                            return session
            raise ToolkitError(str(self.error))

    @contextlib.asynccontextmanager
    async def lease(self) -> AsyncIterator[Lease]:
        """Raises ToolkitError if no sandbox can be started."""
        lease = Lease(await self._take(), self._call, self._threads)
        try:
            yield lease
        finally:
            if lease.clean:
                self._idle.put_nowait(lease.session)
            else:
                self._pool = self._pool or Pool(size=1, **self._terms)
                await self._discard(lease.session)
                self._idle.put_nowait(None)  # wakes whoever waits, to start another

    async def _discard(self, session: Session) -> None:
        self._live.discard(session)
        await asyncio.shield(asyncio.wrap_future(self._threads.submit(session.close)))

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        spares = [asyncio.wrap_future(self._threads.submit(self._pool.close))] if self._pool else []
        await asyncio.gather(*spares, *map(self._discard, list(self._live)))
        self._threads.shutdown(wait=False)
