"""Calls into the C library, through the C half of `ctypes`: the whole package is slow to import."""

from __future__ import annotations

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_native: Any = _ctypes
_PR_SET_DUMPABLE = 4
_libc = _native.dlopen(None)
# This is the type that `ctypes.PyDLL` gives its functions: a call keeps the GIL and returns an int.
_Function = type(_native.CFuncPtr)("_Function", (_native.CFuncPtr,), {"_flags_": _native.FUNCFLAG_PYTHONAPI})
_fork, prctl, c_exit = (_Function(_native.dlsym(_libc, name)) for name in ("fork", "prctl", "exit"))


def set_dumpable(dumpable: bool) -> None:
    """No program can trace a process that is not dumpable, or write to its memory."""
    if prctl(_PR_SET_DUMPABLE, int(dumpable), 0, 0, 0):
        raise SystemExit("the template could not protect itself: prctl failed")


def trim_heap() -> None:
    """Give the heap's free pages back to the system. Only glibc has a call for that."""
    try:
        trim = _Function(_native.dlsym(_libc, "malloc_trim"))
    except OSError:
        return
    trim(0)


def bare_fork() -> int:
    """Fork a process that has one thread. Unlike `os.fork`, this runs no hooks and reseeds no `random`."""
    pid: int = _fork()
    if pid < 0:
        raise OSError("fork failed")
    return pid
