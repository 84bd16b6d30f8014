"""From what a test expects, as written, to checks that are known to be sound."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

from toolkit.errors import InputError
from toolkit.specs.checks import FIELD_RULES, Checks, FieldRules, Rule
from toolkit.specs.document import MAX_BYTES, Location, parse
from toolkit.specs.findings import Findings
from toolkit.specs.model import ErrorTest, FieldCheck, Section, Test
from toolkit.specs.paths import compile_path
from toolkit.text import read_text


def unchecked_keys(*sections: Section) -> list[str]:
    return [key for section in sections for key, value in (section.model_extra or {}).items() if value]


class Expectations:
    def __init__(self, findings: Findings, folder: Path | None) -> None:
        """Without a folder, the spec came as text from someone who may not read this machine's files."""
        self._findings = findings
        self._folder = folder
        self._vetted: dict[str, list[str]] = {}
        self._files: dict[str, Any] = {}

    def _rule(self, value: Any, at: Location) -> Rule:
        return Rule(value, self._findings.document.line(at))

    def read(self, test: Test, at: Location) -> tuple[Checks, list[str]]:
        """Return the test's checks, and the names of those that cannot be made."""
        expected, here = test.expected, (*at, "expected")
        unchecked = unchecked_keys(expected, test.performance, test.test_config)
        detailed = expected.error_code is not None or expected.error_message_contains is not None
        if detailed and expected.error is False:
            self._findings.error(
                (*here, "error"), "'error' is false, but an error's code or text is expected"
            )
        error = detailed or isinstance(test, ErrorTest) if expected.error is None else expected.error
        checks = Checks(self._rule(error, (*here, "error")))
        if expected.error_code is not None:
            checks.error_code = self._rule(expected.error_code, (*here, "error_code"))
        if expected.error_message_contains is not None:
            checks.error_text = self._rule(expected.error_message_contains, (*here, "error_message_contains"))
        self._timing(test, at, checks)
        checks.fields = [self._field(each, (*here, "fields", n)) for n, each in enumerate(expected.fields)]
        checks.captures = {
            name: self._path(path, (*at, "capture", name)) for name, path in test.capture.items()
        }
        if not expected.allow_extra_fields:
            if checks.fields:
                checks.no_extra_fields = self._rule(True, (*here, "allow_extra_fields"))
            else:
                unchecked.append("allow_extra_fields (it needs fields)")
        from_file = self._schema_file(expected.schema_file, (*here, "schema_file"))
        for key, schema in (("schema", expected.json_schema), ("schema_file", from_file)):
            if schema is not None:
                unchecked += self._vet(schema, (*here, key))
                checks.schemas.append(self._rule(schema, (*here, key)))
        return checks, unchecked

    def _timing(self, test: Test, at: Location, checks: Checks) -> None:
        def given(*keys: tuple[str, str]) -> list[Rule]:
            values = ((getattr(getattr(test, section), key), (*at, section, key)) for section, key in keys)
            return [self._rule(int(value) if value % 1 == 0 else value, at) for value, at in values if value]

        durations = given(("performance", "max_duration_ms"), ("expected", "max_execution_time_ms"))
        updates = given(
            ("expected", "min_progress_updates"),
            ("expected", "progress_expected"),
            ("performance", "expect_progress_notifications"),
        )
        checks.max_duration_ms = min(durations, key=lambda rule: rule.value, default=None)
        checks.min_progress = max(updates, key=lambda rule: rule.value, default=None)

    def _path(self, path: str, at: Location) -> Rule:
        try:
            compile_path(path)
        except ValueError as error:
            self._findings.error(at, f"bad JSONPath '{path[:100]}': {error}")
        return self._rule(path, at)

    def _field(self, check: FieldCheck, at: Location) -> FieldRules:
        if check.pattern is not None:
            try:
                with warnings.catch_warnings():
                    # Python would read [[:alpha:]] as something else, and only warn.
                    warnings.simplefilter("error", FutureWarning)
                    re.compile(check.pattern)
            except (re.error, RecursionError, OverflowError, FutureWarning) as error:
                self._findings.error((*at, "pattern"), f"bad pattern '{check.pattern[:100]}': {error}")
        given = [name for name in FIELD_RULES if name in check.model_fields_set]
        rules = {name: self._rule(getattr(check, name), (*at, name)) for name in given}
        return FieldRules(self._path(check.path, (*at, "path")), check.required, rules)

    def _schema_file(self, name: str | None, at: Location) -> Any:
        if name is None:
            return None
        if self._folder is None:
            self._findings.warn(at, "schema_file was not read, because the spec was given as text")
        elif name not in self._files:
            path = self._folder / name
            try:
                schema = parse(read_text(path, MAX_BYTES), str(path)).data
                if not isinstance(schema, dict):
                    raise InputError(f"{path} does not hold a JSON Schema object")
                self._files[name] = schema
            except (InputError, ValueError) as error:
                self._findings.error(at, f"bad schema_file: {error}")
        return self._files.get(name)

    def _vet(self, schema: dict[str, Any], at: Location) -> list[str]:
        from toolkit.specs.schemas import vet  # most specs have no schema, and the import is slow

        key = json.dumps(schema)
        if key not in self._vetted:
            try:
                self._vetted[key] = vet(schema)
            except (ValueError, RecursionError, OverflowError) as error:
                self._findings.error(at, f"bad schema: {error}")
        return self._vetted.get(key, [])
