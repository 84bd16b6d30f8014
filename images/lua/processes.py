"""The C half of `io.popen`, `os.execute` and `os.exit`. lupa's ISO C build has no pipes or wait statuses."""

from __future__ import annotations

import posix

from . import heap
from .capi import CFunction, Pointer, libc, lua

# What Lua keeps for an open file: its FILE, and the function that closes it.
_Stream = Pointer * 2
_NO_CHILD = 10

has_standby = False


def _push_ending(state: int, status: int) -> int:
    if status == -1:
        how, number = b"No child processes", _NO_CHILD
    elif posix.WIFSIGNALED(status):
        how, number = b"signal", posix.WTERMSIG(status)
    else:
        how, number = b"exit", posix.WEXITSTATUS(status)
    if status:
        lua.lua_pushnil(state)
    else:
        lua.lua_pushboolean(state, 1)
    lua.lua_pushlstring(state, how, len(how))  # Cannot raise: `stdlib.lua` keeps these strings alive.
    lua.lua_pushinteger(state, number)
    return 3


def _execute(state: int) -> int:
    heap.uncap()
    status = libc.system(lua.lua_tolstring(state, 1, None) or b"")
    heap.cap()
    return _push_ending(state, status)


def _detach(state: int) -> int:
    pipe = _Stream.from_address(lua.lua_touserdata(state, 1))[0]
    return _push_ending(state, libc.pclose(pipe))


def _attach(state: int) -> int:
    """`attach(file, command, mode)` turns an open file into a pipe, and returns whether it could."""
    heap.uncap()
    address = lua.luaL_testudata(state, 1, b"FILE*")
    command, mode = (lua.lua_tolstring(state, index, None) for index in (2, 3))
    libc.fflush(None)
    pipe = address and command is not None and mode and libc.popen(command, mode)
    if pipe:
        stream = _Stream.from_address(address)
        libc.fclose(stream[0])
        stream[0], stream[1] = pipe, Pointer.from_buffer(detach)
    heap.cap()
    lua.lua_pushboolean(state, bool(pipe))
    return 1


def _leave(state: int) -> int:
    """`leave(code)` exits if a standby goes on, which still needs the finalizers and each file's offset."""
    if has_standby:
        libc.fflush(None)  # This writes only this evaluation's data: the rest went before the fork.
        posix._exit(int(lua.lua_tolstring(state, 1, None)))
    return 0


attach, detach, execute, leave = map(CFunction, (_attach, _detach, _execute, _leave))
