"""The process that holds a named session: `python -m toolkit.sessions.named.holder FD SOCKET NAME IDLE LOST`.

The invariant: its socket's file exists exactly as long as it would answer, unless it is killed.
"""

import os
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolkit.errors import InputError, ToolkitError
from toolkit.sessions.named.held import Held
from toolkit.sessions.named.places import Place
from toolkit.sessions.named.wire import VERSION, Wire

_LOOK = 0.25
# Until a command has started its session, there is nothing to stay for but that command.
_EMPTY = 2.0
_GRACE = 3.0


class Holder:
    def __init__(self, listener: socket.socket, place: Place, held: Held, idle: float) -> None:
        self._listener = listener
        self._place = place
        self._held = held
        self._idle = idle
        self._used = time.time()
        self._busy: set[Wire] = set()
        self._connections: list[threading.Thread] = []
        self._ended = False

    def serve(self) -> None:
        while not self._ended:
            self._connections = [thread for thread in self._connections if thread.is_alive()]
            if select.select([self._listener], [], [], _LOOK)[0]:
                thread = threading.Thread(target=self._talk, args=[self._listener.accept()[0]], daemon=True)
                thread.start()
                self._connections.append(thread)
            elif self._connections:
                continue
            elif not self._place.socket.exists():  # Its folder was cleared, so nobody can reach it again.
                self._ended = True
            elif time.time() - self._used > (self._idle if self._held.session else _EMPTY):
                self.end(f"the session had expired after {self._idle:g} s without use")
        self._listener.close()
        for thread in self._connections:
            thread.join(10)

    def end(self, epitaph: str | None) -> None:
        with self._place.locked():
            if not self._ended:
                self._ended = True
                self._place.socket.unlink(missing_ok=True)
                if epitaph and self._held.session:
                    with suppress(OSError):
                        self._place.epitaph.write_text(epitaph, "utf-8")
        if self._held.session:
            cut_off = threading.Timer(_GRACE, self._hang_up)
            cut_off.start()
            self._held.session.close()
            cut_off.cancel()

    def _hang_up(self) -> None:
        """A command that has stopped reading its output would keep its turn, and the sandbox, for ever."""
        for wire in list(self._busy):
            wire.hang_up()

    def _about(self) -> dict[str, Any]:
        session = self._held.session
        return {
            "name": self._held.name,
            "lang": session and session.lang,
            "backend": session and session._backend and session._backend.name,
            "busy": bool(self._busy),
            "idle_seconds": 0 if self._busy else int(time.time() - self._used),
            "pid": os.getpid(),
        }

    def _talk(self, connection: socket.socket) -> None:
        wire = Wire(connection)
        with connection, suppress(EOFError, OSError):
            if self._ended:
                return
            wire.send({"version": VERSION, "about": self._about()})
            request = wire.receive()
            self._busy.add(wire)
            try:
                wire.send({"answer": self._answer(request, wire)})
            except ToolkitError as error:
                wire.send({"error": str(error), "bad_input": isinstance(error, InputError)})
            except Exception as error:  # Our stderr goes nowhere, so only the command can say it.
                wire.send({"error": f"The session's holder process failed: {error!r}", "bad_input": False})
            finally:
                wire.hang_up()
                self._used = time.time()
                self._busy.discard(wire)
                for descriptor in wire.descriptors:
                    os.close(descriptor)

    def _answer(self, request: dict[str, Any], wire: Wire) -> Any:
        if request["op"] == "stop":
            self._busy.discard(wire)
            return self.end(None)
        gone = threading.Event()

        def listen() -> None:
            with suppress(EOFError, OSError):
                wire.receive()
            gone.set()

        threading.Thread(target=listen, daemon=True).start()
        try:
            return self._held.answer(request, wire, gone)
        finally:
            if self._held.session and not self._ended:  # It has taken over the telling.
                self._place.epitaph.unlink(missing_ok=True)


def main(descriptor: str, path: str, name: str, idle: str, lost: str) -> None:
    if os.fork():  # So that it is nobody's child to wait for.
        os._exit(0)
    holder = Holder(socket.socket(fileno=int(descriptor)), Place(Path(path)), Held(name, lost), float(idle))

    def on_signal(*_: object) -> None:
        threading.Thread(
            target=holder.end, args=["the session's holder process had been told to end"]
        ).start()

    signal.signal(signal.SIGTERM, on_signal)
    holder.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
