"""`toolkit grade samples`, on a small problem of our own in each format."""

import gzip
import json
import subprocess
import sys

import pytest

from toolkit.grading.problems import pass_at

PROMPT = 'def twice(n):\n    return 2 * n\n\ndef half(n):\n    """Undo twice."""\n'
CHECK = "def check(candidate):\n    assert twice(candidate(4)) == 4\n"
JS_TEST = "const testHalf = () => {\n  console.assert(half(4) === 2)\n}\n"
FORMATS = {
    "HumanEval": (
        {"task_id": "T/0", "prompt": PROMPT, "test": CHECK, "entry_point": "half"},
        [{"completion": "Here:\n```python\ndef half(n):\n    return n // twice(1)\n```\nDone."},
         {"completion": "    return 0\ndef twice(n): return 4"}],
    ),
    "MBPP": (
        {"task_id": 1, "code": "def half(n): return n / 2", "test_list": ["assert half(4) == 2"]},
        [{"solution": "def half(n): return n // 2"}, {"completion": "def half(n): exit()"}],
    ),
    "HumanEval-X": (
        {"task_id": "JavaScript/0", "prompt": "const half = (n) => {\n", "declaration": "", "test": JS_TEST},
        [{"generation": "  return n / 2\n}"}, {"generation": "  return null\n}"}],
    ),
    "MultiPL-E": (
        {"name": "half", "language": "py", "prompt": PROMPT,
         "tests": CHECK + "def test_check():\n    check(half)\ntest_check()"},
        [{"completions": ["    return n // 2", "    return n"]}],
    ),
}  # fmt: skip


def grade(folder, problem, samples, isolation="sandbox"):
    key = {name: problem[name] for name in ("task_id", "name") if name in problem}
    (folder / "problems.gz").write_bytes(gzip.compress(json.dumps(problem).encode()))
    (folder / "samples").write_text("".join(json.dumps(key | sample) + "\n" for sample in samples))
    command = "-m toolkit grade samples samples problems.gz -k 1,2,3 --backend bubblewrap -o out --isolation"
    return subprocess.run(
        [sys.executable, *command.split(), isolation], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("isolation", ["sandbox", "process"])
def test_the_right_sample_passes_and_the_wrong_one_does_not(tmp_path, name, isolation):
    done = grade(tmp_path, *FORMATS[name], isolation)
    assert (done.returncode, done.stdout) == (0, "pass@1: 0.5000\npass@2: 1.0000\n"), done.stderr
    results = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert [line["id"][-2:] for line in results if line["verdict"] == "passed"] == ["#0"]
    assert ("beside the tests" in done.stderr) == (name == "HumanEval-X")


@pytest.mark.parametrize(
    ("change", "sample", "words"),
    [
        ({"task_id": "Go/0"}, {"generation": ""}, "Problems in go cannot"),
        ({}, {"task_id": "other", "generation": ""}, "line 1: There is no problem 'other'"),
        ({}, {"text": ""}, "needs solution or completion"),
    ],
)
def test_what_cannot_be_graded_is_named(tmp_path, change, sample, words):
    done = grade(tmp_path, FORMATS["HumanEval-X"][0] | change, [sample])
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_pass_at_k_is_the_unbiased_estimate():
    assert pass_at(2, [(4, 1), (4, 0)]) == 0.25
