"""What a tool module is written with: its arguments, the tool itself and its group."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, WithJsonSchema, field_validator

from toolkit.errors import ToolkitError
from toolkit.server.mcp.answer import Answer
from toolkit.server.mcp.call import Call

Quantity = Annotated[float | str, SkipValidation, WithJsonSchema({"type": "number"})]
"""A time or a size. Its own reader checks it, so that `"2m"` works as well as `120`."""


class Arguments(BaseModel):
    """A tool's arguments. Unknown names and wrong types are refused, and null counts as left out.

    The field `max_output` is `max-output` on the wire; `Field(alias=...)` gives any other spelling.
    """

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, alias_generator=lambda name: name.replace("_", "-")
    )


class SessionArguments(Arguments):
    """The arguments of a tool that reads or changes state. `Call` reads `session` by itself."""

    session: str | None = Field(None, max_length=64)

    @field_validator("session")
    @classmethod
    def _printable(cls, name: str) -> str:
        if not name.isprintable():
            raise ValueError("it must be one line of printable text")
        return name


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    title: str
    description: str
    arguments: type[A]
    run: Callable[[Call, A], Awaitable[Answer | str]]
    """Must not block. A `ToolkitError` from it becomes an error answer. Cancelling the request cancels it."""
    _: KW_ONLY
    read_only: bool = False
    destructive: bool = True
    idempotent: bool = False
    open_world: bool = False
    required_by_protocol: Sequence[str] = ()
    """Arguments whose absence is JSON-RPC error -32602 instead of an error answer."""
    on_error: Callable[[ToolkitError], Answer] | None = None
    """Words the error answers, bad arguments included, of a tool whose contract gives them a shape."""


@dataclass(frozen=True)
class Group:
    tools: Sequence[Tool[Any]]
    _: KW_ONLY
    instructions: str = ""
    """A line or two that every client is given when it connects."""
    guide: str = ""
    """More, for `get-usage-guide`."""
