"""The runner as a server sees it: what it answers, and what it notes of all that is not a reply."""

import asyncio
from typing import Any

from toolkit.mcp_client.transport import Client, Message
from toolkit.specs import answers, protocol
from toolkit.specs.checks import Rule
from toolkit.specs.judging import misfits
from toolkit.specs.results import Failure
from toolkit.specs.suite import Suite

MAX_FAULTS = 20
MAX_ASKED = 1000
MAX_CHECKED_MESSAGES = 10_000

Script = dict[str, list[Any]]


class ScriptedClient(Client):
    def __init__(self, suite: Suite) -> None:
        self._folder, self._line = suite.folder, suite.document.line(("server",))
        # The whole spec decides what is offered, so a server acts the same whichever tests are chosen.
        given = [suite.spec.answers, *(case.test.answers for case in suite.cases)]
        self._offered = {kind for each in given for kind in each.model_fields_set}
        self._checked = 0
        self._own: Script = {}
        self.shared: Script = {}
        """The spec's own answers, which hold wherever a test has none."""
        self.asked: Script = {kind: [] for kind in answers.KINDS.values()}
        self.unanswered: set[str] = set()
        self.asked_for_roots = asyncio.Event()
        self.changed: set[str] = set()
        """The lists that the server has said are out of date."""
        self.faults: list[Failure] = []

    def capabilities(self) -> dict[str, Any]:
        details = {"roots": {"listChanged": True}, "elicitation": {"form": {}, "url": {}}}
        return {kind: details.get(kind, {}) for kind in sorted(self._offered)}

    def begin(self, own: Script) -> bool:
        """Start a test's record of what was asked. Return whether the roots have changed."""
        before, self._own = self._script("roots"), own
        self.asked = {kind: [] for kind in self.asked}
        self.asked_for_roots.clear()
        return before != self._script("roots")

    def _script(self, kind: str) -> list[Any]:
        return self._own.get(kind, self.shared.get(kind, []))

    def answer(self, method: str, params: dict[str, Any]) -> Message:
        if (kind := answers.KINDS.get(method)) is None:
            return super().answer(method, params)
        script, turn = self._script(kind), len(self.asked[kind])
        if turn < MAX_ASKED:
            self.asked[kind].append(params)
        if kind == "roots" and kind in self._offered:
            self.asked_for_roots.set()
            return answers.roots_reply(script, self._folder)
        if script:
            return answers.reply(kind, script[min(turn, len(script) - 1)])
        self.unanswered.add(kind)
        return super().answer(method, params)

    def unused(self) -> list[str]:
        """The kinds for which the test has more answers than the server asked for."""
        return [
            kind
            for kind, script in self._own.items()
            if kind != "roots" and len(script) > len(self.asked[kind])
        ]

    def observe(self, message: Message) -> None:
        method = str(message.get("method"))
        if method in ("notifications/tools/list_changed", "notifications/prompts/list_changed"):
            self.changed.add(method.split("/")[1])
        self._checked += 1
        if self._checked <= MAX_CHECKED_MESSAGES:
            schema = Rule(protocol.server_message(method), self._line)
            what = "a request" if "id" in message else "a notification"
            self.note(*misfits("protocol", f"{what} from the server breaks the protocol", schema, message))

    def fault(self, what: str) -> None:
        self.note(Failure("protocol", what, self._line))

    def note(self, *failures: Failure) -> None:
        for failure in failures:
            seen = ((each.message, each.path) for each in self.faults)
            if len(self.faults) < MAX_FAULTS and (failure.message, failure.path) not in seen:
                self.faults.append(failure)
