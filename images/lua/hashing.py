"""Fixes the seed of Lua's string hash, which decides the order of `pairs`.

Lua takes the seed from the time and from addresses, and has no call to set it. So we set it in a new state,
which has no table with a string key yet, and file its few strings again under their new hashes.
"""

from .capi import Byte, Pointer, Unsigned

# Offsets in `lua_State`, `global_State` and `TString`, for Lua 5.4 on a 64-bit machine.
_GLOBAL_STATE = 24
_BUCKETS, _BUCKET_COUNT, _SEED = 48, 60, 96
_LENGTH, _HASH, _NEXT, _TEXT = 11, 12, 16, 24
_POINTER_SIZE = 8
_MASK = 0xFFFFFFFF


def _hash(string: int, seed: int) -> int:
    length = Byte.from_address(string + _LENGTH).value
    value: int = seed ^ length
    for place in reversed(range(length)):
        value ^= ((value << 5) + (value >> 2) + Byte.from_address(string + _TEXT + place).value) & _MASK
    return value


def set_seed(state: int, seed: int) -> None:
    """`state` must come straight from `luaL_newstate`."""
    shared = Pointer.from_address(state + _GLOBAL_STATE).value
    first = Pointer.from_address(shared + _BUCKETS).value
    count = Unsigned.from_address(shared + _BUCKET_COUNT).value
    buckets = [Pointer.from_address(first + _POINTER_SIZE * place) for place in range(count)]
    strings = []
    for bucket in buckets:
        string, bucket.value = bucket.value, None
        while string:
            strings.append(string)
            string = Pointer.from_address(string + _NEXT).value
    stored = Unsigned.from_address(shared + _SEED)
    if not strings or _hash(strings[0], stored.value) != Unsigned.from_address(strings[0] + _HASH).value:
        raise SystemExit("The hash seed of this build of Lua cannot be set. Give --env LUA_HASH_SEED=random.")
    stored.value = seed & _MASK
    for string in strings:
        value = Unsigned.from_address(string + _HASH).value = _hash(string, stored.value)
        bucket = buckets[value % count]
        Pointer.from_address(string + _NEXT).value, bucket.value = bucket.value, string
