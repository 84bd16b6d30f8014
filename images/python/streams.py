"""Gives each evaluation working standard streams, whatever the last one did to them."""

from __future__ import annotations

import sys
from fcntl import F_DUPFD_CLOEXEC, fcntl
from io import BufferedReader, FileIO, TextIOWrapper
from os import dup2, pread, sysconf

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _usable(stream: Any) -> bool:
    try:
        return not stream.closed
    except ValueError:  # Its buffer was detached.
        return False


class Streams:
    def __init__(self) -> None:
        # The copies go high, clear of the numbers that the code will get, but within a low `ulimit -n`.
        lowest = min(200, sysconf("SC_OPEN_MAX") // 2)
        self.spares = [fcntl(descriptor, F_DUPFD_CLOEXEC, lowest) for descriptor in (0, 1, 2)]
        self._outputs: list[Any] = [sys.stdout, sys.stderr]
        self._input: Any = None

    def connect(self) -> None:
        # First let go of replacements: one that wraps our buffer or descriptor closes it as it is collected.
        sys.stdin = None
        sys.stdout, sys.stderr = self._outputs
        spares = self.spares
        dup2(spares[0], 0)
        dup2(spares[1], 1)
        dup2(spares[2], 2)
        if not (_usable(sys.stdout) and _usable(sys.stderr)):
            self._outputs = [
                TextIOWrapper(FileIO(descriptor, "w", False), "utf-8", errors, write_through=True)
                for descriptor, errors in ((1, "surrogateescape"), (2, "backslashreplace"))
            ]
            sys.stdout, sys.stderr = self._outputs
            vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
        stdin = self._input
        if stdin is None or not _usable(stdin):
            stdin = TextIOWrapper(BufferedReader(FileIO(0, "r", False)), "utf-8", "surrogateescape", "\n")
        sys.stdin = vars(sys)["__stdin__"] = stdin
        # One that was given input may keep some, which is not for the next evaluation.
        self._input = None if pread(spares[0], 1, 0) else stdin

    def flush(self) -> None:
        """Push out what the user's own replacements have buffered."""
        for stream in (sys.stdout, sys.stderr):
            try:  # noqa: SIM105 (contextlib is slow to import)
                stream.flush()
            except Exception:
                pass
