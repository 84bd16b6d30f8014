"""System-call filters on top of the backend's: an engine takes only a whole replacement for its own."""

import errno
import os
import struct
from array import array

from . import libc

# For each machine: its AUDIT_ARCH value, and each call that takes a mode, with the mode's position.
_MACHINES = {
    # open, creat, chmod, fchmod, mknod, openat, mknodat, fchmodat, fchmodat2
    "x86_64": (0xC000003E, {2: 2, 85: 1, 90: 1, 91: 1, 133: 1, 257: 3, 259: 2, 268: 2, 452: 2}),
    # mknodat, fchmod, fchmodat, openat, fchmodat2
    "aarch64": (0xC00000B7, {33: 2, 52: 1, 53: 2, 56: 3, 452: 2}),
}
_UNREADABLE = (425, 437)  # io_uring_setup and openat2 keep their modes where a filter cannot look.
_CLONE_AND_UNSHARE = {"x86_64": (56, 272), "aarch64": (220, 97)}
_CLONE3 = 435  # The same goes for its flags. The C library falls back on clone.
_NEW_USER = 0x10000000
_X32 = 0x40000000
_LOAD, _RETURN, _IF_EQUAL, _IF_ANY_BIT = 0x20, 0x06, 0x15, 0x45
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_PR_SET_SECCOMP, _FILTER = 22, 2


def _install(architecture: int, absent: tuple[int, ...], calls: dict[int, int], bits: int) -> bool:
    """Hide the `absent` calls. Refuse each of `calls` if its argument at that position has any of `bits`."""
    # Each instruction is its code, how far to skip if true and if false, and its value.
    allow, forbid, hide = ((_RETURN, 0, 0, v) for v in (_ALLOW, _FAIL | errno.EPERM, _FAIL | errno.ENOSYS))
    ops = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), hide]
    ops += [(_LOAD, 0, 0, _NUMBER), (_IF_ANY_BIT, 0, 1, _X32), hide]
    for number in absent:
        ops += [(_IF_EQUAL, 0, 1, number), hide]
    for number, position in calls.items():
        ops += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, _ARGUMENTS + 8 * position)]
        ops += [(_IF_ANY_BIT, 0, 1, bits), forbid, allow]
    ops.append(allow)
    code = array("B", b"".join(struct.pack("=HBBI", *op) for op in ops))
    header = struct.pack("HP", len(ops), code.buffer_info()[0])
    return not libc.call("prctl", _PR_SET_SECCOMP, _FILTER, header, 0, 0)


def forbid_setuid_files() -> None:
    """On the host, such a file in a writable mount would belong to the mount's owner, who may be root."""
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise SystemExit(f"a writable mount cannot be made safe on {machine}; mount it read-only")
    architecture, calls = _MACHINES[machine]
    if not _install(architecture, _UNREADABLE, calls, 0o6000):
        raise SystemExit("a writable mount cannot be made safe here (no seccomp); mount it read-only")


def forbid_user_namespaces() -> None:
    """Forbid them where seccomp exists: in one, code could mount space that no disk limit holds."""
    if (machine := os.uname().machine) in _MACHINES:
        _install(_MACHINES[machine][0], (_CLONE3,), dict.fromkeys(_CLONE_AND_UNSHARE[machine], 0), _NEW_USER)
