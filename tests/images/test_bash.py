"""What the live shell promises beyond the conformance suite."""

import pytest

from tests.support import operate
from toolkit import Session


@pytest.fixture
def shell():
    with Session("bash", backend="bubblewrap") as session:
        yield session


def test_variables_functions_folder_and_jobs_last(shell):
    shell.eval("mkdir a; cd a; declare -A map=([k]=é); export OUT=1; f() { echo $1; }; (sleep 0.1; exit 6) &")
    assert shell.eval("f ${map[k]}; pwd; printenv OUT; wait $!; echo $?").stdout == "é\n/work/a\n1\n6\n"
    defined = {(each["name"], each["kind"]) for each in operate(shell, "definitions").data}
    assert defined == {("map", "variable"), ("OUT", "variable"), ("f", "function")}


@pytest.mark.parametrize(
    ("code", "stdout", "message"),
    [
        ("false; echo on", "on\n", None),
        ("echo a; (exit 7)", "a\n", "code 7"),
        ("absent", "", "code 127"),
        ("set -e; f() { (exit 3); echo no; }; for n in 1 2; do f; done; echo no", "", "code 3"),
        ("set -e; (false; echo no); echo no", "", "code 1"),
        ("set -e; false || echo handled; if false; then :; fi", "handled\n", None),
        ("set -e; false && true", "", "code 1"),
        ("set -euo pipefail; false | true; echo no", "", "code 1"),
        ("down() { down; }; down", "", "code 1"),
        ("return 4; echo no", "", "code 4"),
        ("break; false", "", "code 1"),
        ("continue 9; false", "", "code 1"),
        ("echo a\0b", "", "NUL"),
        ("exec 3>file 4>&3; echo '\"\\n' >&4; cat file", '"\\n\n', None),
    ],
)
def test_the_status_is_true_and_the_shell_lives_on(shell, code, stdout, message):
    shell.eval("kept=1")
    result = shell.eval(code)
    assert (result.status, result.stdout) == ("error" if message else "ok", stdout), result
    assert not message or message in result.error.message
    after = shell.eval("false; echo $kept")
    assert (after.status, after.stdout) == ("ok", "1\n")


def test_tracing_shows_only_the_users_commands(shell):
    shell.eval("set -x")
    assert [line.lstrip("+ ") for line in shell.eval("echo a").stderr.splitlines()] == ["echo a"]
