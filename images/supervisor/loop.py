"""The one place where the supervisor waits.

Whatever it is waiting for, `turn` also moves output, feeds the worker, reaps the dead and watches limits,
so the rest of the supervisor can be written as straight-line code.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import select
from time import monotonic

from .channel import CHUNK, FROM_HOST, TO_HOST, Channel
from .children import Child, Worker
from .messages import ToSupervisor
from .streams import Output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

FOREVER = float("inf")
_MAX_BACKLOG = 1 << 20
# Code that prints line by line would wake us for each line. A short rest lets the pipe gather them.
_REST = 0.001


class Timer:
    """Work that the loop does whenever `due` has passed, whatever it is waiting for."""

    due = FOREVER

    def check(self, now: float) -> None:
        raise NotImplementedError


def _do_nothing(child: Child) -> None:
    pass


class Loop:
    def __init__(self, channel: Channel, outputs: list[Output], timer: Timer) -> None:
        self._channel = channel
        self._outputs = {output.reader: output for output in outputs}
        self.timers = [timer]
        self._signals, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        self._poll, self._output_poll = select.poll(), select.poll()
        for descriptor in (FROM_HOST, self._signals, *self._outputs):
            self._poll.register(descriptor, select.POLLIN)
        for descriptor in self._outputs:
            self._output_poll.register(descriptor, select.POLLIN)
        self._reading_output = True
        self._rest_until = 0.0
        self._children: dict[int, Child] = {}
        self._worker: Worker | None = None
        self._replies = -1
        self.frames: list[tuple[bytes, bytes]] = []
        self._watched: dict[int, Callable[[], None]] = {}
        self.on_answer: Callable[[bytes], None] = lambda payload: None
        self.on_end = _do_nothing
        """This is called with each adopted child, as soon as it has been reaped."""
        self.held_up = 0.0
        """Seconds in all for which output has waited because the host was behind."""
        self.interrupted = 0
        """The id of the last request that the host asked to stop."""

    def adopt(self, child: Child) -> None:
        self._children[child.pid] = child

    def watch(self, descriptor: int, events: int, on_ready: Callable[[], None] | None) -> None:
        """Call `on_ready` whenever the descriptor is ready. None ends that."""
        if on_ready:
            self._watched[descriptor] = on_ready
            self._poll.register(descriptor, events)
        elif self._watched.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def has_adopted(self, pid: int) -> bool:
        return pid in self._children

    def forget(self, child: Child) -> None:
        self._children.pop(child.pid, None)

    def attach(self, worker: Worker | None) -> None:
        """Make this the worker whose pipes are served."""
        if self._replies >= 0:
            self._poll.unregister(self._replies)
        self._worker = worker
        self._replies = worker.replies if worker else -1
        if worker:
            self._poll.register(self._replies, select.POLLIN)

    def turn(self, until: float) -> None:
        """Wait until something happens, but not past `until`, and deal with it."""
        channel, worker, poll = self._channel, self._worker, self._poll
        blocked = []
        if channel.unsent:
            channel.flush()
            if channel.unsent:
                blocked.append(TO_HOST)
        if worker and worker.unsent:
            blocked.append(worker.requests)
        now = monotonic()
        for timer in self.timers:
            if now >= timer.due:
                timer.check(now)
            if timer.due < until:
                until = timer.due
        if resting := now < self._rest_until:
            until = min(until, self._rest_until)
        if (wanted := not resting and len(channel.unsent) < _MAX_BACKLOG) != self._reading_output:
            self._reading_output = wanted
            for descriptor in self._outputs:
                poll.modify(descriptor, select.POLLIN if wanted else 0)
        for descriptor in blocked:
            poll.register(descriptor, select.POLLOUT)
        events = poll.poll(None if until == FOREVER else min(max(until - now, 0), 3600) * 1000)
        if not wanted and not resting:
            self.held_up += monotonic() - now
        for descriptor in blocked:
            poll.unregister(descriptor)
        for descriptor, _ in events:
            if descriptor == FROM_HOST:
                self.accept(channel.receive())
            elif descriptor in self._outputs:
                if self._outputs[descriptor].read(CHUNK) < CHUNK // 16:
                    self._rest_until = monotonic() + _REST
            elif descriptor in self._watched:
                self._watched[descriptor]()
            elif descriptor == self._signals:
                os.read(descriptor, 4096)
                self.reap()
            elif worker and descriptor == worker.requests:
                worker.flush()
            elif worker and descriptor == self._replies and not worker.read():
                poll.unregister(descriptor)
                self._replies = -1

    def accept(self, frames: list[tuple[bytes, bytes]]) -> None:
        for frame in frames:
            if frame[0] == ToSupervisor.INTERRUPT:
                self.interrupted = int(frame[1])
            elif frame[0] == ToSupervisor.ANSWER:
                self.on_answer(frame[1])
            else:
                self.frames.append(frame)

    def pause(self, seconds: float) -> None:
        until = monotonic() + seconds
        while monotonic() < until:
            self.turn(until)

    def await_reply(self, worker: Worker, seconds: float) -> bytes | None:
        """Return the worker's reply, or None if it ends or the time runs out first."""
        until = monotonic() + seconds
        while worker.reply is None and worker.ending is None and monotonic() < until:
            self.turn(until)
        return worker.reply

    def end(self, child: Child) -> None:
        child.kill()
        while not child.has_ended():
            self.turn(FOREVER)

    def drain_output(self) -> None:
        """Take what the pipes hold now, and no more: a background thread may never stop writing."""
        for descriptor, _ in self._output_poll.poll(0):
            self._outputs[descriptor].read(1 << 20)
        self._rest_until = 0.0

    def reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if child := self._children.pop(pid, None):
                child.ending = os.waitstatus_to_exitcode(status)
                child.final_peak = usage.ru_maxrss * 1024
                self.on_end(child)
