"""Prints what came of an AO message: results on stdout, the rest on stderr."""

import json
import sys
from typing import Any, NoReturn

import typer

from toolkit.cli import render
from toolkit.errors import ToolkitError
from toolkit.languages.ao.outcome import Outcome, plain
from toolkit.text import printable

_EXIT_CODES = render.EXIT_CODES | dict.fromkeys(("unknown", "no_result"), ToolkitError.exit_code)
_USUAL_TAGS = {"Data-Protocol", "Variant", "Type", "SDK", "Module", "Scheduler", "Authority"}
_USUAL_TAGS |= {"Reference", "X-Reference", "From-Module", "From-Process"}


def say(line: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    shown = printable(line) + "\x1b[0m" * ("\x1b" in line) if stream.isatty() else plain(line)
    print(shown, file=stream, flush=True)


def describe(entry: dict[str, Any]) -> str:
    """A message on one line, without the tags that every message has."""
    tags = {name: value for name, value in entry["tags"].items() if name not in _USUAL_TAGS}
    parts = [tags, entry["data"]] if entry["data"].strip() else [tags]
    return " ".join(json.dumps(part, ensure_ascii=False, sort_keys=True) for part in parts)


def _show(outcome: Outcome, prefix: str = "") -> None:
    if outcome.output:
        say(prefix + outcome.output.removesuffix("\n"))
    for entry in outcome.messages:
        say(f"{prefix}-> {entry['target']} {describe(entry)}")
    for entry in outcome.spawns:
        say(f"{prefix}-> spawn {describe(entry)}")
    for delivery in outcome.deliveries:
        if delivery.message == delivery.process and delivery.status == "ok":
            say(f"spawned {delivery.process}")
        else:
            _show(delivery, f"[{delivery.process[:8]}] ")


def finish(outcome: Outcome, as_json: bool, *, show_id: bool = False) -> NoReturn:
    if as_json:
        render.print_json(outcome.to_dict())
    else:
        _show(outcome)
        if show_id and outcome.message and not outcome.error:
            say(f"message {outcome.message}", err=True)
        for warning in outcome.warnings + ["Some output was left out."] * outcome.truncated:
            say(f"warning: {warning}", err=True)
        if outcome.error:
            say(f"{'LuaError' if outcome.status == 'error' else 'toolkit'}: {outcome.error}", err=True)
    raise typer.Exit(_EXIT_CODES.get(outcome.status, 1))
