"""Proves that spawn, eval, send and result work on a network, with one new process and three messages."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass

from toolkit.languages.ao.messages import Message, evaluation
from toolkit.languages.ao.outcome import Outcome, plain
from toolkit.languages.ao.processes import Processes


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def _check(name: str, outcome: Outcome, found: object, wanted: object) -> Check:
    if outcome.status != "ok":
        return Check(name, False, outcome.error or outcome.status)
    if found != wanted:
        return Check(name, False, f"Expected {wanted!r}, and got {found!r:.200}.")
    return Check(name, True, f"message {outcome.message}")


def checks(processes: Processes) -> Iterator[Check]:
    """Each check needs those before it, so stop at one that fails. No answer can be an echo or an old one."""
    spawned = processes.spawn(Message(), "toolkit-selftest")
    process = spawned.process
    yield Check("spawn", spawned.status == "ok", spawned.error or f"process {process}")

    first, second = secrets.randbelow(10**6), secrets.randbelow(10**6)
    reply = "message.reply({ Data = tostring(Kept + math.tointeger(message.Data + 0)) })"
    code = f"Kept = {first} Handlers.add('add', 'Add', function(message) {reply} end) return Kept + 1"
    evaluated = processes.send(process, evaluation(code))
    yield _check("eval", evaluated, plain(evaluated.output), str(first + 1))

    sent = processes.send(process, Message([("Action", "Add")], str(second)))
    yield _check("send", sent, [each["data"] for each in sent.messages], [str(first + second)])

    again = processes.result(process, evaluated.message or "")
    yield _check("result", again, plain(again.output), str(first + 1))

    failed = processes.send(process, evaluation("error('self' .. 'test')"))
    if failed.status == "error" and "selftest" in (failed.error or ""):
        yield Check("error", True, "a Lua error is reported as one")
    else:
        yield Check("error", False, failed.error or "A Lua error was reported as a success.")
