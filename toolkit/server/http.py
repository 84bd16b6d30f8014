"""The HTTP transport of MCP and the API, and who may use it.

A request reaches either only with a known Host, a known Origin or none, and, where there are tokens, one of
them.
"""

import asyncio
import base64
import hmac
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolkit.errors import InputError, ToolkitError
from toolkit.server.address import MAKE_TOKEN, Address
from toolkit.server.api import app as api
from toolkit.server.api import errors
from toolkit.server.call import Identity, Sessions
from toolkit.server.config import MAX_MESSAGE, TOO_LARGE, Config
from toolkit.server.folders import account_of
from toolkit.sessions.registry import Registry
from toolkit.text import check_json_size

# The SDK forgets a connection silently, so it must do that long after we have said that its sessions expired.
_CONNECTION_GRACE = 24 * 3600
_TURN_SECONDS = 0.002


def identify(context: ServerRequestContext[Any, Request]) -> Identity:
    assert context.request is not None
    # The SDK checks this header only in the protocol versions that have it. In the others it proves nothing.
    return _identity(context.request, connected=context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS)


def _identity(request: Request, *, connected: bool) -> Identity:
    user = request.scope.get("user")
    return Identity(
        account=user.username if user else None,
        connection=request.headers.get(MCP_SESSION_ID_HEADER) if connected else None,
    )


def _refusal(request: Request, status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    if api.serves(request.scope["path"]):
        return errors.refusal(status, message, headers)
    error = {"code": types.INVALID_REQUEST, "message": message}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)


def _offered(header: str) -> list[bytes]:
    """Return what may be a token. Some clients can send one only as the user or the password of a URL."""
    scheme, _, given = header.encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(given.strip(), validate=True).split(b":", 1)
    return [given.strip()] if scheme.lower() == b"bearer" else []


class _Gate:
    def __init__(
        self,
        config: Config,
        address: Address,
        registry: Registry,
        manager: StreamableHTTPSessionManager,
        app: ASGIApp,
    ) -> None:
        names = {"localhost", "127.0.0.1", "[::1]", address.name, *config.allowed_hosts}
        hosts = [name + port for name in names for port in ("", ":*")]
        origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
        self._rebinding = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
        )
        self._tokens = [token.encode() for token in config.tokens]
        self._registry = registry
        self._manager, self._app = manager, app
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):  # The server is stopping, and uvicorn would print a traceback.
            await self._handle(scope, receive, send)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if response := await self._turn_away(request):
            return await response(scope, receive, send)
        try:
            unread = [{"type": "http.request", "body": await self._read_body(request)}]
        except InputError as error:
            return await _refusal(request, 413, str(error))(scope, receive, send)
        except ClientDisconnect:
            return None

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        if api.serves(scope["path"]):
            return await self._app(scope, receive_again, send)
        await self._take_turn(_identity(request, connected=True))

        async def forget_when_ended(message: Message) -> None:
            if request.method == "DELETE" and message.get("status") == 200:
                self._registry.forget(_identity(request, connected=True))
            await send(message)

        return await self._manager.handle_request(scope, receive_again, forget_when_ended)

    async def _read_body(self, request: Request) -> bytes:
        parts, size = [], 0
        async for part in request.stream():
            parts.append(part)
            if (size := size + len(part)) > MAX_MESSAGE:
                raise InputError(TOO_LARGE)
        check_json_size(body := b"".join(parts))
        return body

    async def _take_turn(self, identity: Identity) -> None:
        """Admit each client's requests one by one, so that a flood waits here and not in front of others."""
        turn = self._turns.setdefault(identity.account or identity.connection, asyncio.Lock())
        await turn.acquire()
        asyncio.get_running_loop().call_later(_TURN_SECONDS, turn.release)

    async def _turn_away(self, request: Request) -> Response | None:
        if refused := await self._rebinding.validate_request(request):
            header = "Host" if refused.status_code == 421 else "Origin"
            return _refusal(
                request, refused.status_code, f"Unknown {header}. The server's --allow-host adds a name."
            )
        path = request.scope["path"].rstrip("/")
        if path == "/healthz":
            return PlainTextResponse("ok\n")
        if path != "/mcp" and not api.serves(request.scope["path"]):
            return _refusal(
                request, 404, "Not found. MCP is served at /mcp, and /openapi.json lists the API."
            )
        if self._tokens:
            request.scope["user"] = self._authenticate(request.headers.get("authorization", ""))
            if request.scope["user"] is None:
                wanted = "This server needs the header 'Authorization: Bearer TOKEN', with one of its tokens."
                return _refusal(request, 401, wanted, {"WWW-Authenticate": "Bearer"})
        if int(request.headers.get("content-length", 0)) > MAX_MESSAGE:
            return _refusal(request, 413, TOO_LARGE)
        return None

    def _authenticate(self, header: str) -> AuthenticatedUser | None:
        matches = [
            token for given in _offered(header) for token in self._tokens if hmac.compare_digest(token, given)
        ]
        if not matches:
            return None
        account = account_of(matches[0].decode())
        # With this as the scope's user, the SDK lets a connection be used only with the token that opened it.
        return AuthenticatedUser(AccessToken(token="", client_id=account, scopes=[]))


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the server, which has sandboxes to end too."""
        yield


class Http:
    """Binds at once, so that a taken port is reported before anything else starts."""

    def __init__(self, config: Config, address: Address) -> None:
        if not address.is_loopback and not config.tokens:
            raise InputError(
                f"Refusing to listen on {address.host} without a bearer token: anyone who reached it could "
                f"run code. Give --token-file or TOOLKIT_TOKENS. Make a token with: {MAKE_TOKEN}"
            )
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._socket = socket.create_server((address.host, address.port), family=family)
        except OSError as error:
            raise ToolkitError(
                f"Cannot listen on {address.host}:{address.port}: {error.strerror}. Try another address."
            ) from None
        # Connections inherit it. Without it, each answer's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._config = config
        self._address = replace(address, port=self._socket.getsockname()[1])

    async def serve(self, server: Server[Any], sessions: Sessions) -> None:
        registry, app = sessions.registry, api.create(sessions)
        manager = StreamableHTTPSessionManager(
            server,
            max_request_body_size=MAX_MESSAGE,
            session_idle_timeout=self._config.idle_timeout + _CONNECTION_GRACE,
        )
        gate = _Gate(self._config, self._address, registry, manager, app)
        web = _Uvicorn(
            uvicorn.Config(
                gate,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                timeout_graceful_shutdown=2,
            )
        )
        listening = asyncio.create_task(web.serve([self._socket]))
        try:
            async with manager.run(), app.router.lifespan_context(app):
                print(f"Serving MCP at {self._address.url}", file=sys.stderr, flush=True)
                await asyncio.shield(listening)
        finally:
            web.should_exit = True
            registry.drop_all()  # Calls that are running get an answer, and so do not hold up the exit.
            await listening
