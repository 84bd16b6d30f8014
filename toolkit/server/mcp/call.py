"""One tool call, with results in the words that a model reads."""

from typing import Any

from toolkit.protocol.requests import Operation, Request, as_bytes, for_code
from toolkit.result import Result
from toolkit.server import call
from toolkit.server.mcp import render
from toolkit.server.mcp.answer import Answer
from toolkit.sessions.interpreter import Outcome


class Call(call.Call):
    async def run(self, lang: str, request: Request, timeout: float | str | None = None) -> Outcome:
        outcome = await super().run(lang, request, timeout)
        if words := render.state_in_words(outcome.result):
            # A tool that shows only its `data` must still tell the caller.
            self.note(outcome.result.reason or words)
            self.note(words)
        return outcome

    async def eval(
        self, lang: str, code: str, *, timeout: float | str | None = None, stdin: str | None = None
    ) -> Result:
        return (await self.run(lang, for_code(code, stdin=stdin), timeout)).result

    async def op(
        self,
        lang: str,
        name: str,
        arguments: dict[str, Any] | None = None,
        *,
        timeout: float | str | None = None,
        stdin: str | None = None,
    ) -> Outcome:
        request = Operation(name, arguments or {}, stdin=as_bytes(stdin or "", "stdin"))
        return await self.run(lang, request, timeout)

    def answer(self, result: Result) -> Answer:
        """Return a result in the words that `evaluate` uses."""
        return render.answer(result, self.max_output, structured=self.config.structured)
