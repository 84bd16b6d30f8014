"""Commands in a session's own sandbox."""

from pydantic import Field

from toolkit.protocol.commands import for_command
from toolkit.server.config import Config
from toolkit.server.mcp.answer import Answer
from toolkit.server.mcp.call import Call
from toolkit.server.mcp.tool import Group, Quantity, SessionArguments, Tools

_GUIDE = """\
run-command starts a new bash each time, in the sandbox of `lang`, with that language's files and packages: \
use python for pytest, and typescript for vitest. `python` and the commands of installed packages are on the \
PATH, as are git, patch, diff and make (on bubblewrap, if the host has them). For a shell whose variables \
and folder last, evaluate with lang bash.
End a long job's command with &. The answer names its process. Later answers in that language bring its new \
output, and the first one after it ends gives its exit code, after a rollback too. To wait for process 12, \
run `tail --pid=12 -f /dev/null`: a timeout ends only the wait. `kill 12` stops the job."""

TOOLS = Tools()


class Run(SessionArguments):
    command: str
    lang: str = Field("python", description="Whose files and packages")
    cwd: str | None = None
    env: dict[str, str] | None = None
    stdin: str | None = None
    timeout: Quantity | None = Field(None, description="Seconds")


@TOOLS.add("run-command", "Run a command", networked=True)
async def run_command(call: Call, given: Run) -> Answer:
    """Run a bash command in a session's sandbox. End a long job with &: later answers bring its new output
    and its exit code.
    """
    request = for_command(given.command, cwd=given.cwd, env=given.env, stdin=given.stdin)
    result, _ = await call.run(given.lang, request, given.timeout)
    return call.answer(result)


def group(config: Config) -> Group:
    return Group(TOOLS.offered(config.limits.network), guide=_GUIDE)
