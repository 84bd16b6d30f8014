"""Processes that outlive the command or the interpreter that started them.

The kernel makes such a process our child, so only we can learn how it ends. The invariant: one answer names
it when we take it over, and one answer gives its ending.
"""

from __future__ import annotations

import os

from . import procfs
from .census import Census
from .children import Child, Worker
from .loop import Loop
from .messages import ENDING_LINK, STILL_RUNNING, Facts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .standby import Standby

_MAX_NAME = 80
_MAX_ENDINGS = 20  # In one answer. The rest wait for the next.


class Command(Child):
    """A process that may leave others running when it ends."""


class _Orphan(Command):
    def __init__(self, pid: int, of_worker: bool) -> None:
        super().__init__(pid)
        self.of_worker = of_worker
        # A process that has ended has no command line, but still has a name.
        name = procfs.read(f"/proc/{pid}/cmdline") or procfs.read(f"/proc/{pid}/comm")
        self.name = " ".join(name.replace(b"\0", b" ").decode(errors="replace").split())[:_MAX_NAME]

    def publish(self) -> None:
        """Tell the standby that took over how this process stands, so that its code can still wait for it."""
        link = ENDING_LINK % self.pid
        try:
            # A link is made whole in one step, and nothing that the code left at that path is followed.
            os.symlink(STILL_RUNNING if self.ending is None else str(self.ending), f"{link}.new")
            os.replace(f"{link}.new", link)
        except OSError:
            pass


class Background:
    def __init__(self, loop: Loop, census: Census, standby: Standby | None) -> None:
        self._loop = loop
        self._census = census
        self._standby = standby
        self._new: list[_Orphan] = []
        self._ended: list[_Orphan] = []
        loop.on_end = self._on_end

    def _on_end(self, child: Child) -> None:
        """This runs before the child's own children can be reaped, so none of their endings is missed."""
        if isinstance(child, _Orphan):
            self._ended.append(child)
            if child.of_worker:
                child.publish()
        elif isinstance(child, Command):
            self._take_over(self._census.newcomers(), of_worker=False)
        elif isinstance(child, Worker) and self._standby and self._standby.exists:
            self._take_over(self._census.pids(), of_worker=True)

    def _take_over(self, pids: set[int], *, of_worker: bool) -> None:
        for pid in sorted(pids):
            if not self._loop.has_adopted(pid) and procfs.stat(pid)[1:2] == [b"1"]:
                orphan = _Orphan(pid, of_worker)
                self._loop.adopt(orphan)
                self._new.append(orphan)
                if of_worker:
                    orphan.publish()

    def report(self, facts: Facts) -> None:
        """Add to the facts what no answer has said yet."""
        if not (self._new or self._ended):
            return
        new, self._new = self._new, []
        for orphan in new:
            if facts.stopped and self._census.is_newcomer(orphan.pid):
                # Stopping the request has killed it, which is no news.
                self._loop.forget(orphan)
                if orphan in self._ended:
                    self._ended.remove(orphan)
            elif orphan.of_worker:
                facts.orphaned = [*(facts.orphaned or ()), f"{orphan.pid} {orphan.name}"]
            elif orphan.ending is None:
                facts.left_running = [*(facts.left_running or ()), f"{orphan.pid} {orphan.name}"]
        ended, self._ended = self._ended[:_MAX_ENDINGS], self._ended[_MAX_ENDINGS:]
        if ended:
            facts.background_endings = [f"{each.ending} {each.pid} {each.name}" for each in ended]
