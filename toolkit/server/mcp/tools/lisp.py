"""The everyday Lisp tools. Their names and arguments are those of cl-mcp-server, so its prompts work here."""

from typing import Any

from pydantic import Field

from toolkit.languages.lisp import operations
from toolkit.server.config import Config
from toolkit.server.mcp.tool import Group, Quantity, SessionArguments, Tool
from toolkit.server.mcp.tools.lisp_tool import Class, Code, InPackage, Name, OptionalName, Symbol, tool

_INSTRUCTIONS = (
    "Lisp is SBCL with ASDF, without Quicklisp. The Lisp tools share one session with `evaluate`, and use "
    "its current package unless given `package`."
)
_GUIDE = (
    "Forms are read and evaluated one at a time, so `in-package` and `defpackage` affect those after them. "
    "An error never opens the debugger: describe-last-error has its restarts and backtrace.\n"
    "To work on a system, put its files under /work (or use a mounted one), then repeat: edit, load-system, "
    "run-lisp-tests. Prefer those two to asdf:load-system, which can miss a quick edit, and "
    "asdf:test-system, which returns T when tests fail. load-system also loads installed libraries.\n"
    "The tools for profiling and system look-up are in the group lisp-extra, which the operator can turn on."
)


class Evaluate(Code):
    capture_time: bool = False


class Apropos(InPackage):
    pattern: str
    type: operations.SymbolKind | None = None


class Expand(InPackage):
    form: str
    full: bool = False


class Source(SessionArguments):
    code: str


class Frames(SessionArguments):
    max_frames: int = Field(20, ge=1)


class LoadFile(InPackage):
    path: Name
    compile: bool = False


class LoadSystem(SessionArguments):
    system_name: Name
    timeout: Quantity | None = None


class RunTests(SessionArguments):
    system: OptionalName = None
    test: OptionalName = Field(None, description="One FiveAM suite or test")
    timeout: Quantity | None = None


def group(config: Config) -> Group:
    network = config.limits.network
    tools: list[Tool[Any]] = [
        tool(
            "evaluate-lisp",
            "Evaluate Lisp",
            "Evaluate Common Lisp forms in a sandboxed SBCL, where definitions last. Gives the output, "
            "warnings and the last form's values. `package` is for this call only.",
            Evaluate,
            lambda given: operations.evaluate(given.code, given.package, timed=given.capture_time),
            open_world=network,
            required_by_protocol=("code",),
        ),
        tool(
            "describe-symbol",
            "Describe a symbol",
            "A Lisp symbol's kind, arguments, value, documentation and source.",
            Symbol,
            lambda given: operations.describe_symbol(given.name, given.package),
            read_only=True,
        ),
        tool(
            "apropos-search",
            "Search symbols",
            "Defined Lisp symbols whose names contain `pattern`.",
            Apropos,
            lambda given: operations.apropos(given.pattern, given.package, given.type),
            read_only=True,
        ),
        tool(
            "who-calls",
            "Find callers",
            "The callers of a Lisp function or macro.",
            Symbol,
            lambda given: operations.who_calls(given.name, given.package),
            read_only=True,
        ),
        tool(
            "who-references",
            "Find uses of a variable",
            "The Lisp functions that read, set or bind a global variable.",
            Symbol,
            lambda given: operations.who_references(given.name, given.package),
            read_only=True,
        ),
        tool(
            "class-info",
            "Describe a class",
            "A Lisp class's slots, superclasses and subclasses.",
            Class,
            lambda given: operations.class_info(given.name, given.package),
            read_only=True,
        ),
        tool(
            "macroexpand-form",
            "Expand a macro",
            "Expand a Lisp form by one step, or all the way with `full`.",
            Expand,
            lambda given: operations.macroexpand(given.form, given.package, full=given.full),
            open_world=network,
        ),
        tool(
            "validate-syntax",
            "Check Lisp syntax",
            "Whether Lisp code reads, and where not. Runs none of it.",
            Source,
            lambda given: operations.validate_syntax(given.code),
            read_only=True,
        ),
        tool(
            "compile-form",
            "Compile Lisp",
            "The compiler's errors and warnings for Lisp code. Defines nothing.",
            Code,
            lambda given: operations.compile_forms(given.code, given.package),
            open_world=network,
        ),
        tool(
            "describe-last-error",
            "Last Lisp error",
            "The last Lisp error, with its restarts and backtrace.",
            SessionArguments,
            lambda given: operations.last_error(),
            read_only=True,
        ),
        tool(
            "get-backtrace",
            "Last Lisp backtrace",
            "The frames of the last Lisp error.",
            Frames,
            lambda given: operations.backtrace(given.max_frames),
            read_only=True,
        ),
        tool(
            "load-file",
            "Load a Lisp file",
            "Load a Lisp file that is in the sandbox.",
            LoadFile,
            lambda given: operations.load_file(given.path, given.package, compile=given.compile),
            open_world=network,
        ),
        tool(
            "load-system",
            "Load an ASDF system",
            "Load or reload an ASDF system: installed, mounted or under /work.",
            LoadSystem,
            lambda given: operations.load_system(given.system_name),
            open_world=network,
        ),
        tool(
            "run-lisp-tests",
            "Run Lisp tests",
            "Reload an ASDF system and run its FiveAM or RT tests, for a verdict. With no `system`, the "
            "session's FiveAM tests.",
            RunTests,
            lambda given: operations.run_tests(given.system, given.test),
            open_world=network,
        ),
    ]
    return Group(tools, instructions=_INSTRUCTIONS, guide=_GUIDE)
