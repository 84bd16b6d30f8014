"""Notices the image files that code writes in /work.

The kernel queues what changed (inotify), so an evaluation that wrote nothing costs one `poll`. Where the
kernel will not, /work is scanned after each evaluation instead.
"""

import os
import select
import stat
import sys

from . import libc, work

_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_MAX_FOLDERS = 1000  # Watches come out of an allowance that the user's other programs share.
_MAX_NAMED = 100
_MAX_KNOWN = 20_000
_MAX_PATH = 1024
_CLOSE_WRITE, _MOVED_TO, _CREATE = 0x8, 0x80, 0x100
_OVERFLOW, _IGNORED, _ONLY_FOLDER, _DONT_FOLLOW, _IS_FOLDER = 0x4000, 0x8000, 1 << 24, 1 << 25, 1 << 30
_EVENT_HEADER = 16
_MAX_READS = 64  # Code in the background may never stop making events.


class Artifacts:
    def __init__(self) -> None:
        self._descriptor = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        self._pending = select.poll()
        if self._descriptor >= 0:
            self._pending.register(self._descriptor, select.POLLIN)
        self._device = os.stat(work.WORK).st_dev
        self._folders: dict[int, str] = {}
        self._known: dict[int, tuple[int, int]] = {}
        self._found: dict[str, int] = {}
        self._must_scan = True

    def note(self, path: str, found: os.stat_result) -> bool:
        """Remember a file as it is now, and say whether it is an image that is new or changed."""
        if not (stat.S_ISREG(found.st_mode) and path.lower().endswith(_ENDINGS)):
            return False
        before = self._known.pop(found.st_ino, None)
        if len(self._known) >= _MAX_KNOWN:
            del self._known[next(iter(self._known))]
        self._known[found.st_ino] = (found.st_mtime_ns, found.st_size)
        return before != self._known[found.st_ino]

    def take(self) -> list[str]:
        """The paths of the images written since the last call, oldest first."""
        for _ in range(_MAX_READS):
            if not self._pending.poll(0):
                break
            self._read_events(os.read(self._descriptor, 1 << 16))
        if self._must_scan:
            self._must_scan = False
            self._scan("")
        if not self._found:
            return []
        found, self._found = self._found, {}
        return sorted(found, key=found.__getitem__)

    def _read_events(self, events: bytes) -> None:
        start = 0
        while start < len(events):
            watch, mask, _, length = (
                int.from_bytes(events[at : at + 4], sys.byteorder)
                for at in range(start, start + _EVENT_HEADER, 4)
            )
            start += _EVENT_HEADER + length
            name = os.fsdecode(events[start - length : start].rstrip(b"\0"))
            if mask & _OVERFLOW:
                self._must_scan = True
            elif mask & _IGNORED:
                self._folders.pop(watch, None)
            elif watch in self._folders and (mask & _IS_FOLDER or name.lower().endswith(_ENDINGS)):
                self._look_at(f"{self._folders[watch]}/{name}".lstrip("/"), mask)

    def _look_at(self, path: str, mask: int) -> None:
        try:
            found = work.status(path)
        except OSError:  # Gone again, or its folder has moved, which is an event of its own.
            return
        if mask & _CLOSE_WRITE:
            self._known.pop(found.st_ino, None)  # Two writes can fall within one tick of the file clock.
        if not mask & _IS_FOLDER:
            self._consider(path, found)
        elif self._is_ours(path, found):
            self._scan(path)

    def _is_ours(self, path: str, found: os.stat_result) -> bool:
        """Whether to look here: not in a mount, nor where tools keep their own files."""
        name = path.rpartition("/")[2]
        hidden = name.startswith(".") or name in ("node_modules", "site-packages")
        return found.st_dev == self._device and not hidden and len(path) <= _MAX_PATH

    def _scan(self, top: str) -> None:
        # Each folder is watched before it is listed, so nothing falls between the two.
        try:
            if self._watch(top):
                for entry in work.walk(top, lambda at, found: self._is_ours(at, found) and self._watch(at)):
                    self._consider(*entry)
        except OSError:
            pass

    def _watch(self, path: str) -> bool:
        if path and len(self._folders) >= _MAX_FOLDERS and path not in self._folders.values():
            return False
        mask = _CLOSE_WRITE | _MOVED_TO | _CREATE | _ONLY_FOLDER | _DONT_FOLLOW
        watch = libc.call("inotify_add_watch", self._descriptor, os.fsencode(f"{work.WORK}/{path}"), mask)
        if watch >= 0:
            self._folders[watch] = path
        else:
            self._must_scan = True
        return True

    def _consider(self, path: str, found: os.stat_result) -> None:
        if self.note(path, found) and self._is_ours(path, found) and len(self._found) < _MAX_NAMED:
            self._found[path] = found.st_mtime_ns
