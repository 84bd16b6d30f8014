"""Calls the C library, without the cost of importing `ctypes`."""

from _ctypes import call_function, dlopen, dlsym

_library = dlopen(None)  # type: ignore[arg-type]


def call(name: str, *arguments: int | bytes) -> int:
    """Call a function that returns an `int`. Bytes are passed as a pointer."""
    return int(call_function(dlsym(_library, name), arguments))


def address(data: bytes) -> int:
    """Where these bytes lie, for a structure that points to them. In CPython they end their object."""
    return id(data) + b"".__sizeof__() - 1
