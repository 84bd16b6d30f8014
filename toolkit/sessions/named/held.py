"""The session in a holder, and what each request does to it."""

import io
import os
import threading
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import asdict
from typing import Any

from toolkit import backends, runtimes, settings
from toolkit.backends.base import Mount, to_stderr
from toolkit.errors import InputError, ToolkitError
from toolkit.limits import Limits
from toolkit.sessions.named.wire import Wire
from toolkit.sessions.session import ABANDONED, LazySession, workspace_for

_OF_ONE_EVALUATION = ("timeout", "cpu_time", "max_output")
_FURNISHING = {"mounts": "--mount", "packages": "--with", "env": "--env", "image": "--image"}


class _Notes(io.StringIO):
    """Passes on what starting a sandbox writes to stderr."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    def write(self, text: str) -> int:
        with suppress(OSError):  # The command has gone, but a build is still worth finishing.
            self._wire.send({"note": text})
        return len(text)


def _furnishing(asked: dict[str, Any]) -> dict[str, Any]:
    found = {key: asked[key] for key in _FURNISHING if key in asked}
    return {**found, "mounts": [Mount(**mount) for mount in asked.get("mounts", ())]}


class Held:
    def __init__(self, name: str, lost: str) -> None:
        self.name = name
        self.session: LazySession | None = None
        self._lost = lost
        self._turn = threading.Lock()

    def answer(self, request: dict[str, Any], wire: Wire, gone: threading.Event) -> Any:
        """`gone` is set when the command interrupts, or hangs up."""
        if request["op"] == "disk" and self.session:  # Out of turn: the command ahead may feed this one.
            self._check(self.session, request["asked"])
            return self.session.limits.disk
        while not self._turn.acquire(timeout=0.05):
            if gone.is_set():
                raise ToolkitError("The command was interrupted while it waited for its turn.")
        try:
            with redirect_stderr(_Notes(wire)):
                session = self.session or self._start(request["asked"])
                self._check(session, request["asked"])
                match request["op"]:
                    case "eval":
                        return self._evaluate(session, request, wire, gone)
                    case "put" | "get" | "files":
                        return [asdict(entry) for entry in self._transfer(session, request, wire)]
                    case "disk":
                        return session.limits.disk
                    case "reset":
                        session.reset()
                return session.lang
        finally:
            self._turn.release()

    def _start(self, asked: dict[str, Any]) -> LazySession:
        if "lang" not in asked:
            raise InputError(f"There is no session {self.name!r}. Give --lang to start one.")
        limits, backend = Limits(**asked.get("limits", {})), asked.get("backend")
        session = LazySession(
            asked["lang"], limits=limits, backend=backend, rollback=True, **_furnishing(asked)
        )
        session.start()
        session._lost = self._lost or None
        self.session = session
        to_stderr(f"started the {session.lang} session {self.name!r}")
        return session

    def _check(self, session: LazySession, asked: dict[str, Any]) -> None:
        """A flag that cannot take effect must not seem to."""
        assert session._backend
        workspace = workspace_for(session._runtime, **_furnishing(asked))
        same = {
            "--lang": runtimes.find(asked.get("lang", session.lang)).name == session.lang,
            "--backend": backends.read_choice(asked.get("backend", "auto")).name
            in ("auto", session._backend.name),
            "--oci-runtime": asked.get("oci_runtime") in (None, settings.get_text("oci_runtime")),
        }
        for name, value in asked.get("limits", {}).items():
            same[f"--{name}"] = name in _OF_ONE_EVALUATION or value == getattr(session.limits, name)
        for name, flag in _FURNISHING.items():
            same[flag] = name not in asked or getattr(workspace, name) == getattr(session._workspace, name)
        if different := [flag for flag, is_same in same.items() if not is_same]:
            raise InputError(
                f"The {session.lang} session {self.name!r} was started with another "
                f"{' and '.join(different)}. Leave that out, use another name, or stop the session."
            )

    def _evaluate(
        self, session: LazySession, request: dict[str, Any], wire: Wire, gone: threading.Event
    ) -> Any:
        def pass_on(stream: str, text: str) -> None:
            with suppress(OSError):  # Its hanging up interrupts the evaluation.
                wire.send({"output": [stream, text]})

        order = session._eval_order(
            request["code"], None, b64decode(request["stdin"]), request["program"], pass_on
        )
        for name, value in request["asked"].get("limits", {}).items():
            if name in _OF_ONE_EVALUATION:
                setattr(order, name, value)

        def interrupt_when_gone() -> None:
            gone.wait()
            order.interrupt = True

        wire.send({"running": True})  # Fails if the command gave up while it waited, and then nothing runs.
        threading.Thread(target=interrupt_when_gone, daemon=True).start()
        result = session._run(order)[0]
        if result.state == "lost":
            try:
                wire.send({"note": ""})
            except OSError:  # The command was killed, so the next one must be told.
                session._lost = ABANDONED
        return result.to_dict()

    def _transfer(self, session: LazySession, request: dict[str, Any], wire: Wire) -> list[Any]:
        if request["op"] == "files":
            return session.files(request["path"])
        with _host_end(request, wire) as host:
            return (
                session.put(host, request["path"])
                if request["op"] == "put"
                else session.get(request["path"], host)
            )


@contextmanager
def _host_end(request: dict[str, Any], wire: Wire) -> Iterator[Any]:
    if "host" in request:
        yield request["host"]
    else:
        with os.fdopen(wire.descriptors.pop(), "rb" if request["op"] == "put" else "wb") as file:
            yield file
