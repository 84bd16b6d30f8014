"""Jobs a second from `toolkit batch`, each a program that prints `1+2`, with one running on each core.

A rate is taken between the first and the last result of a whole run of the command, so it leaves out the
command's start and counts all else: reading jobs, starting and ending sandboxes, and writing results. The
rival is `docker run --rm --network none` of the same interpreter in the same image, as many at a time; for
Lua, whose image has no `lua`, that is the command that runs a Lua program there. Rivals take turns, and
each figure is the median of five.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks._rivals import expect, image
from benchmarks._section import Headline, Section, Table, languages
from benchmarks.harness import Report
from toolkit import Limits, runtimes
from toolkit.sessions.pool import cores

PROGRAMS = {"python": "print(1+2)", "lua": "print(1+2)", "lisp": "(print (+ 1 2))"}
# The backend and the isolation; the jobs in one run, for each core; the target.
MODES = (("bubblewrap", "sandbox", 30, 5), ("bubblewrap", "process", 300, 50), ("docker", "process", 300, 50))
RIVAL = "docker run --rm"


def _rate(outputs: Iterable[str], count: int) -> float:
    """The first of each core's jobs is not counted: it ends as the clock starts."""
    ends = []
    for output in outputs:
        ends.append(time.perf_counter())
        expect(output.strip(), "3")
    expect(len(ends), count)
    return (count - cores()) / (ends[-1] - ends[cores() - 1])


def _batch(lang: str, backend: str, isolation: str, count: int) -> float:
    command = [str(Path(sys.executable).with_name("toolkit")), "batch", "-", "--backend", backend]
    command += ["--isolation", isolation]
    with tempfile.TemporaryFile("w+") as jobs:
        for id in range(count):
            print(json.dumps({"id": id, "lang": lang, "code": PROGRAMS[lang]}), file=jobs)
        jobs.seek(0)
        with subprocess.Popen(
            command, stdin=jobs, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as batch:
            assert batch.stdout
            return _rate((json.loads(line)["stdout"] for line in batch.stdout), count)


def _docker_run(lang: str, count: int) -> float:
    program = runtimes.find(lang).launch(Limits())["program"]
    first, *rest = {
        "python": ["python3", "-c", PROGRAMS[lang]],
        "lisp": ["sbcl", "--noinform", "--non-interactive", "--eval", PROGRAMS[lang]],
        "lua": ["sh", "-c", f"echo '{PROGRAMS[lang]}' >/tmp/f; exec \"$@\"", "sh", *program[:-1], "/tmp/f"],
    }[lang]
    command = ["docker", "run", "--rm", "--network=none", f"--entrypoint={first}", image(lang), *rest]

    def one(_: int) -> str:
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)

    with ThreadPoolExecutor(cores()) as threads:
        return _rate(threads.map(one, range(count)), count)


def run(report: Report) -> None:
    for lang in PROGRAMS:
        rivals: dict[str, Callable[[], float]] = {RIVAL: partial(_docker_run, lang, 6 * cores())}
        targets = {}
        for backend, isolation, each, target in MODES:
            name = f"{backend}, {isolation}"
            rivals[name], targets[name] = partial(_batch, lang, backend, isolation, each * cores()), target
        turns = [{name: rival() for name, rival in rivals.items()} for _ in range(1 if report.quick else 5)]
        rates = {name: statistics.median(turn[name] for turn in turns) for name in rivals}
        for name, rate in rates.items():
            report.figure(f"{lang}: {name}", rate, "jobs/s")
        for name, target in targets.items():
            report.ratio(f"{lang}: {name} / {RIVAL}", rates[name] / rates[RIVAL], at_least=target)


_COLUMNS = {f"`{backend}`, `{mode}`": f"{{}}: {backend}, {mode}" for backend, mode, *_ in MODES}
SECTION = Section(
    "Fresh jobs",
    [
        Headline(
            "Python jobs, each in a new sandbox",
            "{python: bubblewrap, sandbox}",
            "`docker run --rm`: {python: docker run --rm}",
        ),
        Headline(
            "Python jobs, with `--isolation process`",
            "{python: bubblewrap, process}; on `docker`, {python: docker, process}",
            "The same",
        ),
    ],
    [
        Table("Language", languages(*PROGRAMS), {f"`{RIVAL}`": f"{{}}: {RIVAL}", **_COLUMNS}),
        Table(
            f"Speed-up over `{RIVAL}`",
            languages(*PROGRAMS),
            {heading: f"{name} / {RIVAL}" for heading, name in _COLUMNS.items()},
        ),
    ],
    has_chart=True,
)
