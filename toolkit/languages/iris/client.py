"""Carries an operation's requests to a session, and its outcomes back."""

from collections.abc import Awaitable, Callable

from toolkit.languages.iris.operations import HOME, Answer, Operations, Outcome, Request, Steps
from toolkit.languages.iris.server import ServerSession
from toolkit.sessions.session import Session

Plan = Callable[[Operations], Steps]
"""An operation with its arguments."""


class Client:
    def __init__(self, session: Session, namespace: str | None = None) -> None:
        self._session = session
        home = session.server.namespace if isinstance(session, ServerSession) else HOME
        self._operations = Operations(namespace or home, session.limits.max_output)

    def perform(self, plan: Plan, timeout: float | None = None) -> Answer:
        """Raises `ToolkitError` if the arguments are bad, or IRIS cannot be reached."""
        steps = plan(self._operations)
        try:
            request = next(steps)
            while True:
                request = steps.send(self._session._call(request.op, request.args, timeout=timeout))
        except StopIteration as end:
            answer: Answer = end.value
            return answer


async def perform_async(steps: Steps, send: Callable[[Request], Awaitable[Outcome]]) -> Answer:
    try:
        request = next(steps)
        while True:
            request = steps.send(await send(request))
    except StopIteration as end:
        answer: Answer = end.value
        return answer
