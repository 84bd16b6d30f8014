"""The IRIS tools, under the names that iris-execute-mcp gives them. Each answers with JSON."""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field

from toolkit.errors import ToolkitError
from toolkit.languages.iris import names, operations, sources
from toolkit.languages.iris.client import perform_async
from toolkit.languages.iris.operations import Operations, Outcome, Request, Steps
from toolkit.languages.iris.server import ServerInterpreter
from toolkit.limits import parse_limit
from toolkit.protocol.requests import Operation
from toolkit.server.config import Config
from toolkit.server.mcp.answer import Answer
from toolkit.server.mcp.call import Call
from toolkit.server.mcp.tool import Group, Quantity, SessionArguments, Tool
from toolkit.sessions.async_interpreter import AsyncInterpreter
from toolkit.text import check_json_size


def _from_json(given: object) -> object:
    """Clients of iris-execute-mcp send a list as JSON text."""
    if not isinstance(given, str):
        return given
    check_json_size(given)
    try:
        return json.loads(given.strip() or "[]")
    except (ValueError, RecursionError):
        raise ValueError("it must be a list, or a list as JSON text") from None


Values = Annotated[list[Any], BeforeValidator(_from_json)]


class InNamespace(SessionArguments):
    model_config = ConfigDict(alias_generator=None)

    namespace: str | None = None
    timeout: Quantity | None = Field(None, description="Seconds")


class Command(InNamespace):
    command: str


class ClassMethod(InNamespace):
    class_name: str
    method_name: str
    parameters: Values = Field(
        default_factory=list, description='Plain values, or {"value": ..., "isOutput": true} for by reference'
    )


class Global(InNamespace):
    global_ref: str = Field(description='Such as ^A("x",1)')


class SetGlobal(Global):
    value: str | int | float


class ListGlobal(Global):
    after: str = Field("", description="The last subscript of the page before")
    max_rows: int = operations.DEFAULT_ROWS


class Sql(InNamespace):
    sql: str
    parameters: Values = Field(default_factory=list, description="One for each ?")
    max_rows: int = operations.DEFAULT_ROWS


class Compiling(InNamespace):
    qspec: str = names.DEFAULT_QSPEC


class Load(Compiling):
    source: str = Field(description="The whole text, from `Class Package.Name` or `ROUTINE Name`")


class Classes(Compiling):
    class_names: str = Field(description="Separated by commas")


class Package(Compiling):
    package_name: str


class Tests(InNamespace):
    test_spec: str = Field(description="A package, Class or Class:Method")
    qualifiers: str = names.DEFAULT_QUALIFIERS


class Poll(InNamespace):
    job_id: str


A = TypeVar("A", bound=InNamespace)


def _answer(fields: operations.Answer) -> Answer:
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return Answer(text, is_error=fields["status"] == "error", structured=fields, verbatim=True)


async def _perform(call: Call, given: InNamespace, plan: Callable[[Operations], Steps]) -> Answer:
    server, seconds = call.config.iris_server, call.timeout(given.timeout)

    async def send(request: Request) -> Outcome:
        if server is None:
            return await call.op("iris", request.op, request.args, timeout=seconds)
        # Not under "iris": `evaluate` promises a sandbox, so it never reaches the server.
        session = call.hold(
            "iris-server", lambda _: AsyncInterpreter(ServerInterpreter(server, call.config.limits))
        )
        return await session.run(
            Operation(request.op, request.args, timeout=seconds, max_output=call.max_output)
        )

    namespace = given.namespace or (server.namespace if server else operations.HOME)
    try:
        return _answer(await perform_async(plan(Operations(namespace, call.max_output)), send))
    except ToolkitError as error:
        return _answer(operations.refusal(error, namespace[: names.MAX_NAME]))


def group(config: Config) -> Group:
    def tool(
        name: str,
        description: str,
        arguments: type[A],
        plan: Callable[[Operations, A], Steps],
        read_only: bool = False,
    ) -> Tool[A]:
        return Tool(
            name,
            f"IRIS: {name.replace('_', ' ')}",
            description,
            arguments,
            lambda call, given: _perform(call, given, lambda iris: plan(iris, given)),
            read_only=read_only,
            open_world=bool(config.iris_server) or config.limits.network,
            on_error=lambda error: _answer(operations.refusal(error)),
        )

    def queue(iris: Operations, given: Tests) -> Steps:
        # `_perform` has held the timeout to its ceiling.
        seconds = config.max_timeout if given.timeout is None else parse_limit("timeout", given.timeout)
        return iris.queue(given.test_spec, given.qualifiers, seconds)

    where = (
        "the operator's own server, with no sandbox: changes are real and stay"
        if config.iris_server
        else "a private container, which takes a while to start and ends with the session"
    )
    return Group(
        [
            tool(
                "execute_command",
                "Run ObjectScript, one line or many, and give what it wrote. Variables last between calls.",
                Command,
                lambda iris, given: iris.execute(given.command),
            ),
            tool(
                "execute_classmethod",
                "Call a class method. Gives its result, its by-reference arguments and what it wrote.",
                ClassMethod,
                lambda iris, given: iris.call(given.class_name, given.method_name, given.parameters),
            ),
            tool(
                "get_global",
                "Read one node of a global.",
                Global,
                lambda iris, given: iris.get(given.global_ref),
                read_only=True,
            ),
            tool(
                "set_global",
                "Set one node of a global.",
                SetGlobal,
                lambda iris, given: iris.set(given.global_ref, given.value),
            ),
            tool(
                "list_global",
                "List the children of a global's node, with their values.",
                ListGlobal,
                lambda iris, given: iris.children(given.global_ref, given.after, given.max_rows),
                read_only=True,
            ),
            tool(
                "execute_sql",
                "Run one SQL statement. Pass values as parameters, not in its text.",
                Sql,
                lambda iris, given: iris.sql(given.sql, given.parameters, given.max_rows),
            ),
            tool(
                "get_system_info",
                "The version and the time of IRIS.",
                InNamespace,
                lambda iris, given: iris.info(),
                read_only=True,
            ),
            tool(
                "load_objectscript_source",
                "Save a class or routine from its text, replacing any of that name, and compile it.",
                Load,
                lambda iris, given: iris.load([sources.identify(given.source)], given.qspec),
            ),
            tool(
                "compile_objectscript_class",
                "Compile classes that IRIS already has. Errors name the class and the line.",
                Classes,
                lambda iris, given: iris.compile(given.class_names, given.qspec),
            ),
            tool(
                "compile_objectscript_package",
                "Compile a package and its subpackages.",
                Package,
                lambda iris, given: iris.compile_package(given.package_name, given.qspec),
            ),
            tool(
                "execute_unit_tests",
                "Run compiled %UnitTest.TestCase classes, and wait. `summary` says whether they passed.",
                Tests,
                lambda iris, given: iris.test(given.test_spec, given.qualifiers),
            ),
            tool(
                "queue_unit_tests",
                "Start tests in their own process, and give a jobID at once. `timeout` is for the whole run.",
                Tests,
                queue,
            ),
            tool(
                "poll_unit_tests",
                "The progress or the results of queued tests.",
                Poll,
                lambda iris, given: iris.poll(given.job_id),
                read_only=True,
            ),
        ],
        instructions=f"The IRIS tools work on {where}.",
        guide=(
            "IRIS: write a class with load_objectscript_source, then call or test it. A timeout ends the "
            "server process: variables and open transactions go, and globals and classes stay. "
            "These tools have not been run against a real IRIS server."
        ),
    )
