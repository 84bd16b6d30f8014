"""The lines of a jobs file, one at a time, however it was saved."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import Any

from toolkit.errors import InputError
from toolkit.text import check_json_size
from toolkit.units import MIB, format_size

MAX_LINE = 64 * MIB
MAX_SKIPPED = 256 * MIB
# No valid text holds a lone surrogate. So one marks the line that could not be decoded, and the rest go on.
codecs.register_error("toolkit-mark", lambda error: ("\udfff", getattr(error, "end", 0)))

Line = str | InputError
"""A line's text, or why it could not be read."""


def numbered(file: io.BufferedReader) -> Iterator[tuple[int, Line]]:
    """Yield each line that is not blank."""
    with io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "toolkit-mark") as reader:
        for number, line in enumerate(iter(lambda: reader.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                fault = f"The line is longer than {format_size(MAX_LINE)}"
                if not _skip_rest(line, reader):
                    yield number, InputError(f"{fault}, and seems to have no end. Nothing after it was read.")
                    return
                yield number, InputError(f'{fault}. Give large texts as {{"file": PATH}}.')
                continue
            try:
                # Each line is decoded as a file of its own, because joined files have a BOM at each seam.
                if line := line.encode().decode("utf-8-sig").rstrip():
                    yield number, line
            except UnicodeEncodeError:
                yield number, InputError("The line holds bytes that are not valid text. Save it as UTF-8.")


def _skip_rest(part: str, reader: io.TextIOWrapper) -> bool:
    """Read on to the end of the line. Give up at a NUL, which no JSON holds, or after `MAX_SKIPPED`."""
    for _ in range(MAX_SKIPPED // MIB):
        if not part or part.endswith("\n"):
            return True
        if "\0" in part:
            break
        part = reader.readline(MIB)
    return False


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"The key {key!r:.60} is given twice. Remove one.")
        found[key] = value
    return found


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def parse(line: Line) -> dict[str, Any]:
    if isinstance(line, InputError):
        raise line
    check_json_size(line)
    try:
        value = _decode(line)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Not valid JSON at column {error.pos + 1}: {error.msg.removesuffix(' at')}. "
            "Each job is one object on one line."
        ) from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError("The line is nested too deeply, or holds a number that is too long.") from None
    if not isinstance(value, dict):
        raise InputError("Each job is one object on one line. For an array, `jq -c '.[]'` writes that.")
    return value
