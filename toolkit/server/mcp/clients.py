"""Who is calling, and what each caller holds.

A call can reach only the `Client` that its transport's identity, or an unguessable handle, leads to. Whatever
a client holds counts toward the caps, expires when idle, and ends with the server. State that goes without
the client having asked is reported on its next call. Everything here runs on the event loop, and only `close`
waits.
"""

import asyncio
import logging
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from toolkit.errors import InputError, ToolkitError
from toolkit.server.config import Config

DEFAULT_SESSION = "default"
_CLIENTS_REMEMBERED = 10_000
_LOSSES_REMEMBERED = 64

log = logging.getLogger(__name__)


class Closeable(Protocol):
    async def close(self) -> None: ...


class Identity(NamedTuple):
    """What the transport knows of a caller. With neither part, the caller needs a handle."""

    account: str | None = None
    connection: str | None = None


ANONYMOUS = Identity()


class Key(NamedTuple):
    session: str
    kind: str
    """A runtime's name, or whatever else a tool holds."""


@dataclass(eq=False)
class Slot:
    held: Any
    used: float = field(default_factory=time.monotonic)
    calls: list[Callable[[str], None]] = field(default_factory=list)
    """The progress callback of each call that is using it."""


@dataclass(eq=False)
class Client:
    account: str | None = None
    handle: str | None = None
    returned: bool = True
    """False for a handle that was given out and has not been used since."""
    limits: dict[str, Any] = field(default_factory=dict)
    """What `configure-limits` changed."""
    slots: dict[Key, Slot] = field(default_factory=dict)
    losses: dict[Key, str] = field(default_factory=dict)


class Clients:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._known: OrderedDict[Identity | str, Client] = OrderedDict()
        self._holding: set[Client] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def identified(self, identity: Identity) -> Client:
        return self._recall(identity) or self._remember(identity, Client(identity.account))

    def by_handle(self, handle: str) -> Client:
        client = self._recall(handle)
        if client is None:
            raise InputError(
                "Bad argument 'session': this server gave out no such handle, or has restarted since. Names "
                "cannot be chosen on this connection. Leave it out to start afresh and be given a handle."
            )
        client.returned = True
        return client

    def give_handle(self, client: Client) -> None:
        client.handle, client.returned = secrets.token_hex(16), False
        self._remember(client.handle, client)

    def forget(self, identity: Identity) -> None:
        if client := self._known.pop(identity, None):
            for key in list(client.slots):
                self.drop(client, key)

    def open(self, client: Client, key: Key, factory: Callable[[], Closeable]) -> Slot:
        """Give the client a new slot, if the caps allow one."""
        peers = [c for c in self._holding if c is client or (client.account and c.account == client.account)]
        if sum(len(peer.slots) for peer in peers) >= self._config.max_client_sessions:
            raise ToolkitError(
                f"You have {self._config.max_client_sessions} sessions, the most that one client may have. "
                "Use one that list-sessions shows, or end one with reset-session."
            )
        if sum(1 for _ in self._slots()) >= self._config.max_sessions:
            self._make_room()
        slot = client.slots[key] = Slot(factory())
        self._holding.add(client)
        return slot

    def drop(self, client: Client, key: Key, why: str | None = None) -> asyncio.Task[None]:
        """End a slot. `why` is for a client that did not ask for this."""
        slot = client.slots.pop(key)
        if not client.slots:
            self._holding.discard(client)
        if why:
            client.losses[key] = why
            if len(client.losses) > _LOSSES_REMEMBERED:
                del client.losses[next(iter(client.losses))]
        task = asyncio.create_task(_close(slot.held))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task

    async def expire(self) -> None:
        """End idle sessions, until cancelled."""
        limit = self._config.idle_timeout
        while True:
            await asyncio.sleep(min(limit / 4, 30))
            for client, key, slot in list(self._slots()):
                if not slot.calls and time.monotonic() - slot.used > limit:
                    self.drop(client, key, f"it had been idle for {limit:g} s")

    def drop_all(self) -> None:
        for client, key, _ in list(self._slots()):
            self.drop(client, key)

    async def close(self) -> None:
        self.drop_all()
        await asyncio.gather(*self._closing)

    def _slots(self) -> Iterator[tuple[Client, Key, Slot]]:
        return ((client, key, slot) for client in self._holding for key, slot in client.slots.items())

    def _make_room(self) -> None:
        # A caller that ignores its handles leaves a session at every call, and must not fill the server.
        abandoned = [(c, key, slot) for c, key, slot in self._slots() if not c.returned and not slot.calls]
        if not abandoned:
            raise ToolkitError(
                f"The server has {self._config.max_sessions} sessions, the most that it may have. "
                "End one of yours with reset-session, or try again later."
            )
        client, key, _ = min(abandoned, key=lambda entry: entry[2].used)
        self.drop(client, key, "the server was full, and its handle had never been used")

    def _recall(self, name: Identity | str) -> Client | None:
        if client := self._known.get(name):
            self._known.move_to_end(name)
        return client

    def _remember(self, name: Identity | str, client: Client) -> Client:
        self._known[name] = client
        if len(self._known) > _CLIENTS_REMEMBERED:
            del self._known[next(old for old, known in self._known.items() if not known.slots)]
        return client


async def _close(held: Closeable) -> None:
    try:
        await held.close()
    except Exception:
        log.exception("Could not end a session")
