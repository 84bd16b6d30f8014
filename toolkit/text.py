"""Text files as people save them: UTF-8, UTF-16 or UTF-32, with or without a BOM, with any line ending."""

import codecs
import os
import re
from typing import BinaryIO

from toolkit.errors import InputError
from toolkit.units import format_size

# Colours and erasing a line are harmless. Other sequences can set the clipboard, or make the terminal type.
_CONTROL = re.compile(r"(\x1b\[[0-9;:]*[mK])|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16's, with which it begins.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def printable(text: str) -> str:
    """Untrusted text, with the control characters that could command a terminal spelt out."""
    return _CONTROL.sub(lambda match: match[1] or f"\\x{ord(match[0]):02x}", text)


def encoding_of(data: bytes) -> str:
    """The encoding of a file that starts with `data`."""
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    # With no BOM, mostly-ASCII UTF-16 shows as a zero in every other byte, which no real UTF-8 has.
    even, odd = data[:1024:2], data[1:1024:2]
    if len(data) >= 2 and odd.count(0) > len(odd) // 2 and even.count(0) <= len(even) // 8:
        return "utf-16-le"
    if len(data) >= 2 and even.count(0) > len(even) // 2 and odd.count(0) <= len(odd) // 8:
        return "utf-16-be"
    return "utf-8-sig"


def decode(data: bytes, source: str) -> str:
    """The text in `data`, with its lines ended by a line feed. `source` names it in an error."""
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{source}, line {line}: byte 0x{error.object[error.start]:02X} is not valid "
            f"{encoding.removesuffix('-sig').upper()}. Save the file as UTF-8."
        ) from None
    # A lone CR ends a line only in a file that has no other line ending: elsewhere it is content.
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_stream(stream: BinaryIO, source: str, limit: int) -> bytes:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{source} is larger than {format_size(limit)}, the most that is accepted.")
    return data


def read_bytes(path: str | os.PathLike[str], limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return read_stream(file, str(path), limit)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: str | os.PathLike[str], limit: int) -> str:
    return decode(read_bytes(path, limit), str(path))
