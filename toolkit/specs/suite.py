"""A spec that is ready to run: its tests in order, each with its checks, scripts and dependencies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolkit.specs.checks import Checks
from toolkit.specs.document import Document, Location, Problem
from toolkit.specs.model import Script, Spec, Test


@dataclass(eq=False)
class Case:
    test: Test
    at: Location
    kind: str
    """`tool`, `resource` or `prompt`."""
    target: str
    uri_template: str
    checks: Checks
    not_checked: list[str]
    scripts: list[Script] = field(default_factory=list)
    needs: list["Case"] = field(default_factory=list, repr=False)


@dataclass
class Suite:
    spec: Spec
    document: Document
    folder: Path
    cases: list[Case]
    """In the file's order, except that a test comes after those it needs."""
    script_locations: dict[str, Location]
    warnings: list[Problem]

    @property
    def scripts(self) -> list[Script]:
        return [*self.spec.validation_scripts, *self.spec.script_config.scripts]

    @property
    def files(self) -> set[Path]:
        """The spec, and the files that it names."""
        names = {self.spec.snapshot, *(case.test.expected.schema_file for case in self.cases)}
        return {Path(self.document.file), *(self.folder / name for name in names if name)}

    def script_line(self, script: Script, line: int | None) -> int:
        """The line of the spec that holds this line of a script."""
        at = (*self.script_locations[script.name], "source")
        first = self.document.blocks.get(at)
        return first + line - 1 if first and line else self.document.line(at)

    def select(self, tags: Sequence[str] = (), keyword: str = "") -> list[Case]:
        """The tests that have one of the tags and whose name has the keyword, with all that they need."""
        wanted, keyword = {tag.casefold() for tag in tags}, keyword.casefold()
        chosen: set[Case] = set()
        for case in reversed(self.cases):
            tagged = not wanted or any(tag.casefold() in wanted for tag in case.test.tags)
            if case in chosen or (tagged and keyword in f"{case.target} / {case.test.name}".casefold()):
                chosen.update([case, *case.needs])
        return [case for case in self.cases if case in chosen]
