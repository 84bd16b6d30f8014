"""Any text survives the trip in and out."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

AWKWARD = "\0\r\n\t\x1b\x7f\x85\\\"'`${}%~<>\u2028\u2029\ufeff\ufffd\uffff\U0001f600\U0010ffffé"
texts = st.text(st.characters(codec="utf-8") | st.sampled_from(AWKWARD))


def for_any_text(test):
    # The examples share one session, as a user's evaluations do.
    shared = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
    # Long enough that reads from a pipe end in the middle of a character.
    return shared(given(text=texts)(example(text=AWKWARD)(example(text="é€\U0001f600" * 30_000)(test))))


@for_any_text
def test_from_code_to_stdout_and_stderr(repl, text):
    assert repl.ok("print", text=text).stdout == text
    assert repl.ok("print_error", text=text).stderr == text


@pytest.mark.needs("echo")
@for_any_text
def test_from_stdin_to_stdout_and_to_a_callback(repl, text):
    heard = []
    assert repl.ok("echo", stdin=text, on_output=lambda _, piece: heard.append(piece)).stdout == text
    assert "".join(heard) == text


@pytest.mark.needs("value_printed_as")
@for_any_text
def test_from_code_to_a_value(repl, text):
    assert repl.ok("value_printed_as", text=f"[{text}]").values == [f"[{text}]"]


@pytest.mark.needs("fail_in_function")
@for_any_text
def test_from_code_to_an_error(repl, text):
    assert repl.run("fail", text=f"[{text}]").error.message == f"[{text}]"
