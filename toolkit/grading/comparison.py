"""Compares a program's output with what was expected, piece by piece. No I/O.

The invariant: the answer does not depend on where the pieces break, and of the output no more than a few
bytes are kept.
"""

_SHOWN = 40
_PIECE = 1 << 16


def _shown(data: bytes) -> str:
    if not data:
        return "the end"
    return repr(data[:_SHOWN].decode(errors="backslashreplace")) + "..." * (len(data) > _SHOWN)


class Exact:
    _unit, _separator = "Line", b"\n"

    def __init__(self, expected: bytes) -> None:
        self._expected = expected
        self._matched = 0
        self._wrong = b""
        """The output from its first wrong byte on."""

    def add(self, piece: bytes) -> None:
        if not self._wrong:
            if self._expected.startswith(piece, self._matched):
                self._matched += len(piece)
                return
            wanted = self._expected[self._matched : self._matched + len(piece)]
            same = next((at for at, byte in enumerate(wanted) if byte != piece[at]), len(wanted))
            self._matched += same
            piece = piece[same:]
        self._wrong += piece[: _SHOWN + 1 - len(self._wrong)]

    def difference(self) -> str | None:
        """Where the whole output first differs, or None if it does not."""
        expected, at = self._expected, self._matched
        if not self._wrong and at == len(expected):
            return None
        start = max(expected.rfind(self._separator, 0, at) + 1, at - _SHOWN // 2)
        wanted, got = expected[start : start + _SHOWN + 1], expected[start:at] + self._wrong
        number = expected.count(self._separator, 0, at) + 1
        return f"{self._unit} {number}: expected {_shown(wanted)}, got {_shown(got)}."


class _Spacing:
    """Rewrites a stream with one space between its tokens, and none at its ends."""

    def __init__(self) -> None:
        self._begun = self._gap = False

    def __call__(self, piece: bytes) -> bytes:
        self._gap |= piece[:1].isspace()
        if tokens := b" ".join(piece.split()):
            tokens = b" " * (self._begun and self._gap) + tokens
            self._begun, self._gap = True, piece[-1:].isspace()
        return tokens


class Tokens(Exact):
    _unit, _separator = "Token", b" "

    def __init__(self, expected: bytes) -> None:
        pieces = (expected[start : start + _PIECE] for start in range(0, len(expected), _PIECE))
        super().__init__(b"".join(map(_Spacing(), pieces)))
        self._spacing = _Spacing()

    def add(self, piece: bytes) -> None:
        if len(self._wrong) <= _SHOWN:
            super().add(self._spacing(piece))


COMPARISONS = {"exact": Exact, "tokens": Tokens}
