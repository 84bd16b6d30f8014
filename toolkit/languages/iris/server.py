"""A session on the user's own server, with no sandbox: it connects, reconnects, and says what was lost."""

import math
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from toolkit import runtimes
from toolkit.errors import ToolkitError
from toolkit.languages.iris import settings
from toolkit.languages.iris.failures import UNUSABLE, BadInput, IrisError, explain
from toolkit.languages.iris.host_worker import HostWorker
from toolkit.limits import Limits, chosen
from toolkit.protocol import frames
from toolkit.protocol.verdict import Terms, judge
from toolkit.result import Result
from toolkit.sandbox.connection import Order, deliver
from toolkit.sessions.async_session import AsyncSession
from toolkit.sessions.session import LazySession

BACKEND = "external"
_APPLIED = {"timeout", "max_output"}
_CONNECT_SECONDS = 10


class ServerSession(LazySession):
    """Of `limits`, only the time and the output apply."""

    def __init__(self, server: settings.Server, limits: Limits | None = None) -> None:
        self.server = server
        self._worker: HostWorker | None = None
        asked = {name: value for name, value in chosen(limits).items() if name in _APPLIED}
        # Settings meant for sandboxes, such as a small TOOLKIT_MEMORY, must not refuse a server.
        unused = {"memory": "16T", "pids": 1 << 22}
        super().__init__("iris", limits=Limits(**asked, **unused))  # type: ignore[arg-type]

    def start(self) -> None:
        self._call("connect")

    def _interrupt_code(self) -> bool:
        self.interrupt()
        return True

    def _start(self, start: object = None) -> NoReturn:
        raise BadInput("Your own IRIS server has no sandbox, so it has no /work to hold files.")

    def _run_in_turn(self, order: Order) -> tuple[Result, Any]:
        if self._closed:
            raise ToolkitError("This session is closed. Start a new one.")
        assert order.request  # IRIS has no programs.
        try:
            connected = self._worker and not self._worker.has_ended()
            if not connected and (interrupted := self._connect(order)):
                return interrupted, None
            result, data = self._ask(order, order.request, order.timeout)
        except KeyboardInterrupt:
            self._discard()
            raise
        if self._worker and self._worker.has_ended():
            self._discard()  # This result says so, and the next need not.
        if result.stdout:
            deliver(order, "stdout", result.stdout)
        return result, data

    def _connect(self, order: Order) -> Result | None:
        """Apart from the call, so that a server which does not answer is not taken for slow code.

        Gives a result only if it was interrupted.
        """
        if self._worker:
            self._lost = "the connection ended"
        self._discard()
        seconds = min(_CONNECT_SECONDS, math.ceil(order.timeout))
        self._worker = HostWorker(self.server, seconds)
        self._finalizer = weakref.finalize(self, self._worker.close)
        lost, self._lost = self._lost, None  # That is for the call's own result to say.
        try:
            result, _ = self._ask(order, {"op": "connect"}, seconds + _CONNECT_SECONDS)
            if result.status == "interrupted":
                return result
            if result.status != "ok":
                cause = result.error.message if result.error else "timed out"
                raise self._unusable("ConnectError", cause)
        except BaseException:
            self._discard()
            raise
        finally:
            self._lost = lost
        return None

    def _ask(self, order: Order, request: dict[str, Any], seconds: float) -> tuple[Result, Any]:
        assert self._worker
        exchange = self._worker.run(order, request, seconds)
        # From the reply itself: the result's copy is cut at max_output, which may be tiny.
        error = frames.loads(exchange.reply).get("error") if exchange.reply else None
        result, data = judge(exchange, Terms(self.lang, BACKEND, self.limits, order.timeout, False))
        if error and error["type"] in UNUSABLE:
            if result.state == "lost":
                self._lost = "the connection ended"
            raise self._unusable(error["type"], error["message"])
        if self._lost:
            reason = f"Before this call {self._lost}, so variables are gone. {result.reason or ''}"
            result, self._lost = replace(result, state="lost", reason=reason.strip()), None
        return result, data

    def _unusable(self, kind: str, message: str) -> IrisError:
        category, advice = explain(kind, message)
        return IrisError(f"Cannot use IRIS at {self.server}. {advice}", category)

    def _discard(self) -> None:
        self._worker = None
        if self._finalizer:
            self._finalizer()


class AsyncServerSession(AsyncSession):
    def __init__(self, server: settings.Server, limits: Limits | None = None) -> None:
        self._adopt(ServerSession(server, limits))


def open_session(
    lang: str, iris_server: bool, env_file: Path | None, *, limits: Limits | None = None, **sandbox: Any
) -> LazySession:
    """The session that the flags ask for. `sandbox` holds the other arguments of a container's."""
    if (iris_server or env_file) and runtimes.find(lang).name != "iris":
        raise BadInput("--iris-server and --iris-env go with --lang iris only.")
    if not (server := settings.chosen(iris_server, env_file)):
        return LazySession(lang, limits=limits, **sandbox)
    if unheld := sorted(chosen(limits).keys() - _APPLIED) + [name for name in sandbox if sandbox[name]]:
        raise BadInput(
            "Your own server has no sandbox, so only --timeout and --max-output apply. "
            f"Leave out: {', '.join(unheld).replace('_', '-')}."
        )
    return ServerSession(server, limits)
