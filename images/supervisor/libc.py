"""Calls the C library, without the cost of importing `ctypes`."""

from _ctypes import call_function, dlopen, dlsym


def call(name: str, *arguments: int | bytes) -> int:
    """Call a function that returns an `int`. Bytes are passed as a pointer."""
    return int(call_function(dlsym(dlopen(None), name), arguments))  # type: ignore[arg-type]
