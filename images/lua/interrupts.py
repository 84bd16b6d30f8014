"""Stops running Lua code, at no cost until it is asked to.

A standing hook would slow all code down, and a signal handler that sets one would have to be written in C.
So one thread waits on the interrupt pipe and sets the hook. It holds nothing while no request runs: after a
fork between requests, the child calls `listen` again.

A hook is set only under the lock, and only while the interrupted request runs, so a late interrupt does
nothing.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import posix
from time import sleep

from ..supervisor.workers.channel import INTERRUPTS
from .capi import COUNT_MASK, FIRST_UPVALUE, REGISTRY, Hook, lua

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_STEP = 0.002
_STEPS_BEFORE_SIGNAL = 150
_STACK_BYTES = 256 << 10


class Interrupts:
    def __init__(self, main: int) -> None:
        self._main = main
        self._hook = Hook(self._unwind)
        self.running = 0
        """The id of the request that runs. Set it as one begins, and call `end`."""
        self._wanted = 0
        # With a handler, the signal makes a blocked system call return.
        _signal.signal(_signal.SIGURG, lambda *_: None)
        self.listen()

    def listen(self) -> None:
        self._lock = _thread.allocate_lock()
        _thread.stack_size(_STACK_BYTES)
        _thread.start_new_thread(list, (self._watch(_thread.get_ident()),))

    @property
    def asked(self) -> bool:
        """Whether the running request is to stop."""
        return self.running == self._wanted != 0

    def end(self) -> bool:
        """Returns whether the request was interrupted."""
        with self._lock:
            asked, self.running = self.running == self._wanted, 0
        if asked:
            lua.lua_sethook(self._main, None, 0, 0)
        return asked

    def _watch(self, main_thread: int) -> Iterator[None]:
        """Run the thread. This is a generator, and it must call no function that is written in Python.

        CPython maps a frame stack for a thread's first such call, and does not unmap it in the child of a
        fork. Each rollback would then add a mapping, and slow every later fork. A generator holds its frame.
        """
        # Small reads need no `malloc`, which the user's code may have exhausted. Ids only grow, so a line
        # that is cut in two does no harm.
        while lines := posix.read(INTERRUPTS, 256):
            self._wanted = max([self._wanted, *map(int, lines.split())])
            for step in range(1 << 62):
                with self._lock:
                    if not self.running == self._wanted != 0:
                        break
                    # Hooks are per coroutine, so each step follows the chain of resumes one link further.
                    # A coroutine that has not unwound a step after it was hooked is waiting in a C function.
                    # If that is `resume`, `close` or a function from `wrap`, it names the next coroutine,
                    # and its stack holds still while we read it.
                    state, chain = self._main, set()
                    while state and state not in chain:
                        chain.add(state)
                        was_hooked = lua.lua_gethookcount(state) == 1
                        lua.lua_sethook(state, self._hook, COUNT_MASK, 1)
                        if not was_hooked:
                            break
                        state = lua.lua_tothread(state, FIRST_UPVALUE) or lua.lua_tothread(state, 1)
                    if step >= _STEPS_BEFORE_SIGNAL:
                        _signal.pthread_kill(main_thread, _signal.SIGURG)
                sleep(_STEP)
        yield

    def _unwind(self, state: int, _: int) -> None:
        """The hook. It cannot raise through Python, so it hands over to one in Lua that can."""
        if self.asked:
            lua.lua_getfield(state, REGISTRY, b"toolkit.unwind")
            if lua.lua_pcallk(state, 0, 0, 0, None, None):
                lua.lua_settop(state, -2)
        else:  # This coroutine was suspended before the hook could run.
            lua.lua_sethook(state, None, 0, 0)
