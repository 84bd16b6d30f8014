"""Which tests need which, by name or through a captured value, and an order that honours that."""

from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from toolkit.specs import captures
from toolkit.specs.document import Location
from toolkit.specs.findings import Findings, suggestion
from toolkit.specs.suite import Case


def _captures_used(case: Case) -> Iterator[tuple[str, Location]]:
    yield from captures.uses(case.test.input, (*case.at, "input"))
    for n, check in enumerate(case.test.expected.fields):
        values = {"value": check.value, "contains": check.contains}
        yield from captures.uses(values, (*case.at, "expected", "fields", n))


def link(cases: list[Case], findings: Findings) -> None:
    """Fill in each case's `needs`. A name means the test of the same tool, or else the only one so named."""
    named: dict[str, list[Case]] = defaultdict(list)
    siblings: dict[tuple[Location, str, str], Case] = {}
    sources: dict[str, Case] = {}
    for case in cases:
        name = case.test.name
        named[name].append(case)
        if (first := siblings.setdefault((case.at[:-1], case.target, name), case)) is not case:
            line = findings.document.line(first.at)
            findings.error((*case.at, "name"), f"duplicate test name '{name}' (first on line {line})")
        for variable in case.test.capture:
            at = (*case.at, "capture", variable)
            if not captures.NAME.fullmatch(variable):
                findings.error(at, f"the capture name '{variable}' must be letters, digits, _ and -")
            if (first := sources.setdefault(variable, case)) is not case:
                findings.error(at, f"'{variable}' is already captured by test '{first.test.name}'")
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
        for name, at in _captures_used(case):
            if name in sources:
                case.needs.append(sources[name])
            else:
                findings.error(at, f"no test captures '{name}'{suggestion(name, sources)}")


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
