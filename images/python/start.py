"""The entry point. A script is compiled at every start, so the work is in modules that have bytecode."""

import builtins
import sys

# Our modules are loaded with their own copy of the built-ins, so that code which replaces `len` or `repr`
# does not break the worker.
_load = builtins.exec
_private = dict(vars(builtins))


def _exec_with_private_builtins(code: object, namespace: dict[str, object], *rest: object) -> None:
    if str(namespace.get("__name__")).startswith("toolkit."):
        namespace["__builtins__"] = _private
    _load(code, namespace, *rest)  # type: ignore[arg-type]


# The standard library alone, for now: a mounted project may have a module with the name of one of ours.
_path, sys.path = sys.path, ["/", *(p for p in sys.path if p.startswith(f"{sys.base_prefix}/lib"))]
builtins.exec = _exec_with_private_builtins  # type: ignore[assignment]
_role = __import__(f"toolkit.runtime.{sys.argv[1]}", fromlist=["main"])
builtins.exec = _load
sys.path = _path
# The user's code must neither see our modules nor patch them by accident.
for _name in [name for name in sys.modules if name.partition(".")[0] == "toolkit"]:
    del sys.modules[_name]
if _stack := sys._xoptions.get("stack_kb"):
    sys.setrecursionlimit(max(1000, int(_stack) * 4))
_role.main()
