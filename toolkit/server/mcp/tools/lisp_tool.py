"""How an operation of the Lisp worker becomes a tool, and the arguments that many such tools share."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from toolkit.languages.lisp.operations import Operation
from toolkit.server.mcp import render
from toolkit.server.mcp.answer import Answer
from toolkit.server.mcp.call import Call
from toolkit.server.mcp.tool import A, SessionArguments, Tool


def _not_blank(name: str) -> str:
    if not name.strip():
        raise ValueError("it is empty")
    return name.strip()


Name = Annotated[str, AfterValidator(_not_blank)]
# Models often send "" for an argument that they mean to leave out.
OptionalName = Annotated[str | None, AfterValidator(lambda name: (name or "").strip() or None)]


class InPackage(SessionArguments):
    package: OptionalName = None


class Code(InPackage):
    code: str


class Symbol(InPackage):
    name: Name


class Class(InPackage):
    name: Name = Field(alias="class")


async def _perform(call: Call, operation: Operation[Any], timeout: float | str | None) -> Answer:
    result, data = await call.op("lisp", operation.name, operation.arguments, timeout=timeout)
    report = operation.read(result, data)
    if report is None:
        return call.answer(result)
    sections = [render.cut(str(report), call.max_output)]
    if result.stdout or result.stderr or result.warnings or result.values or result.reason:
        sections.insert(0, render.text(result, call.max_output))
    structured = {**result.to_dict(), "report": report.model_dump()}
    return Answer("\n\n".join(sections), is_error=report.failed, structured=structured)


def tool(
    name: str,
    title: str,
    description: str,
    arguments: type[A],
    operation: Callable[[A], Operation[Any]],
    **traits: Any,
) -> Tool[A]:
    """A tool that answers with the operation's output and values, then its report. `traits` are `Tool`'s."""

    async def run(call: Call, given: A) -> Answer:
        return await _perform(call, operation(given), getattr(given, "timeout", None))

    return Tool(name, title, description, arguments, run, **traits)
