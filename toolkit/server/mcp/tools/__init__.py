"""The tool groups. A group's module is imported only when the operator chooses the group."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module

from toolkit.errors import InputError
from toolkit.server.config import Config
from toolkit.server.mcp.tool import Group


@dataclass(frozen=True)
class Entry:
    factory: str
    """`module:function`, relative to this package. The function takes a `Config` and returns a `Group`."""
    default: bool = False
    implied_by: str | None = None
    """A field of `Config` that, when the operator sets it, puts the group among the default ones."""

    def is_default(self, config: Config) -> bool:
        return self.default or bool(self.implied_by and getattr(config, self.implied_by))


GROUPS = {
    "core": Entry("core:group", default=True),
    "files": Entry("files:group", default=True),
    "lisp": Entry("lisp:group", default=True),
    "lisp-extra": Entry("lisp_extra:group"),
    "iris": Entry("iris:group", implied_by="iris_server"),
    "ao": Entry("ao:group", implied_by="ao_network"),
    "specs": Entry("specs:group", implied_by="specs"),
}


def chosen(config: Config) -> list[str]:
    """The names of the groups that `--tools` asks for, in the table's order."""
    known = [*GROUPS, "default", "all"]
    for name in config.tools or ("",):
        if name not in known:
            raise InputError(f"Unknown tool group {name!r}. Choose from: {', '.join(known)}.")
    return [
        name
        for name, entry in GROUPS.items()
        if {name, "all"} & {*config.tools} or ("default" in config.tools and entry.is_default(config))
    ]


@cache
def load(config: Config) -> dict[str, Group]:
    groups = {}
    for name in chosen(config):
        module, _, function = GROUPS[name].factory.partition(":")
        groups[name] = getattr(import_module(f"{__name__}.{module}"), function)(config)
    return groups
