"""The disk limit in a work folder that is the host's, where no file system holds it for us.

The kernel caps each file's size. The sum is found by walking the folder, a little at a time, whenever the
disk has lost enough space for the limit to be in reach. While the folder is over it, every process has a
file size limit of 0: writes fail as on a full disk, and deleting still works.
"""

from __future__ import annotations

import os
import resource
import time

from . import procfs, work
from .loop import Timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_INTERVAL = 0.02
_SLICE = 0.005
_QUICK_WALK = 0.001
_LONGEST_WAIT = 0.25
_RECOUNT_INTERVAL = 5.0  # Space that another program frees on the same disk can hide the folder's growth.
_REST_PER_WALK = 10
_LEAST_SIZE = 4096  # Empty files use up a disk too.
_MAX_STDIN = 64 << 20  # A request's input is a file, which the supervisor must be able to write.


def _free_bytes() -> int:
    disk = os.statvfs(work.WORK)
    return disk.f_bfree * disk.f_frsize


class Quota(Timer):
    def __init__(self, limit: int, counts_old_files: bool) -> None:
        self._limit = limit
        self._since = 0 if counts_old_files else time.time_ns()
        self._largest = max(limit, _MAX_STDIN)
        if (hard := resource.getrlimit(resource.RLIMIT_FSIZE)[1]) != resource.RLIM_INFINITY:
            self._largest = min(self._largest, hard)
        resource.setrlimit(resource.RLIMIT_FSIZE, (self._largest, self._largest))
        self._used = 0
        self._lost = 0
        """The space that the disk has lost since the last count, to this folder or to anything else."""
        self._walk_seconds = 0.0
        self._free = _free_bytes()
        self._walk: Iterator[None] | None = self._count() if counts_old_files else None
        self._rest_until = self.due = time.monotonic()
        self._recount_at = self.due + _RECOUNT_INTERVAL
        self.is_full = False

    def check(self, now: float) -> None:
        self.due = now + _INTERVAL
        is_due = self._may_be_full() or (self._lost and now >= self._recount_at)
        if is_due and not self._walk and now >= self._rest_until:
            self._walk = self._count()
        self._advance(now + _SLICE)
        if self.is_full:
            self._limit_files(0)

    def settle(self) -> bool:
        """Bring the count up to date if that is quick, and return whether the folder is over its limit."""
        free = self._free
        if self._may_be_full() or (self._free != free and self._walk_seconds < _QUICK_WALK):
            self._walk = self._count()  # A walk that began earlier may have passed the latest changes.
            self._advance(time.monotonic() + _LONGEST_WAIT)
        return self.is_full

    def _may_be_full(self) -> bool:
        before, self._free = self._free, _free_bytes()
        self._lost += max(0, before - self._free)
        return self._used + self._lost > self._limit

    def _advance(self, until: float) -> None:
        for _ in self._walk or ():
            if time.monotonic() > until:
                self.due = until + _SLICE
                return
        self._walk = None

    def _count(self) -> Iterator[None]:
        began, lost_before, used = time.monotonic(), self._lost, 0
        try:
            for _, found in work.walk("", lambda *_: True):
                if found.st_ctime_ns >= self._since:
                    used += max(found.st_blocks * 512 // max(found.st_nlink, 1), _LEAST_SIZE)
                yield
        except OSError:  # The code is moving its folders about, or has shut us out of all of them.
            used = max(used, self._used + lost_before)
        self._used, self._lost = used, self._lost - lost_before
        if self.is_full != (used > self._limit):
            self.is_full = not self.is_full
            self._limit_files(0 if self.is_full else self._largest)
        now = time.monotonic()
        self._walk_seconds = now - began
        self._rest_until = now + self._walk_seconds * _REST_PER_WALK
        self._recount_at = self._rest_until + _RECOUNT_INTERVAL

    def _limit_files(self, size: int) -> None:
        for pid in procfs.pids():
            try:  # noqa: SIM105 (contextlib is slow to import)
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, self._largest))
            except OSError:  # It has ended, or has lowered its own limit.
                pass
