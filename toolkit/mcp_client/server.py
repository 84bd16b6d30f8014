"""The server under test, started again when it dies or hangs so that only the affected tests fail."""

import asyncio
from typing import Any

from toolkit.mcp_client.connection import Connection, NoReply
from toolkit.mcp_client.reply import Reply
from toolkit.mcp_client.transport import ServerError, Target

MAX_RESTARTS = 3
PING_TIMEOUT = 2


class Server:
    def __init__(self, target: Target, warnings: list[str]) -> None:
        self._target = target
        self._warnings = warnings
        self._connection: Connection | None = None
        self._changing = asyncio.Lock()
        self._restarts = 0
        self.given_up: ServerError | None = None

    async def connection(self) -> Connection:
        """Raises ServerError."""
        async with self._changing:
            if not self.given_up and (self._connection is None or self._connection.ended):
                await self._start()
            if self.given_up:
                raise ServerError(str(self.given_up), self.given_up.stderr)
            assert self._connection is not None
            return self._connection

    async def _start(self) -> None:
        if old := self._connection:
            await old.close()
            if self._restarts == MAX_RESTARTS:
                message = f"{old.ended}, and it had already been restarted {MAX_RESTARTS} times"
                self.given_up = ServerError(message, old.stderr())
                return
            self._restarts += 1
            self._warnings.append(f"{old.ended}; later tests ran on a new connection, without its state")
        self._connection = Connection(self._target, self._warnings)
        try:
            await self._connection.open()
        except ServerError as error:
            await self._connection.close(politely=False)
            what = "could not connect to the server" if self._target.url else "the server did not start"
            self.given_up = ServerError(f"{what}: {error}", self._connection.stderr())

    async def request(self, method: str, params: dict[str, Any], timeout: float, *, progress: bool) -> Reply:
        connection = await self.connection()
        try:
            return await connection.request(method, params, timeout, progress=progress)
        except NoReply:
            async with self._changing:
                try:
                    # Even a refusal shows that it is alive.
                    await connection.request("ping", {}, PING_TIMEOUT)
                except ServerError:
                    connection.lost("the server hung: it let a request time out, and then a ping")
            raise

    async def close(self, *, politely: bool = True) -> None:
        if self._connection:
            await self._connection.close(politely=politely)
