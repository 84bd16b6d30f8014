"""The operations. Each steps through functions of `repl.lua`, which leave the reply on the stack as JSON.

The user's chunk is called straight from here, so that no frame of ours lies under it. Calls into the C
API are most of what a small evaluation costs, so the usual path makes as few as it can.
"""

from __future__ import annotations

from . import heap
from .capi import ALL_RESULTS, OK, OUT_OF_MEMORY, lua
from .interrupts import Interrupts
from .state import State, flush_streams
from .warnings import Warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Slots of the stack. Between requests, the last is `_COMPILE`.
_HANDLER, _COMPILE, _VALUES = 2, 3, 4
_NO_MEMORY = b'{"status":"memory_limit","error":{"type":"MemoryError","message":"not enough memory"}}'
_UNPRINTABLE = b'{"error":{"type":"RuntimeError","message":"(the error could not be printed)"}}'


class Repl:
    def __init__(self, heap_bytes: int) -> None:
        self._state = State(heap_bytes, b"repl")
        self._main = self._state.main
        for name in (b"trace", b"compile"):
            self._state.push_function(name)
        self.interrupts = Interrupts(self._main)
        self._warnings = Warnings(self._main)
        self._user_hook: tuple[int, int, int] | None = None

    def evaluate(self, request: dict[str, Any]) -> bytes:
        main = self._main
        self.interrupts.running = request["id"]
        if self.interrupts.asked:  # The interrupt overtook its request.
            return self._finish(OK)
        code = request["code"].encode("utf-8", "surrogatepass")
        lua.lua_pushvalue(main, _COMPILE)
        lua.lua_pushlstring(main, code, len(code))
        lua.lua_pushinteger(main, request["max_output"])
        if "host" in request:
            self._push_host(request)
        # It returns `values` and the chunk, so the chunk's results land where they are its arguments.
        status = (
            lua.lua_pcallk(main, 4 if "host" in request else 2, 2, _HANDLER, None, None)
            or self._run()
            or lua.lua_pcallk(main, lua.lua_gettop(main) - _VALUES, 1, _HANDLER, None, None)
        )
        return self._finish(status)

    def definitions(self, request: dict[str, Any]) -> bytes:
        self.interrupts.running = request["id"]
        return self._finish(self._call(b"definitions", 0))

    def _push_host(self, request: dict[str, Any]) -> None:
        from . import host  # A session that shares nothing with the host starts sooner this way.

        host.caller.begin(request["id"])
        self._state.push(request["host"].encode())
        lua.lua_pushcclosure(self._main, host.exchange, 0)

    def _call(self, name: bytes, arguments: int) -> int:
        self._state.push_function(name)
        lua.lua_rotate(self._main, -1 - arguments, 1)
        return int(lua.lua_pcallk(self._main, arguments, 1, _HANDLER, None, None))

    def _run(self) -> int:
        """Call the chunk. The user's own `debug.sethook` holds for it alone."""
        main = self._main
        if self._user_hook:
            lua.lua_sethook(main, *self._user_hook)
            self._user_hook = None
        status = self._state.run_capped(ALL_RESULTS, _HANDLER)
        if (hook := lua.lua_gethook(main)) and not self.interrupts.asked:
            self._user_hook = hook, lua.lua_gethookmask(main), lua.lua_gethookcount(main)
            lua.lua_sethook(main, None, 0, 0)
        return status

    def _finish(self, status: int) -> bytes:
        if status == OUT_OF_MEMORY:
            reply = _NO_MEMORY
        elif status == OK or self._call(b"failure", 1) == OK:
            reply = self._state.text()
        else:
            reply = _UNPRINTABLE
        lua.lua_settop(self._main, _COMPILE)
        if self.interrupts.end():
            reply = b"{}"
        elif status == OUT_OF_MEMORY:
            self._give_back_memory()
        heap.uncap()  # In case a finalizer or a `__tostring` has started a process.
        flush_streams()
        if self._warnings.count:
            reply = self._warnings.add_to(reply)
        return reply if reply.isascii() else reply.decode(errors="replace").encode()

    def _give_back_memory(self) -> None:
        self._call(b"collect", 0)
        lua.lua_settop(self._main, _COMPILE)
        heap.trim()
