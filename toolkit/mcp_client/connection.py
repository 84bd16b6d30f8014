"""One conversation with one server: the handshake, and each request matched to its reply."""

import asyncio
import contextlib
import itertools
import time
from dataclasses import dataclass
from typing import Any

from toolkit import __version__
from toolkit.errors import InputError
from toolkit.mcp_client.headers import routing_headers
from toolkit.mcp_client.reply import Reply, load_json
from toolkit.mcp_client.stdio import Stdio
from toolkit.mcp_client.transport import Message, ServerError, Target
from toolkit.text import check_json_size

HANDSHAKE_VERSION = "2025-11-25"
STATELESS_VERSION = "2026-07-28"
MAX_PAGES = 1000
MAX_ROUNDS = 100

_CLIENT = {"name": "toolkit-spec", "version": __version__}
_META = "io.modelcontextprotocol/"
_ENVELOPE = {
    f"{_META}protocolVersion": STATELESS_VERSION,
    f"{_META}clientInfo": _CLIENT,
    f"{_META}clientCapabilities": {},
}


class NoReply(ServerError):
    """The time ran out."""


@dataclass
class _Pending:
    done: asyncio.Future[Reply | ServerError]
    sent: float
    progress_updates: int = 0


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class Connection:
    def __init__(self, target: Target, warnings: list[str]) -> None:
        self._target = target
        if target.url:
            from toolkit.mcp_client.http import Http  # the import is slow, and stdio does not need it

            self._transport: Http | Stdio = Http(target)
        else:
            self._transport = Stdio(target, warnings)
        self._ids = itertools.count(1)
        self._pending: dict[object, _Pending] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._input_schemas: dict[str, Any] = {}
        self.version = ""
        self.info: dict[str, Any] = {}
        self.capabilities: dict[str, Any] = {}
        self.ended: str | None = None

    async def open(self) -> None:
        await self._transport.open(self)
        timeout = self._target.startup_timeout
        hello = {"protocolVersion": HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": _CLIENT}
        reply = await self.request("initialize", hello, timeout)
        if (result := reply.result) is not None:
            version = result.get("protocolVersion")
            if not (isinstance(version, str) and version and version.isascii() and version.isprintable()):
                raise self._error("its reply to initialize has no protocolVersion")
            self.version, self.info = version, _mapping(result.get("serverInfo"))
            self._send_in_background({"method": "notifications/initialized"})
            await asyncio.wait(self._background, timeout=timeout)
        else:
            self.version = STATELESS_VERSION
            if (result := (await self.request("server/discover", {}, timeout)).result) is None:
                raise self._error(f"it refused initialize: {reply.error_message}")
            self.info = _mapping(_mapping(result.get("_meta")).get(f"{_META}serverInfo"))
            if self._target.url:
                with contextlib.suppress(ServerError):
                    tools = await self.tools(timeout)
                    self._input_schemas = {tool["name"]: tool.get("inputSchema") for tool in tools}
        self.capabilities = _mapping(result.get("capabilities"))

    def stderr(self) -> str:
        return self._transport.stderr()

    def _error(self, message: str) -> ServerError:
        return ServerError(message, self.stderr())

    async def _send(self, message: Message) -> None:
        headers = {"mcp-protocol-version": self.version} if self.version else {}
        if self.version == STATELESS_VERSION and "method" in message:
            headers |= routing_headers(message["method"], message.get("params", {}), self._input_schemas)
        await self._transport.send({"jsonrpc": "2.0", **message}, headers)

    def _send_in_background(self, message: Message) -> None:
        """Send what has no reply. If the server is gone, the next request finds that out."""

        async def send() -> None:
            with contextlib.suppress(ServerError):
                await self._send(message)

        task = asyncio.create_task(send())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def request(
        self, method: str, params: dict[str, Any], timeout: float, *, progress: bool = False
    ) -> Reply:
        """The final reply. From 2026-07-28 on, a server may first ask for the request again."""
        state: dict[str, Any] = {}
        took, updates = 0.0, 0
        deadline = time.monotonic() + timeout
        for _ in range(MAX_ROUNDS):
            reply = await self._round(method, params | state, timeout, deadline, progress)
            took, updates = round(took + reply.duration_ms, 3), updates + reply.progress_updates
            result = reply.result or {}
            if result.get("resultType") != "input_required":
                return Reply(reply.result, reply.error, took, updates)
            if result.get("inputRequests") or "requestState" not in result:
                raise self._error("the server needs input from the client, which a spec cannot give")
            state = {"requestState": result["requestState"]}
        raise self._error(f"the server asked for the request again {MAX_ROUNDS} times")

    async def _round(
        self, method: str, params: dict[str, Any], timeout: float, deadline: float, progress: bool
    ) -> Reply:
        if self.ended:
            raise self._error(self.ended)
        request_id = next(self._ids)
        meta: dict[str, Any] = {"progressToken": request_id} if progress else {}
        if self.version == STATELESS_VERSION:
            meta |= _ENVELOPE
        pending = _Pending(asyncio.get_running_loop().create_future(), time.perf_counter())
        self._pending[request_id] = pending
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await self._send(
                    {"id": request_id, "method": method, "params": params | ({"_meta": meta} if meta else {})}
                )
                outcome = await pending.done
        except TimeoutError:
            if self.version and not (self.version == STATELESS_VERSION and self._target.url):
                self._send_in_background(
                    {"method": "notifications/cancelled", "params": {"requestId": request_id}}
                )
            raise NoReply(f"no reply to {method} within {timeout:g} s", self.stderr()) from None
        finally:
            self._pending.pop(request_id, None)
        if isinstance(outcome, ServerError):
            raise outcome
        try:
            # Checks parse the first text. Taken for plain text, it would pass any optional field.
            check_json_size("".join(outcome.texts[:1]))
        except InputError as error:
            raise self._error(f"the reply's text cannot be checked. {error}") from None
        return outcome

    async def tools(self, timeout: float) -> list[dict[str, Any]]:
        """The whole tool list."""
        tools: list[dict[str, Any]] = []
        params: dict[str, Any] = {}
        for _ in range(MAX_PAGES):
            reply = await self.request("tools/list", params, timeout)
            if reply.result is None:
                raise self._error(f"tools/list failed: {reply.error_message}")
            page = reply.result.get("tools")
            if not isinstance(page, list) or not all(isinstance(_mapping(t).get("name"), str) for t in page):
                raise self._error("the reply to tools/list is not a list of named tools")
            tools += page
            cursor = reply.result.get("nextCursor")
            # Older servers end a list with an empty cursor. From 2026-07-28 on, that is a cursor too.
            if cursor is None or (cursor == "" and self.version != STATELESS_VERSION):
                return tools
            params = {"cursor": cursor}
        raise self._error(f"the tool list has more than {MAX_PAGES} pages")

    def awaits(self, request_id: object) -> bool:
        return request_id in self._pending

    def receive(self, text: str | bytes) -> None:
        arrived = time.perf_counter()
        message = load_json(text)
        if not isinstance(message, dict) or not message.keys() & {"jsonrpc", "result", "error", "method"}:
            raise ValueError("it is not a JSON-RPC object")
        if "method" in message:
            self._handle_server_message(message)
            return
        request_id = message.get("id")
        pending = self._pending.pop(request_id, None) if isinstance(request_id, int) else None
        if pending is None or pending.done.done():
            return
        result, error = message.get("result"), message.get("error")
        if [type(part) for part in (result, error) if part is not None] != [dict]:
            pending.done.set_result(self._error("a reply must have one object, as either result or error"))
        else:
            duration_ms = round((arrived - pending.sent) * 1000, 3)
            pending.done.set_result(Reply(result, error, duration_ms, pending.progress_updates))

    def _handle_server_message(self, message: Message) -> None:
        if message["method"] == "notifications/progress":
            token = _mapping(message.get("params")).get("progressToken")
            if isinstance(token, int) and token in self._pending:
                self._pending[token].progress_updates += 1
        elif "id" in message and not self.ended:
            refusal = {"error": {"code": -32601, "message": "Method not found"}}
            self._send_in_background(
                {"id": message["id"], **({"result": {}} if message["method"] == "ping" else refusal)}
            )

    def lost(self, why: str) -> None:
        self.ended = self.ended or why
        while self._pending:
            done = self._pending.popitem()[1].done
            if not done.done():
                done.set_result(self._error(self.ended))

    async def close(self, *, politely: bool = True) -> None:
        politely = politely and not self.ended
        self.lost("the connection is closed")
        for task in self._background:
            task.cancel()
        await self._transport.close(politely=politely)
