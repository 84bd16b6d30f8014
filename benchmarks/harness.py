"""Timing and reporting.

A time alone says more about the machine than about the code. So rivals take turns within one run, where
load falls on all of them alike, and each target is a ratio of their medians.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figure:
    area: str
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        """Whether the target holds, or None without one."""
        if self.at_least is None and self.at_most is None:
            return None
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def digits(self) -> str:
        return f"{self.value:,.0f}" if abs(self.value) >= 99.95 else f"{self.value:#.3g}"

    @property
    def target(self) -> str:
        """The target in words, or nothing without one."""
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        return " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)

    @property
    def verdict(self) -> str:
        """The target and whether it holds, or nothing without one."""
        return self.target and f"{self.target}: {'met' if self.met else 'MISSED'}"

    def __str__(self) -> str:
        return f"  {self.name:<62} {self.digits:>9} {self.unit:<6} {self.verdict}".rstrip()


@dataclass
class Report:
    """Collects one area's figures, and prints each as it arrives."""

    area: str
    quick: bool = False
    figures: list[Figure] = field(default_factory=list)

    def compare(
        self, title: str, rivals: Mapping[str, Callable[[], object]], *, rounds: int = 15, calls: int = 1
    ) -> dict[str, float]:
        """Report and return each rival's median seconds for one call.

        After one call each that is not timed, the rivals take `rounds` turns of `calls` calls in a row.
        """
        names = list(rivals)
        samples: dict[str, list[float]] = {name: [] for name in names}
        for call in rivals.values():
            call()
        for turn in range(min(rounds, 2) if self.quick else rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                call = rivals[name]
                for _ in range(calls):
                    start = time.perf_counter()
                    call()
                    samples[name].append(time.perf_counter() - start)
        medians = {name: statistics.median(times) for name, times in samples.items()}
        for name, seconds in medians.items():
            self.figure(f"{title}: {name}", seconds * 1000, "ms")
        return medians

    def ratio(
        self, name: str, value: float, *, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        self.figure(name, value, "x", at_least=at_least, at_most=at_most)

    def figure(
        self,
        name: str,
        value: float,
        unit: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        figure = Figure(self.area, name, value, unit, at_least, at_most)
        self.figures.append(figure)
        print(figure, flush=True)
