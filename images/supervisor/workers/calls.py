"""The worker's end of tool calls. Any number of threads may wait for answers at once."""

from __future__ import annotations

from _thread import RLock
from posix import getpid, read, write

CALLS, ANSWERS = 7, 8
VALUE, ERROR, STOPPED = b"v", b"e", b"x"
_TURN = 0.002
_FROM_CHILD = b'"Tools cannot be called from a child process. Call them in the process that started it."'


class Caller:
    def __init__(self) -> None:
        self._request = self._pid = self._count = 0
        self._writing, self._reading = RLock(), RLock()
        self._unread: list[bytes] = []
        self._awaited: dict[bytes, bytes | None] = {}

    def begin(self, request_id: int) -> None:
        """Call this before each evaluation."""
        self._request, self._pid = request_id, getpid()

    def call(self, name: bytes, arguments: bytes) -> tuple[bytes, bytes]:
        """Return the kind of the answer, and its JSON: a value, or else a message."""
        if getpid() != self._pid:  # It would take answers that are meant for its parent.
            return ERROR, _FROM_CHILD
        tag = b""
        try:
            with self._writing:
                self._count += 1
                tag = b"%d.%d" % (self._request, self._count)
                self._awaited[tag] = None
                line = memoryview(b"\n%b %b %b\t\n" % (tag, name, arguments))
                while line:
                    line = line[write(CALLS, line) :]
            while (answer := self._awaited[tag]) is None:
                self._take_a_turn(tag)
            return answer[:1], answer[2:]
        finally:
            self._awaited.pop(tag, None)

    def _take_a_turn(self, tag: bytes) -> None:
        """Read answers for every thread, unless another is doing so."""
        try:
            if self._reading.acquire(timeout=_TURN) and self._awaited[tag] is None:
                self._read()
        finally:
            # An interrupt can come just after the lock is taken, so only the lock knows whether it was.
            if self._reading._is_owned():  # type: ignore[attr-defined]
                self._reading.release()

    def _read(self) -> None:
        *ends, rest = read(ANSWERS, 1 << 16).split(b"\n")
        for end in ends:
            line, self._unread = b"".join([*self._unread, end]), []
            tag, _, answer = line.partition(b" ")
            if tag in self._awaited and answer.endswith(b"\t"):  # Without the tab, it was cut short.
                self._awaited[tag] = answer[:-1]
        self._unread.append(rest)
