"""Holding a server to the protocol, and to what it declares about itself.

A fault in a test's reply fails that test. Any other goes to the client's `faults`, for a check of its own.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from toolkit.mcp_client.connection import STATELESS_VERSION, Connection, NoReply
from toolkit.mcp_client.reply import Reply
from toolkit.mcp_client.server import PING_TIMEOUT
from toolkit.mcp_client.transport import ServerError
from toolkit.specs import protocol
from toolkit.specs.checks import Checks, Rule
from toolkit.specs.findings import nearest
from toolkit.specs.judging import misfits
from toolkit.specs.results import Failure, Verdict
from toolkit.specs.run.client import ScriptedClient

_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602
_UNKNOWN = re.compile(r"unknown|not found|no such|not exist|unrecogni[sz]ed|not (available|registered)", re.I)


def _says_unknown(checks: Checks, kind: str, name: str) -> tuple[bool, bool]:
    """Return whether a test expects the error for an unknown name, and whether it can mean nothing else."""
    said = [rule.value for rule in (checks.error_code, checks.error_text) if rule]
    for field in checks.fields:
        said += [rule.value for key, rule in field.rules.items() if key in ("value", "contains", "pattern")]
    texts = [text.lower() for text in said if isinstance(text, str)]
    plainly = _METHOD_NOT_FOUND in said or any(kind in text or name.lower() in text for text in texts)
    return plainly or _INVALID_PARAMS in said or any(map(_UNKNOWN.search, texts)), plainly


class Conformance:
    def __init__(self, client: ScriptedClient, line: int, timeout: float) -> None:
        self._client, self._line, self._timeout = client, line, timeout
        self._connection: Connection | None = None
        self._lists: dict[str, dict[str, Any] | None] = {}
        self._reading = asyncio.Lock()

    def _breaches(self, method: str, reply: Reply, line: int) -> Iterator[Failure]:
        stateless = bool(self._connection and self._connection.version == STATELESS_VERSION)
        message = f"the reply to {method} breaks the protocol"
        if reply.envelope is not None:
            yield from misfits("protocol", message, Rule(protocol.ENVELOPE, line), reply.envelope)
        schema = protocol.ERROR if reply.result is None else protocol.RESULTS[stateless][method]
        yield from misfits("protocol", message, Rule(schema, line), reply.whole)

    async def declaration(self, connection: Connection, group: str, name: str) -> dict[str, Any] | None:
        """Read what the server declares in `tools`, `prompts` or `resources`, and return one name's entry."""
        async with self._reading:
            if connection is not self._connection:
                self._connection, self._lists = connection, {}
                method = "server/discover" if connection.version == STATELESS_VERSION else "initialize"
                self._client.note(*self._breaches(method, connection.greeting, self._line))
            known = self._lists.get(group)
            # A server may add a name without saying so.
            missing = known is not None and name not in known
            if group not in self._lists or group in self._client.changed or missing:
                self._client.changed.discard(group)
                if connection.capabilities.get(group) is None:
                    self._client.fault(f"the server does not declare the capability '{group}'")
                self._lists[group] = await self._read(connection, group)
            return (self._lists[group] or {}).get(name)

    async def _read(self, connection: Connection, group: str) -> dict[str, Any] | None:
        """Return the entries by name, or None if they cannot be had."""
        entries: dict[str, Any] = {}
        try:
            if group == "resources":  # These may be many, and need not be listed, so one page will do.
                for method in ("resources/list", "resources/templates/list"):
                    reply = await connection.request(method, {}, self._timeout)
                    self._client.note(*self._breaches(method, reply, self._line))
                return None
            async for reply in connection.pages(f"{group}/list", self._timeout):
                self._client.note(*self._breaches(f"{group}/list", reply, self._line))
                page = reply.whole.get(group)
                if not isinstance(page, list):
                    return None
                for entry in page:
                    if isinstance(entry, dict) and isinstance(entry.get("name"), str):
                        self._add(entries, entry, group)
        except ServerError as error:
            self._client.fault(f"the server's {group} could not be listed: {error}")
            return None
        return entries

    def _add(self, entries: dict[str, Any], entry: dict[str, Any], group: str) -> None:
        # The import is slow, so it waits for the server's start.
        from toolkit.specs.schemas import dangling_ref, mistake

        name = entry["name"]
        if name in entries:
            message = f"two of the server's {group} have one name"
            self._client.note(Failure("protocol", message, self._line, None, "one of each", name))
        entries[name] = entry = dict(entry)
        for key in ("inputSchema", "outputSchema"):
            if not isinstance(entry.get(key), dict):
                entry.pop(key, None)
            elif wrong := mistake(entry[key]):
                path, message = f"$.{group}[{name!r}].{key}{wrong[0][1:]}", "is not valid in a JSON Schema"
                self._client.note(Failure("protocol", message, self._line, path, "JSON Schema", wrong[1]))
                del entry[key]
            elif key == "outputSchema" and (ref := dangling_ref(entry[key])):
                # The TypeScript client compiles every outputSchema, and so can list no tool at all.
                path, message = f"$.{group}[{name!r}].{key}", "has a $ref that leads nowhere"
                self._client.note(Failure("protocol", message, self._line, path, "a part of it", ref))

    def with_declared(self, checks: Checks, entry: dict[str, Any] | None, line: int) -> Checks:
        given, returned = ((entry or {}).get(key) for key in ("inputSchema", "outputSchema"))
        return replace(
            checks,
            input_schema=Rule(given, line) if given else None,
            output_schema=None if returned is None else Rule(returned, line),
        )

    def judge(self, method: str, reply: Reply, verdict: Verdict) -> None:
        verdict.failures += self._breaches(method, reply, verdict.line)

    def judge_name(
        self, kind: str, name: str, entry: dict[str, Any] | None, checks: Checks, verdict: Verdict
    ) -> None:
        """Judge a call by whether the server listed its tool or prompt, and how."""
        if entry is not None:
            execution = entry.get("execution")
            if (
                isinstance(execution, dict)
                and execution.get("taskSupport") == "required"
                and not checks.error.value
            ):
                message = "the tool declares that it runs only as a task, so clients refuse a plain call"
                verdict.failures.append(Failure("protocol", message, verdict.line))
            return
        if (listed := self._lists.get(f"{kind}s")) is None:
            return
        expects, plainly = _says_unknown(checks, kind, name) if checks.error.value else (False, False)
        near = nearest(name, listed, cutoff=0.8)
        if not expects:
            advice = "; if that is the point, give its error_code or error_message_contains"
            message = f"the server does not list this {kind}{advice if checks.error.value else ''}"
            verdict.failures.append(
                Failure("unlisted", message, verdict.line, None, name, near or list(listed))
            )
        elif near and not plainly:
            verdict.warnings.append(f"the server does not list this {kind}, but has one of nearly its name")

    async def last_ping(self, connection: Connection, warnings: list[str]) -> None:
        """Raises ServerError if the server has gone, which over HTTP only a request can show."""
        if connection.version == STATELESS_VERSION:
            return
        with contextlib.suppress(NoReply):
            reply = await connection.request("ping", {}, min(self._timeout, 5 * PING_TIMEOUT))
            if reply.result is not None:
                self._client.note(*self._breaches("ping", reply, self._line))
                return
        warnings.append("the server does not answer a ping")
