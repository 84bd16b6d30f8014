"""Writes one area's section and its rows of the summary into a page, and leaves the rest alone."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks._chart import chart
from benchmarks._section import Figures, Section, Table
from benchmarks.harness import Figure

SUMMARY_HEAD = "| Measure | toolkit | For comparison |\n| --- | --- | --- |\n"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{platform.system()} {platform.release().partition('-')[0]}, Python {platform.python_version()}"
    )


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _shown(figure: Figure) -> str:
    return f"{figure.digits}x" if figure.unit == "x" else f"{figure.digits} {figure.unit}"


def _table(table: Table, figures: Figures) -> str:
    """Return the table, with a last row for its targets and a sentence on any that are not met."""
    rows = dict(table.cells(figures))
    text = _row([table.corner, *table.columns]) + _row(["---", *["---:"] * len(table.columns)])
    text += "".join(_row([label, *map(_shown, cells.values())]) for label, cells in rows.items())
    targets = [
        "; ".join(dict.fromkeys(cells[heading].target for cells in rows.values() if cells[heading].target))
        for heading in table.columns
    ]
    if any(targets):
        text += _row(["*Target*", *targets])
    short = [
        f"{label} ({heading})"
        for label, cells in rows.items()
        for heading, figure in cells.items()
        if figure.met is False
    ]
    return f"{text}\nShort of the target: {'; '.join(short)}." if short else text.rstrip()


def _chart(section: Section, figures: Figures) -> str | None:
    """Draw the first table, which holds the section's main figures."""
    return chart(
        [
            replace(figure, name=f"{label}: {heading}".replace("`", ""))
            for label, cells in section.tables[0].cells(figures)
            for heading, figure in cells.items()
        ]
    )


def _with_headlines(text: str, section: Section, figures: Figures) -> str:
    """Replace the summary's rows that link to this section, or add them at its end."""

    def filled(words: str) -> str:
        return re.sub(r"\{(.*?)\}", lambda name: _shown(figures[name[1]]), words)

    link = f"](#{section.title.lower().replace(' ', '-')})"
    new = [_row([f"[{h.measure}{link}", filled(h.ours), filled(h.rival)]) for h in section.headlines]
    summary = re.search(rf"{re.escape(SUMMARY_HEAD)}((?:\|.*\n)*)", text)
    if not summary:
        raise ValueError(f"The page has no summary. Add a table that starts:\n{SUMMARY_HEAD}")
    old = summary[1].splitlines(keepends=True)
    place = next((index for index, row in enumerate(old) if link in row), len(old))
    rows = [*old[:place], *new, *(row for row in old[place:] if link not in row)]
    return text[: summary.start(1)] + "".join(rows) + text[summary.end(1) :]


def publish(page: Path, area: str, method: str, section: Section, measured: Sequence[Figure]) -> None:
    """Replace the area's parts of `page`, or add them."""
    figures = {figure.name: figure for figure in measured}
    text = _with_headlines(page.read_text(encoding="utf-8"), section, figures)
    parts = [f"## {section.title}", method.strip(), *(_table(table, figures) for table in section.tables)]
    if section.has_chart and (picture := _chart(section, figures)):
        (page.parent / "charts").mkdir(exist_ok=True)
        (page.parent / "charts" / f"{area}.svg").write_text(picture, encoding="utf-8")
        parts.insert(3, f"![The measurements in the table above](charts/{area}.svg)")
    parts.append(f"From one run of `make bench ARGS={area}` on {machine()}.")

    begin, end = f"<!-- figures: {area} -->", f"<!-- end of figures: {area} -->"
    before, found, rest = text.partition(begin)
    if not found:
        before += "\n"
    after = rest.partition(end)[2] if end in rest else rest or "\n"
    page.write_text(before + "\n\n".join([begin, *parts, end]) + after, encoding="utf-8")
