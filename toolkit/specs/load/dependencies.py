"""Which tests need which, by name or through a captured value, and an order that honours that."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from toolkit.specs import variables
from toolkit.specs.document import Location
from toolkit.specs.findings import Findings, suggestion
from toolkit.specs.suite import Action, Case


def _sources(cases: list[Case], shared: list[Action], findings: Findings) -> dict[str, Case | None]:
    """The test that captures each name, itself or in a step. None stands for the spec's own steps."""
    holders: list[tuple[Case | None, Case | Action]] = [(None, action) for action in shared]
    for case in cases:
        holders += [(case, case), *((case, action) for action in (*case.setup, *case.teardown))]
    sources: dict[str, Case | None] = {}
    for owner, holder in holders:
        for name in holder.checks.captures:
            at = (*holder.at, "capture", name)
            if not variables.CAPTURE_NAME.fullmatch(name):
                findings.error(at, f"the capture name '{name}' must be letters, digits, _ and -")
            # Tests may share their steps through a YAML alias, so a step's capture is its test's alone.
            if owner and holder is not owner:
                continue
            if name in sources:
                by = f"test '{first.test.name}'" if (first := sources[name]) else "a step of the spec"
                findings.error(at, f"'{name}' is already captured by {by}")
            sources.setdefault(name, owner)
    return sources


def link(cases: list[Case], shared: list[Action], findings: Findings) -> None:
    """Fill in each case's `needs`. A name means the test of the same tool, or else the only one so named."""
    named: dict[str, list[Case]] = defaultdict(list)
    siblings: dict[tuple[Location, str, str], Case] = {}
    sources = _sources(cases, shared, findings)
    for action in shared:
        for name, at in variables.uses("capture", action.templates, action.at):
            if name not in sources:
                findings.error(at, f"nothing captures '{name}'{suggestion(name, sources)}")
    for case in cases:
        name = case.test.name
        named[name].append(case)
        if (first := siblings.setdefault((case.at[:-1], case.target, name), case)) is not case:
            line = findings.document.line(first.at)
            findings.error((*case.at, "name"), f"duplicate test name '{name}' (first on line {line})")
    for case in cases:
        for n, name in enumerate(case.test.dependencies):
            sibling = siblings.get((case.at[:-1], case.target, name))
            found = [sibling] if sibling else named.get(name, [])
            if len(found) == 1:
                case.needs += found
                continue
            cause = "names several tests" if found else f"does not exist{suggestion(name, named)}"
            message = f"test '{case.test.name}' depends on '{name}', which {cause}"
            findings.error((*case.at, "dependencies", n), message)
        _link_captures(case, sources, findings)


def _link_captures(case: Case, sources: dict[str, Case | None], findings: Findings) -> None:
    own = {name for action in (*case.setup, *case.teardown) for name in action.checks.captures}
    for value, where in case.templates():
        for name, at in variables.uses("capture", value, where):
            if name in own or (sources.get(name) is case and where[len(case.at)] == "teardown"):
                continue
            if name not in sources:
                findings.error(at, f"no test captures '{name}'{suggestion(name, sources)}")
            elif source := sources[name]:
                case.needs.append(source)


def order(cases: list[Case], findings: Findings) -> list[Case]:
    """Keep the file's order, but move each test to just before the first one that needs it."""
    try:
        ordered = list(TopologicalSorter({case: case.needs for case in cases}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        names = " -> ".join(case.test.name for case in cycle)
        findings.error((*cycle[0].at, "dependencies"), f"dependency cycle: {names}")
        return cases
    position = {case: n for n, case in enumerate(cases)}
    for case in reversed(ordered):
        position |= {needed: min(position[needed], position[case]) for needed in case.needs}
    return sorted(ordered, key=position.__getitem__)
