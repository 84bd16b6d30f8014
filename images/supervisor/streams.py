"""The standard streams of the user's code.

They are real descriptors that outlast any worker, so native writes and child processes are captured, and
nothing written to them can be taken for protocol. Memory use is bounded whatever is written.
"""

import os

from . import libc
from .channel import Channel
from .messages import ToHost

_RECENT = 1 << 14
_MFD_CLOEXEC = 1


class Input:
    """Standard input is a file in memory: the given bytes, then end of file, for any kind of reader."""

    def __init__(self) -> None:
        self._writer = libc.call("memfd_create", b"stdin", _MFD_CLOEXEC)  # Conda's `os` lacks it.
        self.reader = os.open(f"/proc/self/fd/{self._writer}", os.O_RDONLY)
        self.size = 0

    def append(self, data: bytes) -> None:
        self.size += os.pwrite(self._writer, data, self.size)

    def clear(self, *, always: bool = False) -> None:
        if self.size or always:  # The code can reopen the file, and write to it.
            os.ftruncate(self._writer, 0)
            os.lseek(self.reader, 0, os.SEEK_SET)
            self.size = 0


class Output:
    """One stream. Its head goes to the host as it is written, and its tail when the evaluation ends.

    What is written between evaluations is held, and opens the next one's output.
    """

    def __init__(self, kind: bytes, channel: Channel, head: int, tail: int) -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._kind = kind
        self._channel = channel
        self._live = False
        self._held = bytearray()
        self._tail = bytearray()
        self._tail_size = tail
        self._room = self._idle_room = min(head, 1 << 20)
        self._skipped = 0
        self.recent = b""
        """The last of what was written: the place where a dying interpreter says why."""

    @property
    def holds_something(self) -> bool:
        return bool(self._held or self._tail)

    def read(self, size: int) -> int:
        try:
            data = os.read(self.reader, size)
        except BlockingIOError:
            return 0
        self.recent = (self.recent + data[-_RECENT:])[-_RECENT:]
        self._take(data)
        return len(data)

    def _take(self, data: bytes | bytearray) -> None:
        if self._room > 0:
            head, data = data[: self._room], data[self._room :]
            self._room -= len(head)
            if self._live:
                self._channel.send(self._kind, head)
            else:
                self._held += head
        self._tail += data
        excess = len(self._tail) - self._tail_size
        if excess > 0:
            del self._tail[:excess]
            self._skipped += excess

    def begin(self, head: int, tail: int) -> None:
        self._live = True
        self._tail_size = tail
        self.recent = b""
        if self._held:
            self._channel.send(self._kind, self._held)
            head -= len(self._held)
            self._held.clear()
        self._room = 0 if self._skipped else head
        if self._tail and not self._skipped:
            waiting, self._tail = self._tail, bytearray()
            self._take(waiting)

    def end(self) -> None:
        if self._skipped:
            self._channel.send(ToHost.SKIPPED, b"%b%d" % (self._kind, self._skipped))
            self._skipped = 0
        if self._tail:
            self._channel.send(self._kind, self._tail)
            self._tail.clear()
        self._live = False
        self._room = self._idle_room
