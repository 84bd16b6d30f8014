"""The frames between the host and a supervisor. Bytes in, events out, and no I/O.

A frame is one byte of kind, four of length (big-endian), and the payload.

To the supervisor                               From the supervisor
  H  its configuration; first, and once           r  ready: the mechanism behind each limit
  I  a piece of the next evaluation's stdin       f  the worker failed to start: how
  E  an order, a newline, a worker request        w  a new worker is starting
  P  an order, a newline, a program's source      o, e  a piece of stdout, of stderr
  X  the id of the evaluation to interrupt        s  `o` or `e`, and a count of bytes left out here
  F  a step of a transfer, a newline, its bytes   v  a piece of the worker's reply, or of a step's bytes
  W  wipe the sandbox, between two jobs           d  done: the facts of the evaluation or step
                                                  q  done, and nothing happened but this: `USAGE`, a reply

An order is its id, a space, and its limits in JSON.

The invariant: whatever bytes arrive, in whatever pieces, the decoder gives the same frames, holds at most
one frame's worth, and raises nothing but `ProtocolError`.
"""

import json
import struct
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from typing import Any

from toolkit.units import MIB

MAX_PAYLOAD = MIB
MAX_CODE = 8 * MIB
MAX_STDIN = 64 * MIB
USAGE = struct.Struct(">ddQ")
"""Seconds of wall time and of CPU time, and bytes of memory."""
_FROM_SUPERVISOR = frozenset(b"rfwoesvdq")
_HEADER = 5

_encode = json.JSONEncoder(separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


class ProtocolError(Exception):
    """The sandbox sent what no supervisor sends. Nothing more from it can be believed."""


def frame(kind: bytes, payload: bytes) -> bytes:
    return kind + len(payload).to_bytes(4, "big") + payload


def dumps(value: object) -> bytes:
    return _encode(value).encode()


def loads(payload: bytes | bytearray) -> dict[str, Any]:
    try:
        value = _decode(payload.decode("utf-8", "replace"))[0]
    except (ValueError, RecursionError):
        raise ProtocolError("a message that is not JSON") from None
    if not isinstance(value, dict):
        raise ProtocolError("a message that is not a JSON object")
    return value


def stdin_frames(data: bytes) -> list[bytes]:
    return [frame(b"I", data[start : start + MIB // 4]) for start in range(0, len(data), MIB // 4)]


def head_and_tail(max_output: int) -> tuple[int, int]:
    """How much of each end of a long text is kept. The supervisor holds the tail, so that stays small."""
    tail = min(max_output // 2, MIB)
    return max_output - tail, tail


def max_reply(max_output: int) -> int:
    return max(16 * MIB, 8 * max_output)


@lru_cache(maxsize=64)
def terms(timeout: float, cpu_time: float | None, max_output: int) -> bytes:
    head, tail = head_and_tail(max_output)
    limits = {"timeout": timeout, "cpu_time": cpu_time or 0, "head": head, "tail": tail}
    return dumps({**limits, "max_reply": max_reply(max_output)})


def request(fields: dict[str, Any], request_id: int, max_output: int) -> bytes:
    if len(fields) == 2 and fields["op"] == "eval":  # The encoder's set-up is a tenth of a warm evaluation.
        code = encode_basestring_ascii(fields["code"]).encode()
        return b'{"op":"eval","code":%b,"id":%d,"max_output":%d}\n' % (code, request_id, max_output)
    return dumps({**fields, "id": request_id, "max_output": max_output}) + b"\n"


class Decoder:
    def __init__(self) -> None:
        self._buffer = b""

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """The frames that `data` completes, as kind and payload."""
        buffer = self._buffer + data
        frames: list[tuple[bytes, bytes]] = []
        start = 0
        while len(buffer) - start >= _HEADER:
            length = int.from_bytes(buffer[start + 1 : start + _HEADER], "big")
            if buffer[start] not in _FROM_SUPERVISOR or length > MAX_PAYLOAD:
                if frames:
                    break  # Give out what was sound; the next call comes back to this.
                raise ProtocolError("a frame of unknown kind or of too great a size")
            end = start + _HEADER + length
            if end > len(buffer):
                break
            frames.append((buffer[start : start + 1], buffer[start + _HEADER : end]))
            start = end
        self._buffer = buffer[start:]
        return frames
