"""A CPU-bound program of about a quarter of a second, in a sandbox and on the bare interpreter.

The sandbox is already running, under the default limits, and runs the code as a program and as at a REPL.
The bare interpreter is started by a shell that is already running. For `docker` that shell is in a container
of the same image, with no limits and no seccomp filter. Lua's bare interpreter is the host's `lua5.4` both
times, because the sandbox runs the Lua that lupa embeds.
"""

import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks._rivals import expect, image, line_by_line
from benchmarks._section import Headline, Section, Table, on_each_backend
from benchmarks.harness import Report
from toolkit import Session

# The bare command, a program that prints a Fibonacci number, and that number.
PROGRAMS = {
    "python": (
        "python3",
        "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nprint(fib(31))",
        1346269,
    ),
    "lua": (
        "lua5.4",
        "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end print(fib(32))",
        2178309,
    ),
    "lisp": (
        "sbcl --script",
        '(defun fib (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))) (format t "~d~%" (fib 35))',
        9227465,
    ),
    "javascript": (
        "node",
        "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } console.log(String(fib(36)));",
        14930352,
    ),
}


def _measure(report: Report, lang: str, backend: str, folder: Path) -> None:
    command, code, answer = PROGRAMS[lang]
    shell = ["sh"]
    if backend == "docker" and lang != "lua":
        unconfined = ["--network=none", "--security-opt=seccomp=unconfined", "--entrypoint=sh"]
        shell = ["docker", "run", "--rm", "--interactive", *unconfined, image(lang)]
        folder = Path("/tmp")
    elif lang == "python":
        command = shlex.quote(sys.executable) + " -S"  # The sandbox's own, without this environment's hooks.
    file = shlex.quote(str(folder / "program"))
    with Session(lang, backend=backend) as session, line_by_line(*shell) as ask:
        expect(ask(f"printf %s {shlex.quote(code)} >{file}; echo saved"), "saved")
        seconds = report.compare(
            f"{lang} on {backend}",
            {
                # The substitution waits for the interpreter to exit, as `program=True` does.
                "bare": lambda: expect(ask(f'echo "$({command} {file} </dev/null)"'), str(answer)),
                "program": lambda: expect(session.eval(code, program=True).stdout, f"{answer}\n"),
                "REPL": lambda: expect(session.eval(code).stdout, f"{answer}\n"),
            },
            rounds=21,
        )
    for mode in ("program", "REPL"):
        report.ratio(f"{lang} on {backend}: {mode} / bare", seconds[mode] / seconds["bare"], at_most=1.1)


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for backend in ("bubblewrap", "docker"):
            for lang in PROGRAMS:
                _measure(report, lang, backend, Path(folder))


SECTION = Section(
    "CPU-bound code",
    [
        Headline(
            "A CPU-bound Python program",
            "{python on bubblewrap: program}",
            "With no sandbox: {python on bubblewrap: bare}",
        )
    ],
    [
        Table(
            "Runtime",
            on_each_backend(*PROGRAMS),
            {"Bare": "{}: bare", "Program / bare": "{}: program / bare", "REPL / bare": "{}: REPL / bare"},
        )
    ],
)
