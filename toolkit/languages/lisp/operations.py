"""The Lisp worker's operations as values: what to send, and how to read the reply. No I/O.

Arguments travel as JSON, and are never spliced into code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import ValidationError

from toolkit.errors import InputError, ToolkitError
from toolkit.languages.lisp import reports
from toolkit.languages.lisp.reports import Description, Listing, Report
from toolkit.protocol import frames
from toolkit.result import Result
from toolkit.units import format_size

R = TypeVar("R", bound=Report)

SymbolKind = Literal["function", "macro", "variable", "class", "generic-function"]
SampleMode = Literal["cpu", "time", "alloc"]
SampleLayout = Literal["flat", "graph"]
ProfileAction = Literal["start", "stop", "report", "reset", "status"]
Verbosity = Literal["default", "detailed", "minimal"]


@dataclass(frozen=True)
class Operation(Generic[R]):
    name: str
    arguments: dict[str, Any]
    report: type[R] | None = None
    """None where the result's values are the whole answer."""

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            if isinstance(value, str) and len(value.encode(errors="replace")) > frames.MAX_CODE:
                most = format_size(frames.MAX_CODE)
                raise InputError(f"The {name} is larger than {most}, the most that is accepted.")

    def read(self, result: Result, data: Any) -> R | None:
        """The report, unless the operation has none or did not run to its end."""
        if self.report is None or result.status != "ok":
            return None
        try:
            return self.report.model_validate(data)
        except ValidationError:
            raise ToolkitError(
                "The answer has the wrong shape: the session's code may have changed the worker. Reset it."
            ) from None


def evaluate(code: str, package: str | None = None, *, timed: bool = False) -> Operation[reports.Timing]:
    arguments = {"code": code, "package": package, "timed": timed}
    return Operation("eval", arguments, reports.Timing if timed else None)


def describe_symbol(name: str, package: str | None = None) -> Operation[Description]:
    return Operation("lookup/describe-symbol", {"name": name, "package": package}, Description)


def apropos(pattern: str, package: str | None = None, kind: SymbolKind | None = None) -> Operation[Listing]:
    return Operation("lookup/apropos", {"pattern": pattern, "package": package, "type": kind}, Listing)


def who_calls(name: str, package: str | None = None) -> Operation[Listing]:
    return Operation("lookup/who-calls", {"name": name, "package": package}, Listing)


def who_references(name: str, package: str | None = None) -> Operation[Listing]:
    return Operation("lookup/who-references", {"name": name, "package": package}, Listing)


def class_info(name: str, package: str | None = None) -> Operation[Description]:
    return Operation("lookup/class-info", {"class": name, "package": package}, Description)


def find_methods(name: str, package: str | None = None, *, inherited: bool = False) -> Operation[Listing]:
    arguments = {"class": name, "package": package, "include_inherited": inherited}
    return Operation("lookup/find-methods", arguments, Listing)


def macroexpand(form: str, package: str | None = None, *, full: bool = False) -> Operation[Report]:
    return Operation("source/macroexpand", {"form": form, "package": package, "full": full})


def validate_syntax(code: str) -> Operation[reports.Syntax]:
    return Operation("source/validate-syntax", {"code": code}, reports.Syntax)


def compile_forms(code: str, package: str | None = None) -> Operation[reports.Compilation]:
    return Operation("source/compile", {"code": code, "package": package}, reports.Compilation)


def match_paren(code: str, line: int, column: int) -> Operation[reports.Partner]:
    return Operation("source/match-paren", {"code": code, "line": line, "column": column}, reports.Partner)


def last_error() -> Operation[reports.LastError]:
    return Operation("errors/last", {"max_frames": 20}, reports.LastError)


def backtrace(max_frames: int) -> Operation[reports.Backtrace]:
    return Operation("errors/last", {"max_frames": max_frames}, reports.Backtrace)


def load_file(path: str, package: str | None = None, *, compile: bool = False) -> Operation[reports.Checked]:
    arguments = {"path": path, "package": package, "compile": compile}
    return Operation("loading/load-file", arguments, reports.Checked)


def load_system(system: str) -> Operation[reports.SystemLoad]:
    return Operation("systems/load", {"system": system}, reports.SystemLoad)


def describe_system(system: str) -> Operation[Description]:
    return Operation("systems/describe", {"system": system}, Description)


def system_dependencies(system: str, *, transitive: bool = False) -> Operation[Listing]:
    return Operation("systems/dependencies", {"system": system, "transitive": transitive}, Listing)


def system_file(system: str) -> Operation[Description]:
    return Operation("systems/file", {"system": system}, Description)


def local_systems() -> Operation[Listing]:
    return Operation("systems/list", {}, Listing)


def run_tests(system: str | None = None, test: str | None = None) -> Operation[reports.TestRun]:
    return Operation("testing/run", {"system": system, "test": test}, reports.TestRun)


def sample(
    code: str,
    package: str | None = None,
    *,
    mode: SampleMode,
    max_samples: int,
    interval: float = 0.01,
    layout: SampleLayout = "flat",
) -> Operation[Description]:
    how = {"mode": mode, "max_samples": max_samples, "sample_interval": interval, "report_type": layout}
    return Operation("profiling/sample", {"code": code, "package": package, **how}, Description)


def profile_functions(
    action: ProfileAction, functions: Sequence[str] = (), package: str | None = None
) -> Operation[Description]:
    arguments = {"action": action, "functions": list(functions), "package": package}
    return Operation("profiling/functions", arguments, Description)


def memory_report(verbosity: Verbosity = "default", *, gc_first: bool = False) -> Operation[Description]:
    return Operation("profiling/memory", {"verbosity": verbosity, "gc_first": gc_first}, Description)
