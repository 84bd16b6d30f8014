"""Reads one whole piece of code at a time: from a terminal with editing and history, or from a pipe."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolkit import settings, text
from toolkit.protocol import frames
from toolkit.runtimes import Runtime

_OPENS, _CLOSES = r"[(\[{]", r"[)\]}]"
_INDENT = "    "
_LONG_PIECE = 16 << 10


def is_whole(code: str, runtime: Runtime) -> bool:
    """Whether Enter should evaluate `code`, by the patterns under `prompt` in the manifest."""
    rules = runtime.prompt
    # Each string or comment becomes a mark, so that what it holds does not count and its line is not blank.
    bare = re.sub(rules.get("skip", "(?!)"), "~", code)
    depth = len(re.findall(rules.get("opens", _OPENS), bare)) - len(
        re.findall(rules.get("closes", _CLOSES), bare)
    )
    return depth <= 0 and not re.search(rules.get("unfinished", "(?!)"), bare)


def from_pipe(runtime: Runtime) -> Iterator[str]:
    """Lines are gathered until they are whole, and until what follows is not indented or an `else`."""
    source = text.decode(
        text.read_stream(sys.stdin.buffer, "Standard input", frames.MAX_CODE), "Standard input"
    )
    goes_on = re.compile(rf"[ \t]|{runtime.prompt.get('continues', '(?!)')}")
    start = retry = 0
    for gap in re.finditer(r"\n(?:[ \t]*\n)*", source):
        if gap.end() < retry or goes_on.match(source, gap.end()):
            continue
        if is_whole(code := source[start : gap.end() - 1], runtime):
            start = gap.end()
            yield code
        elif len(code) > _LONG_PIECE:  # Each look reads all of it again, so look ever less often.
            retry = gap.end() + len(code) // 4
    yield source[start:]


def _history(runtime: Runtime) -> Any:
    from prompt_toolkit.history import FileHistory, InMemoryHistory

    class History(FileHistory):
        def store_string(self, string: str) -> None:
            with suppress(OSError):  # A full disk is no reason to end the session.
                super().store_string(string)

    path = settings.data_dir() / "history" / runtime.name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError:
        return InMemoryHistory()
    return History(path)


def from_terminal(runtime: Runtime) -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.filters import is_searching
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
    from prompt_toolkit.lexers import PygmentsLexer
    from pygments.lexers import find_lexer_class_by_name

    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        editing_above = "\n" in buffer.document.text_after_cursor
        # Two blank lines always evaluate, in case the patterns misjudge.
        if not editing_above and (is_whole(buffer.text, runtime) or re.search(r"\n *\n *\Z", buffer.text)):
            buffer.validate_and_handle()
        else:
            new_line(event)

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    @keys.add("tab")
    def indent(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text(_INDENT)

    lexer = runtime.prompt.get("lexer")
    session: PromptSession[str] = PromptSession(
        f"{runtime.name}> ",
        multiline=True,
        prompt_continuation=lambda width, *_: "... ".rjust(width),
        lexer=PygmentsLexer(find_lexer_class_by_name(lexer)) if lexer else None,
        history=_history(runtime),
        key_bindings=keys,
    )
    while True:
        try:
            code = session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        yield code
