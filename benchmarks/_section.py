"""What an area shows on the performance page.

An area measures more than a reader wants, such as the timings that exist only to make a ratio fair. Its
`SECTION` picks figures by name, and lays them out.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.harness import Figure

LANGUAGE_TITLES = {"python": "Python", "lua": "Lua", "lisp": "Lisp", "javascript": "JavaScript"}

Figures = Mapping[str, Figure]


@dataclass(frozen=True)
class Table:
    corner: str
    """The heading of the first column."""
    rows: Mapping[str, str]
    """Each row's label, and the words that replace `{}` in the names of its figures."""
    columns: Mapping[str, str]
    """Each column's heading, and the name of its figures."""

    def cells(self, figures: Figures) -> Iterator[tuple[str, dict[str, Figure]]]:
        """Yield each row's label, with its figures by heading."""
        for label, words in self.rows.items():
            yield label, {heading: figures[name.format(words)] for heading, name in self.columns.items()}


@dataclass(frozen=True)
class Headline:
    """A row of the summary. In `ours` and `rival`, `{NAME}` stands for the figure of that name."""

    measure: str
    ours: str
    rival: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    headlines: Sequence[Headline]
    tables: Sequence[Table]
    has_chart: bool = False
    """Whether to draw the first table too. That helps where its figures differ many times over."""


def languages(*names: str) -> dict[str, str]:
    """Return a row for each language."""
    return {LANGUAGE_TITLES[name]: name for name in names}


def on_each_backend(*names: str, words: str = "{} on {}") -> dict[str, str]:
    """Return a row for each language on each backend. Their names replace the two `{}` in `words`."""
    return {
        f"{LANGUAGE_TITLES[name]} on `{backend}`": words.format(name, backend)
        for backend in ("bubblewrap", "docker")
        for name in names
    }


BACKEND_ROWS = {"`bubblewrap`": "bubblewrap", "`docker`": "docker"}
