"""State lasts within a session and never crosses to another. Work that arrives at once all gets done."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.language import LANGUAGES
from toolkit import evaluate


def test_every_language_file_has_every_snippet():
    names = {name for language in LANGUAGES.values() for name in language.snippets}
    assert {language.name: names - set(language.snippets) for language in LANGUAGES.values()} == {
        name: set() for name in LANGUAGES
    }


def test_sessions_share_no_definitions(repl):
    result = evaluate(repl.language.name, repl.language.code("recall"), backend=repl.backend)
    assert repl.language.read(result).values == ["0"]


@pytest.mark.needs("write_file")
def test_sessions_share_no_files(repl, start):
    other = start()
    for path in ("/work/private", "/tmp/private", "/dev/shm/private"):
        other.ok("write_file", path=path, megabytes=1)
        assert other.run("read_file", path=path).status == "ok"
        assert repl.run("read_file", path=path).status == "error"


def test_reset_forgets(start):
    repl = start()
    repl.session.reset()
    assert repl.ok("recall").values == ["0"]


def test_calls_on_one_session_queue(start):
    repl = start()
    with ThreadPoolExecutor(8) as threads:
        counts = list(threads.map(lambda _: int(repl.ok("count").values[0]), range(80)))
    assert sorted(counts) == list(range(1, 81))


def test_sandboxes_started_at_once_all_answer(language, backend):
    def add(number):
        result = evaluate(language.name, language.code("add", a=number, b=1), backend=backend)
        return language.read(result).values

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(add, range(5))) == [[str(number + 1)] for number in range(5)]
