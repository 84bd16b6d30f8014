"""`toolkit ao`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from toolkit import text
from toolkit.cli import options, render, source
from toolkit.cli.ao.printing import describe, finish, say
from toolkit.cli.target import interruptible
from toolkit.errors import InputError
from toolkit.languages.ao.messages import Message, evaluation, parse_tags

if TYPE_CHECKING:
    from toolkit.languages.ao.processes import Processes

app = options.App(no_args_is_help=True, help="Run AO processes: offline, or with --network on an AO network.")

Process = Annotated[str, Argument(metavar="PROCESS", help="Its id, or a local process's name.")]
Sender = Annotated[
    str | None,
    Option("--from", metavar="ADDRESS", help="Send as this address or local process. Default: you."),
]
_network = partial(options.in_panel, "Network")


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where the processes are, and how to print what they do."""

    as_json: options.Json = False
    backend: options.Backend = None
    timeout: Annotated[
        str | None, Option(metavar="TIME", help="For a message and all that follows from it. Default: 30s.")
    ] = None
    memory: Annotated[str | None, Option(metavar="SIZE", help="For local processes. Default: 512M.")] = None
    max_output: Annotated[str | None, Option(metavar="SIZE", help="Kept of each text. Default: 1M.")] = None
    network: Annotated[
        bool,
        Option(
            "--network",
            help="Use an AO network. Messages there are public and permanent.",
            rich_help_panel="Network",
        ),
    ] = False
    wallet: Annotated[str | None, _network("FILE", "The key that signs.")] = None
    mu_url: Annotated[str | None, _network("URL", "The messenger unit.")] = None
    cu_url: Annotated[str | None, _network("URL", "The compute unit.")] = None
    graphql_url: Annotated[str | None, _network("URL", "The gateway's GraphQL endpoint.")] = None

    def _connect(self, **more: str | None) -> "Processes":
        limits = options.SandboxFlags(
            timeout=self.timeout, memory=self.memory, max_output=self.max_output
        ).limits
        given = {name: getattr(self, name) for name in ("wallet", "mu_url", "cu_url", "graphql_url")} | more
        if self.network:
            from toolkit.languages.ao import network, relay

            return network.NetworkProcesses(relay.configure(**given), limits=limits, backend=self.backend)
        if stray := [name for name, value in given.items() if value is not None]:
            raise InputError(
                f"--{stray[0].replace('_', '-')} is for the network. Add --network, or leave it out."
            )
        from toolkit.languages.ao.local import LocalProcesses

        return LocalProcesses(limits=limits, backend=self.backend)

    @contextmanager
    def open(self, **more: str | None) -> Iterator["Processes"]:
        with self._connect(**more) as processes, interruptible(processes.interrupt):
            yield processes


@dataclass(frozen=True, kw_only=True)
class Content:
    """What a message holds."""

    tag: Annotated[
        list[str] | None, Option("--tag", "-t", metavar="NAME=VALUE", help="Add a tag. Repeat it for more.")
    ] = None
    data: Annotated[str | None, Option(metavar="TEXT", help="The message's data.")] = None
    file: Annotated[
        Path | None,
        Option("--file", "-f", metavar="FILE", help="Read the data from this text file, or - for stdin."),
    ] = None
    sender: Sender = None

    def message(self, action: str | None = None) -> Message:
        if self.data is not None and self.file is not None:
            raise InputError("Give the data with --data or with --file, not both.")
        data = self.data or ""
        if self.file is not None:
            content = source.read_input(self.file, stdin_is_taken=False)
            data = text.decode(content or b"", str(self.file))
        if action and "=" in action:
            raise InputError(f"{action!r:.60} looks like a tag, not an action. Put --tag before it.")
        tags = [*([("Action", action)] if action else []), *parse_tags(self.tag or ())]
        return Message(tags, data, self.sender)


Action = Annotated[str | None, Argument(metavar="[ACTION]", help="The value of the Action tag.")]


@app.command(cls=source.CodeCommand)
def spawn(
    *,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="What to call it.")] = None,
    content: Content,
    module: Annotated[str | None, _network("ID", "The module to run. Default: aos.")] = None,
    scheduler: Annotated[str | None, _network("ADDRESS", "The scheduler.")] = None,
    place: Place,
) -> None:
    """Create a process, and print its id."""
    message = content.message()
    with place.open(module=module, scheduler=scheduler) as processes:
        outcome = processes.spawn(message, name)
    if not place.as_json and outcome.status == "ok":
        print(outcome.process)
        outcome.output, outcome.messages, outcome.spawns, outcome.deliveries = "", [], [], []
    finish(outcome, place.as_json)


@app.command("eval", cls=source.CodeCommand)
def evaluate(
    *,
    process: Process,
    code: source.Code = None,
    file: source.File = None,
    sender: Sender = None,
    place: Place,
) -> None:
    """Evaluate Lua in a process."""
    message = evaluation(source.read_code(code, file), sender)
    with place.open() as processes:
        finish(processes.send(process, message), place.as_json)


@app.command(cls=source.CodeCommand)
def send(*, process: Process, action: Action = None, content: Content, place: Place) -> None:
    """Send a message, and print what came of it."""
    message = content.message(action)
    with place.open() as processes:
        finish(processes.send(process, message), place.as_json, show_id=True)


@app.command(cls=source.CodeCommand)
def dry_run(*, process: Process, action: Action = None, content: Content, place: Place) -> None:
    """Print what a message would do, and change nothing."""
    message = content.message(action)
    with place.open() as processes:
        finish(processes.send(process, message, dry=True), place.as_json)


@app.command(cls=source.CodeCommand)
def result(
    *,
    process: Process,
    message: Annotated[str, Argument(metavar="MESSAGE", help="The message's id.")],
    place: Place,
) -> None:
    """Print what came of an earlier message."""
    with place.open() as processes:
        finish(processes.result(process, message), place.as_json)


@app.command(cls=source.CodeCommand)
def inbox(
    *,
    process: Process,
    owner: Annotated[
        str | None, Option(metavar="ADDRESS", help="The process's owner, if that has changed or is not you.")
    ] = None,
    place: Place,
) -> None:
    """Print the newest 100 messages that no handler took."""
    with place.open() as processes:
        entries = processes.inbox(process, owner)
    if place.as_json:
        render.print_json(entries)
    for entry in () if place.as_json else entries:
        say(f"<- {entry['from']} {describe(entry)}")


@app.command("list")
def list_processes(as_json: options.Json = False) -> None:
    """List the local processes."""
    from toolkit.languages.ao.store import Store

    rows = [{"name": entry.name, "process": entry.id, "owner": entry.owner} for entry in Store().entries()]
    if as_json:
        render.print_json(rows)
    else:
        render.print_table(
            ("NAME", "PROCESS", "OWNER"), ([cell or "-" for cell in row.values()] for row in rows)
        )


@app.command()
def remove(processes: Annotated[list[str], Argument(metavar="PROCESS...", help="Names or ids.")]) -> None:
    """Delete local processes."""
    from toolkit.languages.ao.store import Store

    Store().remove(processes)


@app.command()
def wallet(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write it. It must not exist.")],
) -> None:
    """Create a key that only you can read, and print its address."""
    from toolkit.languages.ao.wallet import create

    print(create(file).address)
