"""What is particular to Python's REPL."""

import pytest

from toolkit import Session


@pytest.fixture(scope="module")
def session(backend):
    with Session("python", backend=backend) as session:
        yield session


@pytest.mark.parametrize(
    ("steps", "value"),
    [
        (["import pickle\nclass P: n = 1", "pickle.loads(pickle.dumps(P())).n"], "1"),
        (
            [
                "import multiprocessing\ndef square(n): return n * n",
                "with multiprocessing.Pool(2) as pool: squares = pool.map(square, [1, 2])\nsquares",
            ],
            "[1, 4]",
        ),
        (
            [
                "from concurrent.futures import ProcessPoolExecutor\ndef double(n): return 2 * n",
                "with ProcessPoolExecutor(1) as pool: four = pool.submit(double, 2).result()\nfour",
            ],
            "4",
        ),
        (
            [
                "import asyncio; task = asyncio.ensure_future(await asyncio.sleep(0, asyncio.sleep(0, 5)))",
                "await task",
            ],
            "5",
        ),
        (["import asyncio", "asyncio.run(asyncio.sleep(0, 6))"], "6"),
        (["6 * 7", "_ + 1"], "43"),
        (["import inspect\ndef f():\n    return 1", "inspect.getsource(f)"], r"'def f():\n    return 1\n'"),
        (
            ["from __future__ import annotations", "def g(a: Unknown): pass\ng.__annotations__"],
            "{'a': 'Unknown'}",
        ),
        (["__name__  # a comment"], "'__main__'"),
        (["1; 2"], "2"),
        (["*[1], 2"], "(1, 2)"),
        (["open('beside.py', 'w').write('n = 7')", "import beside; beside.n"], "7"),
    ],
)
def test_values(session, steps, value):
    results = [session.eval(step) for step in steps]
    assert [result.error for result in results] == [None] * len(steps)
    assert results[-1].values == [value]


def test_a_traceback_shows_lines_from_earlier_evaluations(session):
    session.eval("import json\ndef parse(text):\n    return json.loads(text)")
    error = session.eval("parse('{')").error
    assert error.type == "JSONDecodeError"
    assert [frame.splitlines()[1].strip() for frame in error.backtrace] == [
        "parse('{')",
        "return json.loads(text)",
    ]


def test_a_syntax_error_anywhere_means_that_nothing_runs(session):
    result = session.eval("print('ran')\nreturn 1")
    assert (result.error.type, result.stdout) == ("SyntaxError", "")


@pytest.mark.parametrize("code", ["1 is 1", "1 is 1; 2", "1if 1 else 2; 3"])
def test_a_compiler_warning_is_given_once(session, code):
    session.eval("import warnings; warnings.simplefilter('always')")
    assert len(session.eval(code).warnings) == 1


def test_input_that_was_not_read_is_not_kept(session):
    assert session.eval("input()", stdin="a\nb\n").values == ["'a'"]
    assert session.eval("input()").error.type == "EOFError"
    assert session.eval("input()", stdin="c\n").values == ["'c'"]


def test_the_result_has_the_interpreters_version(session):
    result = session.eval("import platform; print('Python', platform.python_version(), end='')")
    assert result.version == result.stdout
