"""`toolkit repl`."""

import re
import sys

import typer

from toolkit import runtimes
from toolkit.backends.base import to_stderr
from toolkit.cli import options, prompt, render, target, workspace
from toolkit.cli.iris_options import IrisEnv, IrisServer
from toolkit.errors import ToolkitError

app = typer.Typer()

# Whoever types only this means to leave. An exit from deep in their code is rolled back instead.
_FAREWELL = re.compile(r"\s*(\(([\w-]+:)?(exit|quit)\)|(\w+\.)?(exit|quit)\(\));?\s*", re.IGNORECASE)


@app.command()
@options.flattened
def repl(
    *,
    lang: options.Lang = None,
    session: target.SessionName = None,
    sandbox: options.SandboxFlags,
    furnishing: workspace.WorkspaceFlags,
    artifacts: workspace.Artifacts = None,
    iris_server: IrisServer = False,
    iris_env: IrisEnv = None,
) -> None:
    """Work at a prompt in a sandbox.

    Enter evaluates once the code is whole, and Alt-Enter adds a line. Ctrl-C interrupts and keeps your
    definitions. Ctrl-D leaves.
    """
    asked = sandbox.arguments() | furnishing.arguments()
    at_terminal, exit_code = sys.stdin.isatty(), 0
    with target.opened(
        lang, session, asked, rollback=True, iris_server=iris_server, iris_env=iris_env
    ) as opened:
        workspace.prepare_artifacts(artifacts)
        opened.start()
        runtime = runtimes.find(opened.lang)
        if at_terminal:
            to_stderr(f"{runtime.title}. Ctrl-C interrupts, and Ctrl-D leaves.")
        for code in (prompt.from_terminal if at_terminal else prompt.from_pipe)(runtime):
            if _FAREWELL.fullmatch(code):
                break
            if not code.strip():
                continue
            try:
                result = target.evaluate(opened, code, artifacts=artifacts, lasting=True, patient=at_terminal)
                exit_code = exit_code or render.exit_code(result)
                if result.status == "interrupted" and not at_terminal:
                    break
            except KeyboardInterrupt:
                if not at_terminal:
                    raise
            except ToolkitError as error:
                if not at_terminal:
                    raise
                to_stderr(str(error))
    raise typer.Exit(0 if at_terminal else exit_code)
