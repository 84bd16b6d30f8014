"""`toolkit batch`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from toolkit import backends
from toolkit.backends.base import to_stderr
from toolkit.cli import options, render
from toolkit.cli.workspace import EachLanguageFlags
from toolkit.errors import InputError, ToolkitError
from toolkit.text import printable
from toolkit.units import format_count

if TYPE_CHECKING:
    from toolkit.batch.run import Runner, Tally
    from toolkit.batch.source import Source

app = typer.Typer()
_INTERRUPTED = render.EXIT_CODES["interrupted"]


@contextmanager
def _progress(source: "Source", out: Path | None) -> Iterator[Callable[[int, str | None], None]]:
    """Reports each line's fault, under a bar if there is a terminal that the results do not fill."""

    def report(number: int, fault: str | None) -> None:
        if fault:
            to_stderr(printable(f"{source.name}, line {number}: {fault}"))

    if not os.isatty(2) or (out is None and os.isatty(1)):
        yield report
        return
    from rich import console, progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    screen = console.Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, console=screen, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=source.count())

        def advance(number: int, fault: str | None) -> None:
            report(number, fault)
            bar.advance(task)

        yield advance


def _summarise(tally: "Tally", seconds: float) -> None:
    total = tally.outcomes.total()
    earlier = f", {tally.earlier} of them from before" if tally.earlier else ""
    print(f"{format_count(total, 'result')} in {seconds:.1f} s{earlier}", file=sys.stderr)
    rows = sorted(tally.outcomes.items(), key=lambda row: (-row[1], row[0]))
    for name, count in (*rows, ("bad lines", tally.bad), ("not finished", tally.unfinished)):
        if count:
            print(f"  {printable(name):<15}{count:>8}", file=sys.stderr)


@app.command()
@options.flattened
def batch(
    *,
    file: Annotated[Path, Argument(metavar="JOBS.jsonl", help="One job a line, or - for stdin.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Write the results here. Default: stdout.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Run only the jobs that --out lacks.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what --out holds.")] = False,
    jobs: Annotated[
        int | None,
        Option("--jobs", "-j", metavar="N", min=1, max=1024, help="How many at once. Default: one a core."),
    ] = None,
    isolation: Annotated[
        str,
        Option(
            metavar="MODE",
            help="sandbox: a new one for each job. process: faster, in sandboxes wiped between jobs.",
        ),
    ] = "sandbox",
    root: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder whose files jobs may name. Default: that of JOBS.jsonl."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster, with --jobs for each node.")
    ] = None,
    sandbox: options.SandboxFlags,
    furnishing: EachLanguageFlags,
) -> None:
    """Run many programs, each in a clean sandbox, and grade their output.

    A job is a line such as {"id": 1, "lang": "python", "code": "print(1)"}. It may lower the limits given
    here, but never raise them.
    """
    from toolkit.batch.results import Results
    from toolkit.batch.run import Batch, Tally
    from toolkit.batch.source import Source
    from toolkit.grading.grader import Machine, Setup
    from toolkit.grading.job import JobReader

    began, tally = monotonic(), Tally()
    out = None if str(out) == "-" else out
    setup = Setup(isolation.lower(), sandbox.choice, furnishing.workspaces())
    with ExitStack() as stack:
        # All that can be refused comes before the results file is touched.
        source = stack.enter_context(closing(Source(file, root)))
        source.refuse_as_output(out)
        reader = JobReader(sandbox.limits, source.root)
        runner: Runner = Machine(jobs, setup)
        if ray is None:
            backends.choose(sandbox.choice)
        else:
            from toolkit.batch.cluster import Cluster

            runner = Cluster(ray, jobs, setup, lambda text: to_stderr(printable(text)))
        stack.callback(runner.close)
        results = stack.enter_context(closing(Results(out, resume=resume, overwrite=overwrite)))
        try:
            with _progress(source, out) as on_line:
                Batch(reader, results, tally, on_line).run(source.lines, runner)
            code = tally.exit_code
        except KeyboardInterrupt:
            to_stderr("Interrupted.")
            code = _INTERRUPTED
        except InputError:
            raise
        except ToolkitError as error:
            to_stderr(str(error))
            code = error.exit_code
    _summarise(tally, monotonic() - began)
    if results.resumable and code in (_INTERRUPTED, ToolkitError.exit_code):
        to_stderr(f"The results in {out} are safe. Give --resume to run the rest.")
    raise typer.Exit(code)
