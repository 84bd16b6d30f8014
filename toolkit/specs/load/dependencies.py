"""Which tests need which, by name or through a captured value, and an order that honours that."""

from collections import defaultdict
from collections.abc import Iterator

from toolkit.specs import captures
from toolkit.specs.load.document import Location
from toolkit.specs.load.findings import Findings, suggestion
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
    """Depth first, on a stack of our own, because a chain may be thousands of tests long."""
    placed: dict[Case, None] = {}
    for start in cases:
        trail = {start: iter(start.needs)}
        while trail:
            case = next(reversed(trail))
            needed = next(trail[case], None)
            if needed is None:
                placed[trail.popitem()[0]] = None
            elif needed in trail:
                cycle = [*list(trail)[list(trail).index(needed) :], needed]
                names = " -> ".join(each.test.name for each in cycle)
                findings.error((*needed.at, "dependencies"), f"dependency cycle: {names}")
                return cases
            elif needed not in placed:
                trail[needed] = iter(needed.needs)
    return list(placed)
