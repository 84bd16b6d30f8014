"""Tells the supervisor's `RLIMIT_DATA` from any other, which the supervisor leaves alone."""

OUT_OF_MEMORY_SIGNAL = 28  # SIGWINCH: a sandbox has no terminal to send it, and by default it is ignored.
_PAGE = 4096
_MARK = 0x5A5  # The kernel ignores the part of a limit that is less than a page.
_UNLIMITED = -1


def supervisors_limit(size: int) -> int:
    return size - size % _PAGE + _MARK


def is_supervisors_limit(limit: int) -> bool:
    return limit == _UNLIMITED or limit % _PAGE == _MARK
