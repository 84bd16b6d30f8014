"""The C half of tool calls. `host.lua` has the rest."""

from __future__ import annotations

from time import sleep

from ..supervisor.workers.calls import STOPPED, Caller
from . import heap
from .capi import CFunction, lua

_HOOK_POLL, _HOOK_POLLS = 0.001, 200

caller = Caller()


def _exchange(state: int) -> int:
    """`exchange(name, arguments)` returns the answer's kind, and then its JSON, as one string."""
    heap.uncap()  # Lua would raise if it had no room for the answer, and that must not cross this frame.
    kind, text = caller.call(*(lua.lua_tolstring(state, index, None) or b"" for index in (1, 2)))
    # The interrupt is on its way. Let its hook land, or the code could catch this as the tool's own error.
    for _ in range(_HOOK_POLLS if kind == STOPPED else 0):
        if lua.lua_gethookcount(state) == 1:
            break
        sleep(_HOOK_POLL)
    lua.lua_pushlstring(state, kind + text, 1 + len(text))
    heap.cap()
    return 1


exchange = CFunction(_exchange)
