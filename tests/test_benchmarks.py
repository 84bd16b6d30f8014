"""The harness reports what it measured, and `--publish` touches only its own part of the page."""

import importlib
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import PAGE, areas
from benchmarks._chart import chart
from benchmarks._publish import SUMMARY_HEAD, publish
from benchmarks._section import Headline, Section, Table
from benchmarks.harness import Figure, Report


@pytest.mark.parametrize(
    ("bounds", "verdict"),
    [
        ({}, ""),
        ({"at_least": 2}, "at least 2: met"),
        ({"at_least": 2.1}, "at least 2.1: MISSED"),
        ({"at_most": 2}, "at most 2: met"),
        ({"at_most": 1.9}, "at most 1.9: MISSED"),
    ],
)
def test_a_target_is_met_or_missed(bounds, verdict):
    assert Figure("area", "name", 2, "x", **bounds).verdict == verdict


def test_rivals_take_turns_and_the_first_call_is_not_timed(monkeypatch):
    clock, order = [0], []
    monkeypatch.setattr("benchmarks.harness.time.perf_counter", lambda: clock[0])

    def rival(name, *durations):
        remaining = list(durations)

        def call():
            order.append(name)
            clock[0] += remaining.pop(0)

        return call

    rivals = {"a": rival("a", 99, 1, 2, 50), "b": rival("b", 99, 7, 5, 6)}
    assert Report("area").compare("title", rivals, rounds=3) == {"a": 2, "b": 6}
    assert "".join(order) == "ab" + "ab" + "ba" + "ab"


def test_a_chart_is_logarithmic_and_keeps_names_as_text():
    figures = [Figure("area", f"<a & {value}>", value, "ms") for value in (0.01, 1, 100)]
    svg = ElementTree.fromstring(chart([*figures, Figure("area", "ratio", 5, "x")]))
    first, second, third = (int(dot.get("cx")) for dot in svg.findall("{*}circle"))
    assert second - first == pytest.approx(third - second, abs=1)
    assert first < second
    assert "<a & 1>" in [text.text for text in svg.findall("{*}text")]


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "performance.md"
    path.write_text(f"# Performance\n\n{SUMMARY_HEAD}\nAn opening.\n")
    return path


def publish_one(page, area, value, method="A method.", **target):
    table = Table("Language", {"Lua": "lua"}, {"Time": "{}: time"})
    section = Section(f"The {area} area", [Headline("A call", "{lua: time}")], [table], has_chart=True)
    figures = [Figure(area, "lua: time", value, "ms", **target), Figure(area, "not chosen", 987, "ms")]
    publish(page, area, method, section, figures)


def test_publishing_again_replaces_one_area_and_its_summary_and_keeps_the_rest(page):
    publish_one(page, "warm", 111, "The old method.")
    page.write_text(page.read_text() + "\nA remark.\n")
    publish_one(page, "idle", 222)
    before = page.read_text()
    summary = "| [A call](#the-warm-area) | 111 ms |  |\n| [A call](#the-idle-area) | 222 ms |  |\n"
    assert f"{SUMMARY_HEAD}{summary}\nAn opening." in before
    assert "| Lua | 111 ms |" in before
    assert "987" not in before
    publish_one(page, "warm", 333, "The new method.")
    assert page.read_text() == before.replace("111 ms", "333 ms").replace("old method", "new method")
    assert ">333<" in (page.parent / "charts" / "warm.svg").read_text()


@pytest.mark.parametrize(("value", "is_short"), [(15, False), (16, True)])
def test_the_page_says_which_targets_are_not_met(page, value, is_short):
    publish_one(page, "idle", value, at_most=15)
    assert "| *Target* | at most 15 |" in page.read_text()
    assert ("Short of the target: Lua (Time)." in page.read_text()) == is_short


@pytest.mark.parametrize("name", areas())
def test_every_area_has_its_section_and_a_row_in_the_summary(name):
    section, text = importlib.import_module(f"benchmarks.{name}").SECTION, PAGE.read_text()
    assert f"\n## {section.title}\n" in text
    assert f"\n| [{section.headlines[0].measure}](#" in text
