"""The code that loads a solution, finds its functions and watches its tests, in each language."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    load: Callable[[str], str]
    """Turns a solution into the code that loads it as a module."""
    find: Callable[[str], str]
    """Turns a name into the code whose value is the solution's function."""
    before_tests: str = ""
    after_tests: str = ""
    """This raises if the tests had a failure that did not stop them."""


def _load_python(code: str) -> str:
    return f"""\
import linecache as _linecache, sys as _sys
_solution = _sys.modules["solution"] = type(_sys)("solution")
_source = {code!r}
_linecache.cache["<solution>"] = (len(_source), None, _source.splitlines(True), "<solution>")
exec(compile(_source, "<solution>", "exec", dont_inherit=True), vars(_solution))
"""


PYTHON_NAMES = """\
globals().update({name: value for name, value in vars(_solution).items() if not name.startswith("__")})
"""

# `unittest.main()` exits even on success, and a runner that is called directly only returns its failures.
WATCH_UNITTEST = """\
def _watch_unittest():
    import functools, unittest
    run = unittest.TextTestRunner.run

    def run_or_raise(self, test):
        result = run(self, test)
        if not result.wasSuccessful():
            raise AssertionError(next((text for _, text in result.failures + result.errors), "It failed."))
        if result.testsRun <= len(result.skipped):
            raise AssertionError("No test ran.")
        return result

    unittest.TextTestRunner.run = run_or_raise
    unittest.main = functools.partial(unittest.main, argv=["tests"], exit=False)
_watch_unittest()
"""

# Python only prints a thread's failure, or that a coroutine was never awaited, and then goes on.
WATCH_BACKGROUND = """\
def _watch_background():
    import sys, threading, warnings
    failures = []
    threading.excepthook = lambda raised: failures.append(raised.exc_value)
    warnings.filterwarnings("error", "coroutine .* was never awaited")
    def note(raised, report=sys.unraisablehook):
        failures.append(raised.exc_value) if raised.exc_type is RuntimeWarning else report(raised)
    sys.unraisablehook = note

    def finish():
        if failures:
            raise failures[0]
    return finish
_raise_background_failure = _watch_background()
"""

# The solution chooses the type's name. `StopIteration` would quietly end a `map` that the tests loop over.
PYTHON_PROXIES = """\
def _proxy(name, call=tools.call, known=dict(vars(__import__("builtins")))):
    def function(*positional, **named):
        raised, value = call(name, positional, named)
        if raised is None:
            return value
        kind = known.get(raised)
        if not (isinstance(kind, type) and issubclass(kind, Exception)) or raised.startswith("Stop"):
            kind = type(raised if raised.isidentifier() else "Error", (Exception,), {})
        error = kind.__new__(kind)
        error.args = (value,)
        raise error

    function.__name__ = function.__qualname__ = name
    return function
"""

_WATCH_JAVASCRIPT = """\
(() => {
  const failures = [];
  const { AssertionError } = require("node:assert");
  const { setTimeout } = require("node:timers/promises");
  for (const event of ["uncaughtException", "unhandledRejection"]) process.on(event, (e) => failures.push(e));
  console.assert = (holds, ...words) => {
    if (holds) return;
    failures.push(new AssertionError({ message: words.join(" ") || "A console.assert failed." }));
    throw failures.at(-1);
  };
  const hasPending = () => /Timeout|Immediate|Req/.test(process.getActiveResourcesInfo().join());
  globalThis.__afterTests = async () => {
    do await setTimeout(1);
    while (!failures.length && (await new Promise(setImmediate), hasPending()));
    if (failures.length) throw failures[0];
    if (process.exitCode) throw new AssertionError({ message: "The tests set process.exitCode." });
  };
  for (const [name, value] of Object.entries(module.exports ?? {})) globalThis[name] ??= value;
})()
"""

_JAVASCRIPT = Language(
    lambda code: f"{code}\n;void 0",
    lambda name: f'typeof {name} === "function" ? {name} : (module.exports.{name} ?? module.exports)',
    _WATCH_JAVASCRIPT,
    "await __afterTests()",
)


def _load_lua(code: str) -> str:
    escaped = "".join(
        chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03}" for byte in code.encode()
    )
    return f"""\
package.preload.solution = assert(load("{escaped}", "=solution"))
local module = require("solution")
if type(module) == "table" then for name, value in pairs(module) do _G[name] = value end end
"""


def _find_lisp(name: str) -> str:
    """The worker puts `#'` before this, so it has to be a name or a lambda."""
    found = f"(if (fboundp '{name}) '{name} '{name.replace('_', '-')})"
    return f"(lambda (&rest arguments) (apply {found} arguments))"


LANGUAGES = {
    "python": Language(_load_python, lambda name: f"_solution.{name}", PYTHON_NAMES),
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "lua": Language(_load_lua, lambda name: name),
    "lisp": Language(lambda code: f"{code}\nnil", _find_lisp),
}
