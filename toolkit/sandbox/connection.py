"""One live sandbox, from the host's side.

The invariant: a call either reads its evaluation to the end, or destroys the sandbox. So the pipe is never
left in the middle of an answer, and the host's own deadline holds whatever the supervisor does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Literal

from toolkit.backends.base import BARE, Backend, Pipe, Progress, Workspace, to_stderr
from toolkit.errors import InputError, ToolkitError
from toolkit.limits import Limits
from toolkit.protocol import frames, verdict
from toolkit.protocol.exchange import Exchange, OnOutput
from toolkit.protocol.frames import ProtocolError
from toolkit.runtimes import Runtime
from toolkit.units import format_size

# Interrupts are flags that the waiting thread looks at, which makes them safe from any thread or signal
# handler. This is how often it looks.
_POLL = 0.02
# How long after a deadline the supervisor may take to answer, its own grace period included.
_PATIENCE = 5.0
_JUST_NOW = 0.0002
_REPORT = 5.0
Start = Literal["worker", "template"] | None
"""What a sandbox starts at once. A worker can also start later, when code first needs it."""
_warned: set[str] = set()


@dataclass(slots=True)
class Order:
    """One evaluation to run. Exactly one of `request`, `source`, `transfer` and `wipe` is given."""

    timeout: float
    max_output: int
    request: dict[str, Any] | None = None
    source: bytes | None = None
    stdin: bytes = b""
    on_output: OnOutput | None = None
    interrupt: bool = False
    """Set this, from anywhere, to stop the evaluation."""
    raised: list[BaseException] = field(default_factory=list)
    """What the callback or a Ctrl-C raised meanwhile. The caller raises it once the sandbox is in order."""
    transfer: bytes | None = None
    """A step of a file transfer, which the supervisor answers itself."""
    wipe: bool = False
    """Clear what the last job left. The facts say whether the sandbox is `clean`."""
    cpu_time: float | None = None
    tap: Callable[[bytes], object] | None = None
    """Is given every byte of stdout, uncut and undecoded."""


class _Silence(Exception):
    """The supervisor did not answer in time."""


class Sandbox:
    def __init__(
        self,
        backend: Backend,
        runtime: Runtime,
        limits: Limits,
        workspace: Workspace = BARE,
        *,
        start: Start = "worker",
        rollback: bool = False,
        progress: Progress = to_stderr,
    ):
        self._workspace = workspace
        self._runtime = runtime
        self._limits = limits
        self._decoder = frames.Decoder()
        self._count = 0
        self._heard_at = 0.0
        self.closed = False
        self.is_clean: bool | None = None
        """Whether the wipe after the last order worked. None if there was none."""
        self._pipe: Pipe = backend.start(runtime, limits, workspace)
        try:
            self.mechanisms = self._greet(start, rollback, progress)
        except BaseException:
            self.kill()
            raise
        _warn_of_weak_limits(self.mechanisms)

    def _greet(self, start: Start, rollback: bool, progress: Progress) -> dict[str, Any]:
        runtime, limits = self._runtime, self._limits
        head, tail = frames.head_and_tail(limits.max_output)
        config = {
            **runtime.launch(limits),
            "start": start,
            "rollback": rollback and runtime.standby,
            "start_timeout": runtime.start_timeout,
            "stop_timeout": runtime.stop_timeout,
            "interrupt_signal": runtime.interrupt_signal,
            "out_of_memory": runtime.out_of_memory,
            "crash": runtime.crash,
            "extension": "".join(runtime.extensions[:1]),
            "memory": limits.memory,
            "cpus": limits.cpus,
            "pids": limits.pids,
            "stack": limits.stack,
            "head": head,
            "tail": tail,
        }
        if self._workspace != BARE:
            from toolkit.sandbox.workspace import configure

            configure(config, runtime, self._workspace)
        began = report = monotonic()
        deadline = began + runtime.start_timeout + 2 * _PATIENCE
        try:
            self._pipe.send(frames.frame(b"H", frames.dumps(config)), runtime.start_timeout)
            while (now := monotonic()) < deadline:
                if runtime.slow_start and now >= report:
                    progress(f"waiting for {runtime.name} to start ({now - began:.0f} s)")
                    report = now + _REPORT
                for kind, payload in self._decoder.feed(self._pipe.receive(1)):
                    if kind != b"r":
                        raise self._start_failure(frames.loads(payload))
                    return frames.loads(payload)
            cause = "it did not answer in time"
        except ProtocolError as error:
            cause = f"it sent {error}"
        except (EOFError, TimeoutError):
            if (ending := self._pipe.ending()).out_of_memory:
                raise self._start_failure({"memory_kills": 1}) from None
            cause = ending.message or "it ended at once"
        raise ToolkitError(f"The {runtime.name} sandbox did not start: {cause}")

    def _start_failure(self, facts: dict[str, Any]) -> ToolkitError:
        name, limits = self._runtime.name, self._limits
        if verdict.ran_out_of_memory(facts):
            size = format_size(limits.memory)
            return InputError(f"A memory limit of {size} is too small for {name} to start. Raise it.")
        if facts.get("refused_forks"):
            return InputError(f"A pids limit of {limits.pids} is too small for {name} to start. Raise it.")
        if "stopped" in facts:
            return ToolkitError(f"The {name} interpreter did not start in {self._runtime.start_timeout:g} s.")
        said = str(facts.get("stderr") or "it ended without a word").strip()
        return ToolkitError(f"The {name} interpreter did not start: {said}")

    def has_ended(self) -> str | None:
        """Why the idle sandbox is gone, if it is. Asked before sending, so that the code can still be run."""
        if monotonic() - self._heard_at < _JUST_NOW:
            return None
        try:
            if not self._pipe.receive(0):
                return None
            cause = "the sandbox spoke out of turn and was destroyed"
        except EOFError:
            cause = self._vanished()["sandbox_ended"]
        self.kill()
        return cause

    def run(self, order: Order) -> Exchange:
        exchange = Exchange(order.max_output)
        began = monotonic()
        try:
            try:
                self._send(order)
                self._receive(order, exchange)
                self.is_clean = (exchange.facts or {}).get("clean")
                return exchange
            except EOFError:
                exchange.facts = self._vanished()
            except (_Silence, TimeoutError):
                exchange.facts = {
                    "stopped": "interrupted" if order.interrupt else "timeout",
                    "sandbox_ended": "the sandbox stopped answering and was destroyed",
                }
            except ProtocolError as error:
                exchange.facts = self.disown(error)
        except BaseException:
            self.kill()
            raise
        self.kill()
        exchange.reply.clear()
        exchange.facts["wall"] = monotonic() - began
        return exchange

    def disown(self, error: ProtocolError) -> dict[str, Any]:
        self.kill()
        return {"sandbox_ended": f"the sandbox sent {error} and was destroyed"}

    def _vanished(self) -> dict[str, Any]:
        if self._pipe.ending().out_of_memory:
            size = format_size(self._limits.memory)
            return {
                "sandbox_ended": f"the sandbox was killed at the memory limit of {size}",
                "memory_kills": 1,
            }
        return {"sandbox_ended": "the sandbox ended unexpectedly (it was killed, or its engine stopped)"}

    def _send(self, order: Order) -> None:
        self._count += 1
        sent = 1 << 56 if order.tap else order.max_output  # For a tap, the host alone makes the cut.
        header = b"%d %b\n" % (self._count, frames.terms(order.timeout, order.cpu_time, sent))
        if order.request is not None:
            frame = frames.frame(b"E", header + frames.request(order.request, self._count, order.max_output))
        elif order.transfer is not None:
            frame = frames.frame(b"F", order.transfer)
        elif order.wipe:
            frame = frames.frame(b"W", b"")
        else:
            frame = frames.frame(b"P", header + (order.source or b""))
        for piece in frames.stdin_frames(order.stdin) if order.stdin else ():
            self._pipe.send(piece, order.timeout + _PATIENCE)
        self._pipe.send(frame, order.timeout + _PATIENCE)

    def _receive(self, order: Order, exchange: Exchange) -> None:
        patience = _PATIENCE + self._runtime.stop_timeout
        left = order.timeout + patience
        interrupted = restarted = False
        while exchange.facts is None:
            if order.interrupt and not interrupted:
                interrupted = True
                self._pipe.send(frames.frame(b"X", b"%d" % self._count), _PATIENCE)
                left = min(left, patience + restarted * self._runtime.start_timeout)
            if left <= 0:
                raise _Silence
            before = monotonic()
            try:
                self._pipe.wait(_POLL)
            except KeyboardInterrupt as error:  # Safe here: nothing has been taken from the pipe.
                if order.interrupt:
                    raise
                order.raised.append(error)
                order.interrupt = True
                continue
            arrived = self._decoder.feed(self._pipe.receive(0))
            # Time in the callback, or with this process suspended, is not the sandbox's fault.
            self._heard_at = monotonic()
            left -= min(self._heard_at - before, 1.0)
            for kind, payload in arrived:
                if order.tap and kind == b"o":
                    order.tap(payload)
                if kind == b"w" and not restarted:
                    restarted = True
                    left += self._runtime.start_timeout
                elif kind == b"f":
                    raise self._start_failure(frames.loads(payload))
                elif output := exchange.accept(kind, payload):
                    deliver(order, *output)

    def close(self) -> None:
        self._end(self._pipe.close)

    def kill(self) -> None:
        self._end(self._pipe.kill)

    def _end(self, how: Callable[[], None]) -> None:
        if not self.closed:
            self.closed = True
            how()


def deliver(order: Order, stream: str, text: str) -> None:
    if order.on_output:
        try:
            order.on_output(stream, text)
        except BaseException as error:
            order.raised.append(error)
            order.on_output = None
            order.interrupt = True


def _warn_of_weak_limits(mechanisms: dict[str, Any]) -> None:
    watched = " and ".join(name for name in ("memory", "cpus") if mechanisms.get(name) == "supervisor")
    if watched and watched not in _warned:
        _warned.add(watched)
        to_stderr(
            f"no cgroup holds the limit on {watched} here, so the supervisor watches it instead, "
            "and code can briefly overshoot. `toolkit doctor` says more."
        )
