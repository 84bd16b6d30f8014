"""Compiles a batch's programs: a job's once for all its cases, and a checker once for all its jobs."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache

from toolkit.errors import ToolkitError
from toolkit.sandbox.spec import SandboxSpec
from toolkit.sessions.compiling import Compiled, compile_source, compiler_spec
from toolkit.sessions.pool import InterpreterPool

MAX_KEPT = 64


class _Once:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compiled: Compiled | None = None

    def get(self, make: Callable[[], Compiled]) -> Compiled:
        with self._lock:
            self._compiled = self._compiled or make()
            return self._compiled


class Compilers:
    def __init__(self, size: int) -> None:
        self._pool = InterpreterPool(size)
        self._slots = threading.Semaphore(size)
        self._kept = lru_cache(MAX_KEPT)(lambda *_: _Once())
        self._lock = threading.Lock()

    def compile(self, spec: SandboxSpec, code: str, files: Mapping[str, bytes]) -> Compiled:
        with self._slots:
            compiler = self._pool.borrow(compiler_spec(spec), None, spare=True, for_one_job=True)
            try:
                compiled = compile_source(compiler, code.removeprefix("\ufeff").encode(), files)
            finally:
                self._pool.give_back(compiler, reusable=False)
        if compiled.result.status == "interrupted":
            raise ToolkitError(compiled.result.reason)
        return compiled

    def compile_once(self, spec: SandboxSpec, code: str, files: Mapping[str, bytes]) -> Compiled:
        with self._lock:
            once = self._kept(spec.runtime, code, *files.items())
        return once.get(lambda: self.compile(spec, code, files))

    def close(self) -> None:
        self._pool.close()
