"""Adjusts a module when the user's code first imports it, so that we need not import it at start."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not _finder)
        spec: Any = next(filter(None, others), None)
        if spec:
            spec.loader = _Loader(spec.loader, _waiting[name])
        return spec


class _Loader:
    def __init__(self, loader: Any, adjustments: list[Callable[[Any], None]]) -> None:
        self._loader = loader
        self._adjustments = adjustments

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for adjust in self._adjustments:
            adjust(module)


_finder = _Finder()
sys.meta_path.insert(0, _finder)


def after_import(name: str, adjust: Callable[[Any], None]) -> None:
    if name in sys.modules:
        adjust(sys.modules[name])
    else:
        _waiting.setdefault(name, []).append(adjust)
