"""Where new sessions come from: for each language in use, one sandbox is kept started and never used."""

import asyncio

from toolkit.backends.base import Progress
from toolkit.grading.pool import Pool
from toolkit.runtimes import Runtime
from toolkit.server.config import Config
from toolkit.server.threads import in_thread
from toolkit.sessions.async_session import AsyncSession


class Spares:
    def __init__(self, config: Config) -> None:
        self._config = config
        # A pool for each language, because each has its own image, and none should push out another's spare.
        self._pools: dict[str, Pool] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def take(self, runtime: Runtime, progress: Progress) -> AsyncSession:
        config, lang = self._config, runtime.name
        if lang in self._pools:
            self._timers[lang].cancel()
        else:
            furnishing = vars(config.workspaces[lang])
            self._pools[lang] = Pool(size=1, limits=config.limits, backend=config.backend, **furnishing)
        self._timers[lang] = asyncio.get_running_loop().call_later(config.idle_timeout, self._end, lang)
        session = self._pools[lang].session(lang, rollback=config.rollback, on_progress=progress)
        return AsyncSession._of(session)

    async def close(self) -> None:
        for lang in list(self._pools):
            self._end(lang)
        await asyncio.gather(*self._closing)

    def _end(self, lang: str) -> None:
        self._timers.pop(lang).cancel()
        task = asyncio.create_task(in_thread(self._pools.pop(lang).close))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
