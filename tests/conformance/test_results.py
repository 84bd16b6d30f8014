"""Each status that code reaches by itself, and the fields that go with it."""

import re
import signal

import pytest


def test_a_value(repl):
    result = repl.run("add", a=1, b=2)
    assert (result.status, result.values, result.state) == ("ok", ["3"], "kept")
    assert (result.stdout, result.stderr, result.warnings, result.truncated) == ("", "", [], False)
    assert (result.error, result.exit_code, result.signal, result.reason) == (None, None, None, None)


@pytest.mark.needs("two_values")
def test_several_values(repl):
    assert repl.ok("two_values").values == ["3", "2"]


@pytest.mark.parametrize("code", ["", " \n\t\n"], ids=["empty", "blank"])
def test_no_code_is_no_error(repl, code):
    result = repl.eval(code)
    assert (result.status, result.stdout, result.stderr) == ("ok", "", "")


@pytest.mark.needs("warn")
def test_a_warning_is_apart_from_output(repl):
    result = repl.ok("warn")
    assert ["careful" in warning for warning in result.warnings] == [True]
    assert (result.stdout, result.stderr) == ("", "")


@pytest.mark.needs("fail_in_function")
def test_an_error_has_a_type_a_message_and_only_the_users_frames(repl):
    result = repl.run("fail_in_function")
    assert (result.status, result.values, result.state) == ("error", [], repl.language.after_failure)
    assert result.error.type
    assert "broken" in result.error.message
    backtrace = "\n".join(result.error.backtrace).lower()
    assert "inner_step" in backtrace
    assert "outer_step" in backtrace
    assert not re.search(r"toolkit|worker|node:", backtrace)
    repl.check_state(result)


def test_a_syntax_error_is_an_error(repl):
    result = repl.run("bad_syntax")
    assert (result.status, result.state) == ("error", repl.language.after_failure)
    assert result.error.message
    repl.check_state(result)


@pytest.mark.needs("exit")
@pytest.mark.parametrize("code", [0, 3, 137])
def test_ending_the_interpreter_is_exited(repl, code):
    result = repl.eval(repl.language.code("print", text="bye") + "\n" + repl.language.code("exit", code=code))
    assert (result.status, result.exit_code, result.signal) == ("exited", code, None)
    assert (result.stdout, result.state) == ("bye", "lost")
    repl.check_state(result)


@pytest.mark.needs("signal_self")
@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.also_not_root
def test_a_fatal_signal_is_a_crash_and_not_a_memory_limit(repl, number):
    result = repl.run("signal_self", number=number.value)
    assert (result.status, result.state, result.exit_code) == ("crashed", "lost", None)
    assert result.signal == number.name
    repl.check_state(result)


@pytest.mark.needs("sleep")
def test_usage_tells_waiting_from_working(repl):
    usage = repl.ok("sleep", seconds=0.4).usage
    assert 390 <= usage.wall_ms < 30_000
    assert 0 <= usage.cpu_ms < 300


def test_usage_shows_the_peak_of_memory(start):
    assert 64 << 20 <= start().ok("hold_megabytes", count=64).usage.peak_memory_bytes <= 512 << 20


@pytest.mark.each("awkward_values", "circular", "deep", "fails_to_print")
def test_a_value_that_is_hard_to_print_costs_no_state(repl, case):
    result = repl.eval(case.code)
    assert result.status in ("ok", "error"), result
    assert result.values or result.error.message
    assert result.state == ("kept" if result.status == "ok" else repl.language.after_failure)
    repl.check_state(result)


@pytest.mark.needs("huge_value")
def test_a_huge_value_is_cut_and_marked(repl):
    result = repl.ok("huge_value")
    [value] = result.values
    assert result.truncated
    assert 1 << 19 < len(value) < (1 << 20) + 200
    left_out = int(re.search(r"\d[\d,]*", value)[0].replace(",", ""))
    assert value.count("x") + left_out == 5_000_000


@pytest.mark.each("recursion", "unbounded")
def test_unbounded_recursion_is_an_error_each_time(repl, case):
    for _ in range(2):
        result = repl.eval(case.code)
        assert (result.status, result.state) == ("error", repl.language.after_failure), result
        assert 0 < len(result.error.backtrace) <= 200
        repl.check_state(result)


@pytest.mark.each("redefinitions", "printing", "encoding", "evaluation", "output")
def test_redefining_what_a_worker_might_use_does_not_break_it(start, case):
    repl = start()
    for result in (repl.eval(case.code), repl.run("add", a=1, b=2)):
        assert (result.status, result.state) == ("ok", "kept"), result
    assert result.values == ["3"]
    broken = repl.run("bad_syntax")
    assert (broken.status, broken.state) == ("error", repl.language.after_failure), broken
    stopped = repl.run("spin", timeout=0.2)
    assert (stopped.status, stopped.state) == ("timeout", repl.language.after_failure), stopped
