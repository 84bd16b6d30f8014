"""A job's line, checked and made whole: it needs no host file and no setting after this.

The invariant: no job has a limit that is looser than the command's own.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from toolkit import limits, runtimes
from toolkit.errors import InputError
from toolkit.files.work_folder import clean
from toolkit.grading import FORMAT
from toolkit.grading.comparison import COMPARISONS
from toolkit.grading.contents import Contents, fields, switch
from toolkit.limits import Limits, chosen

MAX_ID = 1000
MAX_CASES = 10_000
MAX_FILES = 10_000
_GRADING = ("compare", "checker", "fail_fast")
_KEYS = ("id", "lang", "code", "stdin", "files", "limits", "cases", *_GRADING, "format")

Id = str | int


@dataclass(frozen=True)
class Program:
    lang: str
    code: str
    limits: Limits


@dataclass(frozen=True)
class Case:
    stdin: bytes
    expected: bytes


@dataclass(frozen=True)
class Job:
    id: Id
    program: Program
    stdin: bytes
    files: dict[str, bytes]
    cases: list[Case]
    compare: str
    checker: Program | None
    fail_fast: bool


def id_of(line: dict[str, Any]) -> Id:
    value = line.get("id")
    if value is None:
        fields(line, "the job", _KEYS, ("id",))
    if not isinstance(value, str | int) or isinstance(value, bool) or not 0 < len(str(value)) <= MAX_ID:
        raise InputError(
            f"id must be a whole number or a string of 1 to {MAX_ID} characters, not {value!r:.60}."
        )
    return value


class JobReader:
    def __init__(self, ceiling: Limits, root: Path | None) -> None:
        self._ceiling = ceiling
        self._root = root
        self._limits = lru_cache(maxsize=256)(self._within_ceiling)

    def read(self, line: dict[str, Any]) -> Job:
        if line.get("format") not in (None, FORMAT):
            raise InputError(f"This toolkit reads format {FORMAT} of a job, not {line['format']!r:.60}.")
        given = fields(line, "the job", _KEYS, ("id", "lang", "code"))
        _refuse_conflicts(given)
        compare = given.get("compare", "exact")
        if not isinstance(compare, str) or compare not in COMPARISONS:
            raise InputError(f"compare must be {' or '.join(COMPARISONS)}, not {compare!r:.60}.")
        contents = Contents(self._root)
        checker = None
        if "checker" in given:
            keys = ("lang", "code")
            checker = self._program(fields(given["checker"], "checker", keys, keys), contents, "checker.")
        return Job(
            id_of(given),
            self._program(given, contents),
            contents.read(given.get("stdin", ""), "stdin"),
            _files(given.get("files", {}), contents),
            _cases(given["cases"], contents, checker) if "cases" in given else [],
            compare,
            checker,
            switch(given.get("fail_fast", False), "fail_fast"),
        )

    def _program(self, given: dict[str, Any], contents: Contents, prefix: str = "") -> Program:
        runtime = runtimes.find(given["lang"])
        if not runtime.program:
            raise InputError(f"{runtime.name} has no whole programs, so it cannot run in a batch.")
        asked = fields(given.get("limits", {}), "limits", limits.NAMES)
        own = tuple((name, limits.parse_limit(name, each, f"limits.{name}")) for name, each in asked.items())
        try:
            code = contents.read(given["code"], f"{prefix}code").decode()
        except UnicodeDecodeError:
            raise InputError(f"{prefix}code must be text. Save it as UTF-8.") from None
        return Program(runtime.name, code, self._limits(runtime, own))

    def _within_ceiling(self, runtime: runtimes.Runtime, own: tuple[tuple[str, Any], ...]) -> Limits:
        ceiling = runtime.limits_for(self._ceiling)
        for name, value in own:
            if (most := getattr(ceiling, name)) is not None and value > most:
                flag = f"--{name.replace('_', '-')}" + ("" if name == "network" else f" {value:.15g}")
                raise InputError(f"limits.{name} is more than this batch allows. To allow it, give {flag}.")
        held = runtime.limits_for(Limits(**{**chosen(self._ceiling), **dict(own)}))
        # Spelt out in full, so that another machine's settings fill in nothing.
        return Limits(**{name: getattr(held, name) for name in limits.NAMES})


def _refuse_conflicts(given: dict[str, Any]) -> None:
    if "cases" not in given:
        for key in _GRADING:
            if key in given:
                raise InputError(f"{key} has no effect without cases. Add them, or remove it.")
    elif "stdin" in given:
        raise InputError("A job with cases has no stdin of its own. Give each case its stdin.")
    elif "compare" in given and "checker" in given:
        raise InputError("Give compare or checker, not both.")


def _files(value: object, contents: Contents) -> dict[str, bytes]:
    if not isinstance(value, dict) or len(value) > MAX_FILES:
        raise InputError(f"files must map at most {MAX_FILES:,} paths to their contents, not {value!r:.60}.")
    files = {}
    for path, content in value.items():
        if not (name := clean(path)) or path.endswith("/") or name in files:
            raise InputError(f"files: {path!r:.60} must name a file in /work, and only once.")
        files[name] = contents.read(content, f"files[{path!r:.60}]", binary=True)
    return files


def _cases(value: object, contents: Contents, checker: Program | None) -> list[Case]:
    if not isinstance(value, list) or not 0 < len(value) <= MAX_CASES:
        raise InputError(f"cases must be a list of 1 to {MAX_CASES:,} cases, not {value!r:.60}.")
    cases = []
    for index, case in enumerate(value):
        name, keys = f"cases[{index}]", ("stdin", "expected")
        given = fields(case, name, keys, () if checker else ("expected",))
        cases.append(Case(*(contents.read(given.get(key, ""), f"{name}.{key}") for key in keys)))
    return cases
