"""The texts of a job, written in its line or kept in host files.

The invariant: no file is read unless its real path is inside the one folder that the user chose.
"""

import os
import stat
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from toolkit import text
from toolkit.errors import InputError
from toolkit.units import MIB, format_size

MAX_FILE = 64 * MIB
MAX_JOB = 256 * MIB


def fields(
    value: object, name: str, known: Collection[str], required: Collection[str] = ()
) -> dict[str, Any]:
    """An object's keys, less those that are null, as a table's empty cells are when it is exported."""
    if not isinstance(value, dict):
        raise InputError(f"{name} must be an object with the keys {', '.join(known)}, not {value!r:.60}.")
    for key in value:
        if key not in known:
            near = get_close_matches(key[:60].lower(), known, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"The keys are: {', '.join(known)}."
            raise InputError(f"Unknown key {key!r:.60} in {name}. {hint}")
    for key in required:
        if value.get(key) is None:
            raise InputError(f"The key {key!r} is missing from {name}.")
    return {key: each for key, each in value.items() if each is not None}


def switch(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r:.60}.")
    return value


class Contents:
    """Reads those of one job. Paths start from `root`, which is a real path; without one, none is read."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._room = MAX_JOB

    def read(self, value: object, name: str, *, binary: bool = False) -> bytes:
        if isinstance(value, str):
            try:
                return value.encode()
            except UnicodeEncodeError as error:
                raise InputError(f"{name} is not valid Unicode at character {error.start + 1}.") from None
        if not isinstance(value, dict):
            raise InputError(f'{name} must be a string or {{"file": PATH}}, not {value!r:.60}.')
        given = fields(value, name, ("file", "binary"), ("file",))
        data = self._load(given["file"], name)
        if switch(given.get("binary", binary), f"{name}.binary"):
            return data
        try:
            return text.decode(data, f"{name}: {given['file']!r:.200}").encode()
        except InputError as error:
            raise InputError(f'{error} Or add "binary": true.') from None

    def _load(self, path: object, name: str) -> bytes:
        if not isinstance(path, str):
            raise InputError(f"{name}.file must be a path, not {path!r:.60}.")
        what = f"{name}: {path!r:.200}"
        if self._root is None:
            raise InputError(f"{what} is not read, since jobs from a pipe have no folder. Give --root DIR.")
        try:
            real = Path(os.path.realpath(self._root / path))
            if not real.is_relative_to(self._root):
                raise InputError(f"{what} is outside {self._root}. Give --root DIR to read another folder.")
            if not stat.S_ISREG(real.stat().st_mode):
                raise InputError(f"{what} is not a plain file.")
            with open(real, "rb") as file:
                data = text.read_stream(file, what, MAX_FILE)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"{what} cannot be read in {self._root}: {error.strerror}.") from None
        except ValueError:
            raise InputError(f"{what} is not a valid path.") from None
        self._room -= len(data)
        if self._room < 0:
            raise InputError(f"The job's files exceed {format_size(MAX_JOB)}. Split it, or use --mount.")
        return data
