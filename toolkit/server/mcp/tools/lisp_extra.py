"""The Lisp tools that are needed now and then: profiling, and more ways to look things up."""

from typing import Any

from pydantic import Field

from toolkit.languages.lisp import operations
from toolkit.server.config import Config
from toolkit.server.mcp.tool import Group, SessionArguments, Tool
from toolkit.server.mcp.tools.lisp_tool import Class, Code, InPackage, Name, tool


class Methods(Class):
    include_inherited: bool = False


class Parenthesis(SessionArguments):
    code: str
    line: int = Field(ge=1, description="From 1")
    column: int = Field(ge=0, description="From 0")


class System(SessionArguments):
    system: Name


class Dependencies(System):
    transitive: bool = False


class Samples(Code):
    max_samples: int = Field(1000, ge=1, le=100_000)


class Profile(Samples):
    mode: operations.SampleMode = "cpu"
    sample_interval: float = Field(0.01, ge=0.0001, le=1, description="Seconds")
    report_type: operations.SampleLayout = "flat"


class Functions(InPackage):
    action: operations.ProfileAction
    functions: list[Name] = Field(default_factory=list, max_length=1000)


class Memory(SessionArguments):
    verbosity: operations.Verbosity = "default"
    gc_first: bool = False


def group(config: Config) -> Group:
    network = config.limits.network
    tools: list[Tool[Any]] = [
        tool(
            "find-methods",
            "Find methods",
            "The methods that specialise on a Lisp class.",
            Methods,
            lambda given: operations.find_methods(
                given.name, given.package, inherited=given.include_inherited
            ),
            read_only=True,
        ),
        tool(
            "match-paren",
            "Match a parenthesis",
            "The partner of the parenthesis at `line` and `column` of Lisp code.",
            Parenthesis,
            lambda given: operations.match_paren(given.code, given.line, given.column),
            read_only=True,
        ),
        # An .asd file is a program, and finding a system runs it. So these three are not read-only.
        tool(
            "describe-system",
            "Describe an ASDF system",
            "An ASDF system's version, dependencies and files, without loading it.",
            System,
            lambda given: operations.describe_system(given.system),
            open_world=network,
        ),
        tool(
            "system-dependencies",
            "List a system's dependencies",
            "What an ASDF system depends on, and which of those are not installed.",
            Dependencies,
            lambda given: operations.system_dependencies(given.system, transitive=given.transitive),
            open_world=network,
        ),
        tool(
            "find-system-file",
            "Find a system's file",
            "The path of an ASDF system's .asd file in the sandbox.",
            System,
            lambda given: operations.system_file(given.system),
            open_world=network,
        ),
        tool(
            "list-local-systems",
            "List ASDF systems",
            "The ASDF systems that can be loaded: yours, then the installed ones.",
            SessionArguments,
            lambda given: operations.local_systems(),
            read_only=True,
        ),
        tool(
            "time-execution",
            "Time Lisp code",
            "Evaluate Lisp code, and give its real, run and GC time and the bytes that it allocated.",
            Code,
            lambda given: operations.evaluate(given.code, given.package, timed=True),
            open_world=network,
        ),
        tool(
            "profile-code",
            "Profile Lisp code",
            "Evaluate Lisp code under a sampling profiler, and list the hottest functions. `mode` samples "
            "CPU time, wall time or allocation. The code should run for half a second or more.",
            Profile,
            lambda given: operations.sample(
                given.code,
                given.package,
                mode=given.mode,
                max_samples=given.max_samples,
                interval=given.sample_interval,
                layout=given.report_type,
            ),
            open_world=network,
        ),
        tool(
            "allocation-profile",
            "Profile allocation",
            "Evaluate Lisp code, and list the functions that allocate most.",
            Samples,
            lambda given: operations.sample(
                given.code, given.package, mode="alloc", max_samples=given.max_samples
            ),
            open_world=network,
        ),
        tool(
            "profile-functions",
            "Count calls",
            "Count the calls, time and allocation of Lisp functions: start, evaluate some code, report, "
            "stop. With `package` and no `functions`, start takes every function of that package.",
            Functions,
            lambda given: operations.profile_functions(given.action, given.functions, given.package),
            destructive=False,
        ),
        tool(
            "memory-report",
            "Lisp memory",
            "How much of the Lisp heap is in use; by type, when detailed.",
            Memory,
            lambda given: operations.memory_report(given.verbosity, gc_first=given.gc_first),
            read_only=True,
        ),
    ]
    return Group(tools)
