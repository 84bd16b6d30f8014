"""One tool call: its way to the caller's own sessions, under the operator's ceilings."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

from toolkit.errors import InputError, ToolkitError
from toolkit.limits import parse_limit
from toolkit.result import Result
from toolkit.server.config import Config
from toolkit.server.mcp import render
from toolkit.server.mcp.clients import (
    ANONYMOUS,
    DEFAULT_SESSION,
    Client,
    Clients,
    Closeable,
    Identity,
    Key,
    Slot,
)
from toolkit.server.mcp.spares import Spares
from toolkit.server.mcp.tool import Answer
from toolkit.sessions.async_session import AsyncSession

MAX_WAITING = 256

T = TypeVar("T")
C = TypeVar("C", bound=Closeable)


class Call:
    def __init__(
        self,
        config: Config,
        clients: Clients,
        spares: Spares,
        identity: Identity,
        session: str | None,
        progress: Callable[[str], None],
    ) -> None:
        self.config = config
        self.progress = progress
        """Tells the client what long work is doing. May be called from any thread."""
        self.clients = clients
        self.anonymous = identity == ANONYMOUS
        self.notes: list[str] = []
        self.session_name = DEFAULT_SESSION
        if not self.anonymous:
            self.client = clients.identified(identity)
            self.session_name = session or DEFAULT_SESSION
        else:
            self.client = clients.by_handle(session) if session else Client()
        self._spares = spares
        self._using: list[Slot] = []
        self._losses: dict[str, str] = {}

    async def eval(
        self, lang: str, code: str, *, timeout: float | str | None = None, stdin: str | None = None
    ) -> Result:
        """Evaluate in the caller's session. `timeout` is the caller's own argument, and is checked."""
        seconds = self.timeout(timeout, lang)

        def run(session: AsyncSession) -> Awaitable[tuple[Result, Any]]:
            order = session._session._eval_order(code, seconds, stdin, False, None)
            order.max_output = self.max_output
            return session._run(order)

        return (await self._in_session(lang, run))[0]

    async def op(
        self,
        lang: str,
        op: str,
        args: dict[str, Any] | None = None,
        *,
        timeout: float | str | None = None,
        stdin: str | None = None,
    ) -> tuple[Result, Any]:
        """Any operation of the worker's, in the same way. Gives the reply's `data` too."""
        options = {"timeout": self.timeout(timeout, lang), "max_output": self.max_output, "stdin": stdin}
        return await self._in_session(lang, lambda session: session._call(op, args, **options))

    def answer(self, result: Result) -> Answer:
        """A result in the words that `evaluate` uses."""
        return render.answer(result, self.max_output, structured=self.config.structured)

    async def using(self, lang: str, work: Callable[[AsyncSession], Awaitable[T]]) -> T:
        """Do any other work in the caller's session."""
        key = Key(self.session_name, self.config.runtime(lang).name)
        new = key not in self.client.slots
        session = self.session(key.kind)
        try:
            return await work(session)
        except ToolkitError:
            slot = self.client.slots.get(key)
            if new and slot and slot.held is session and len(slot.calls) == 1:
                self.clients.drop(self.client, key)  # It holds nothing, so it must not count toward a cap.
            elif why := session._session._lost:
                self.note(f"[state lost] Earlier definitions and files are gone: {why}.")
            raise

    def session(self, lang: str) -> AsyncSession:
        """The caller's session in this language. Its sandbox starts at first use."""
        runtime = self.config.runtime(lang)
        client, key = self.client, Key(self.session_name, runtime.name)

        def tell_callers(message: str) -> None:
            slot = client.slots.get(key)
            for report in list(slot.calls if slot else ()):
                report(message)

        return self.hold(runtime.name, lambda: self._spares.take(runtime, tell_callers))

    def hold(self, kind: str, factory: Callable[[], C]) -> C:
        """The caller's own object of this kind: made at first use, capped and expired like a session."""
        key = Key(self.session_name, kind)
        slot = self.client.slots.get(key) or self.clients.open(self.client, key, factory)
        if len(slot.calls) >= MAX_WAITING and slot not in self._using:
            raise ToolkitError(
                f"The {kind} session has {MAX_WAITING} calls waiting, the most that it may have. "
                "Wait for their answers, or end it with reset-session."
            )
        if why := self.client.losses.pop(key, None):
            self._losses[kind] = f"The {kind} session had been ended because {why}, so this is a fresh one."
        if slot not in self._using:
            self._using.append(slot)
            slot.calls.append(self.progress)
        return cast(C, slot.held)

    def keys(self, lang: str | None = None) -> list[Key]:
        """What the caller holds, or has lost and not been told of, under this session name."""
        kind = lang and self.config.runtime(lang).name
        held = {**self.client.slots, **self.client.losses}
        return sorted(key for key in held if key.session == self.session_name and kind in (None, key.kind))

    def timeout(self, asked: float | str | None = None, lang: str | None = None) -> float:
        """Seconds: what was asked for, else what `configure-limits` set, else the operator's default."""
        ceiling = self.config.max_timeout
        if asked is None:
            limits = self.config.limits_for(self.config.runtime(lang)) if lang else self.config.limits
            return float(self.client.limits.get("timeout") or min(limits.timeout, ceiling))
        seconds: float = parse_limit("timeout", asked, "Bad argument 'timeout': it")
        if seconds > ceiling:
            raise InputError(f"Bad argument 'timeout': this server allows at most {ceiling:g} s.")
        return seconds

    @property
    def max_output(self) -> int:
        return int(self.client.limits.get("max_output") or self.config.limits.max_output)

    def note(self, text: str) -> None:
        """Add a line to whatever the tool answers, unless that says it already."""
        if text not in self.notes:
            self.notes.append(text)

    def end(self) -> None:
        for slot in self._using:
            slot.calls.remove(self.progress)
            slot.used = time.monotonic()
        for why in self._losses.values():
            self.note(f"[state lost] {why}")
        client = self.client
        if self.anonymous and not client.handle and (client.slots or client.limits):
            self.clients.give_handle(client)
            self.note(
                f'[session] To keep this state, pass "session": "{client.handle}" in later calls. '
                "A call without it starts afresh."
            )

    async def _in_session(
        self, lang: str, run: Callable[[AsyncSession], Awaitable[tuple[Result, Any]]]
    ) -> tuple[Result, Any]:
        result, data = await self.using(lang, run)
        if why := self._losses.pop(result.lang, None):
            result = replace(result, state="lost", reason=f"{why} {result.reason or ''}".rstrip())
        if words := render.state_in_words(result):
            # A tool that shows only its `data` must still tell the caller.
            self.note(result.reason or words)
            self.note(words)
        return result, data
