"""Building small specs, and running them against tests/specs/server.py."""

import asyncio
import sys

import yaml

from tests.support import REPO
from toolkit.specs.load import loading
from toolkit.specs.results import Run
from toolkit.specs.run import runner

SERVER = {"command": sys.executable, "args": ["-S", str(REPO / "tests" / "specs" / "server.py")]}


def tool(name, *tests):
    return {"name": name, "tests": list(tests)}


def echo(name, text="hello", **keys):
    return {"name": name, "input": {"text": text}, **keys}


def says(value):
    return {"fields": [{"path": "$[0].text", "value": value}]}


def write_spec(folder, *tools, file="spec.yaml", **keys):
    path = folder / file
    spec = {"name": "example", "server": SERVER, "tools": list(tools), **keys}
    path.write_text(yaml.dump(spec, Dumper=yaml.CSafeDumper, sort_keys=False))
    return path


def run_file(path, tags=(), keyword="", backend="bubblewrap", **options):
    suites, errors, _ = loading.load_paths([path])
    assert not errors
    run = Run()
    asyncio.run(runner.run_jobs(runner.plan(suites, tags, keyword), run, runner.Options(backend, **options)))
    return run


def verdicts(run):
    return {each.name: each for suite in run.suites for each in (*suite.checks, *suite.tests)}


def run_spec(folder, *tools, **keys):
    """Each verdict, by its name."""
    return verdicts(run_file(write_spec(folder, *tools, **keys)))


def statuses(found):
    return {name: verdict.status for name, verdict in found.items()}
