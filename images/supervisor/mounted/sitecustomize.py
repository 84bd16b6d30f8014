"""Makes the copy of a project that the user is working in win over a mount of the same project.

Mounts are on `PYTHONPATH`, so tests in a copy would otherwise pass or fail on the mount's code. This folder
is on it too, just before them, so every Python process loads this file, but only where there are mounts.
"""

# A mount may have a module of any name, even `__future__`, so this imports only what is loaded already.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec

_MAX_ARGUMENTS = 20
_HERE = os.path.dirname(__file__)
_MOUNTS = os.environ.get("PYTHONPATH", "").partition(f"{_HERE}:")[2].split(":")
_on_path = next(each for each in sys.meta_path if getattr(each, "__name__", "") == "PathFinder")


def _folders_in_use() -> "Iterator[str]":
    """The current folder, that of the script or of pytest's test file, the arguments, and all above them."""
    arguments = [word.partition("::")[0] for word in sys.argv[1:_MAX_ARGUMENTS]]
    for start in (".", *sys.path[:1], *arguments):
        folder = os.path.realpath(start) if isinstance(start, str) and os.path.exists(start) else "/"
        while folder != "/":
            if not os.path.exists(f"{folder}/__init__.py"):
                yield from (folder, f"{folder}/src")
            folder = os.path.dirname(folder)


def _found_in(spec: "ModuleSpec") -> str:
    return os.path.dirname(next(iter(spec.submodule_search_locations or [spec.origin or ""])))


class _CopyFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        usual = _on_path.find_spec(name, None) if path is None else None
        if not usual or (place := _found_in(usual)) not in _MOUNTS:
            return usual
        try:
            copy = _on_path.find_spec(name, [folder for folder in _folders_in_use() if folder != place])
        except OSError:  # The current folder has been removed.
            return usual
        if copy and not copy.origin:  # It is a bare folder, which can only add to a namespace package.
            if usual.origin:
                return usual
            parts = [*(copy.submodule_search_locations or ()), *(usual.submodule_search_locations or ())]
            copy.submodule_search_locations = list(dict.fromkeys(parts))
        return copy or usual


sys.meta_path.insert(sys.meta_path.index(_on_path), _CopyFirst)

# This file hides any other of its name, so it runs the one that Python would have.
if (_hidden := _on_path.find_spec(__name__, [each for each in sys.path if each != _HERE])) and _hidden.loader:
    _hidden.loader.exec_module(type(sys)(__name__))
