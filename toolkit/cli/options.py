"""Flags that several commands share, in groups that `flattened` spreads into a command's signature."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

from typer import Option

from toolkit import backends, limits
from toolkit.limits import Limits


def complete_language(incomplete: str) -> list[str]:
    from toolkit import runtimes

    return [runtime.name for runtime in runtimes.available() if runtime.name.startswith(incomplete)]


def complete_backend(incomplete: str) -> list[str]:
    return [name for name in ("auto", *backends.NAMES) if name.startswith(incomplete)]


Lang = Annotated[
    str | None,
    Option(
        "--lang",
        "-l",
        metavar="LANG",
        help="The language. `toolkit runtimes` lists them.",
        autocompletion=complete_language,
    ),
]
Backend = Annotated[
    str | None,
    Option(
        "--backend",
        metavar="NAME",
        help="docker, bubblewrap, or auto: Docker if an engine answers, else bubblewrap.",
        autocompletion=complete_backend,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _limit(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Limits")


@dataclass(frozen=True, kw_only=True)
class SandboxFlags:
    """Where code runs, and under what limits."""

    backend: Backend = None
    oci_runtime: Annotated[
        str | None, Option(metavar="NAME", help="The Docker engine's runtime to use, such as runsc.")
    ] = None
    timeout: Annotated[str | None, _limit("TIME", "Wall time of one evaluation. Default: 30s.")] = None
    cpu_time: Annotated[str | None, _limit("TIME", "CPU time of one evaluation. Default: none.")] = None
    cpus: Annotated[str | None, _limit("N", "The sandbox's share of the CPU, in cores. Default: 1.")] = None
    memory: Annotated[str | None, _limit("SIZE", "Memory of the whole sandbox. Default: 512M.")] = None
    pids: Annotated[str | None, _limit("N", "Processes and threads. Default: 128.")] = None
    disk: Annotated[str | None, _limit("SIZE", "All writable space. Default: 256M.")] = None
    max_output: Annotated[str | None, _limit("SIZE", "Kept of each stream and value. Default: 1M.")] = None
    stack: Annotated[str | None, _limit("SIZE", "The call stack. Default: the language's own.")] = None
    network: Annotated[
        bool | None,
        Option("--network/--no-network", help="Let the code use the network.", rich_help_panel="Limits"),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """Return the flags as `SandboxSpec.read` takes them."""
        return {"limits": self.limits, "backend": self.backend, "oci_runtime": self.oci_runtime}

    @property
    def choice(self) -> backends.Choice:
        return backends.read_choice(self.backend, self.oci_runtime)

    @property
    def limits(self) -> Limits:
        return Limits(
            **{
                name: limits.parse_limit(name, value, f"--{name.replace('_', '-')}")
                for name in limits.NAMES
                if (value := getattr(self, name)) is not None
            }
        )


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter whose type is a dataclass with that class's fields, as flags."""
    groups: dict[str, tuple[Any, list[str]]] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            fields = inspect.signature(parameter.annotation).parameters
            groups[parameter.name] = parameter.annotation, list(fields)
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def call(**values: Any) -> None:
        for name, (group, names) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in names})
        command(**values)

    vars(call)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call
