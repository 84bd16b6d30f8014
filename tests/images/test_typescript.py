"""What TypeScript adds to the JavaScript worker."""

import pytest

from toolkit import Session

pytestmark = pytest.mark.slow  # Its build downloads.


@pytest.fixture(scope="module")
def session():
    with Session("typescript", backend="bubblewrap", packages=["javascript:semver@7.6.3"]) as session:
        session.put(b"export interface P { x: number }\nexport const two: number = 2;", "lib/two.ts")
        session.put(
            b'import { P, two } from "./two.js";\nexport default (p: P) => p.x * two;', "lib/double.ts"
        )
        yield session


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("enum Colour { Red, Green }; Colour.Green", "1"),
        ("class Box<T> { constructor(private held: T) {} }; new Box<number>(3)", "Box { held: 3 }"),
        ("{ a: 1 as number, b: 2 }", "{ a: 1, b: 2 }"),
        ('import double from "./lib/double"; double({ x: 4 })', "8"),
        ('import { type P, two } from "./lib/two.ts"; two', "2"),
        ('import semver from "semver"; semver.major("3.1.0")', "3"),
        ("declare namespace Types { type A = 1 }; `; namespace A {`.length", "15"),
    ],
)
def test_a_value(session, code, value):
    result = session.eval(code)
    assert result.values == [value], result


def test_errors_name_the_users_line(session):
    assert session.eval("interface A {\n}\nthrow new Error()").error.backtrace[0].endswith(":3:7")
    broken = session.eval("1;\nconst a: = 1").error
    assert (broken.type, broken.backtrace[0].split(":")[1]) == ("SyntaxError", "2")
    assert "namespace cannot run" in session.eval("namespace N { throw new Error() }").error.message


@pytest.mark.parametrize(
    ("code", "exit_code", "stdout"),
    [
        ('import double from "./lib/double"; console.log(await double({ x: 4 }))', 0, "8\n"),
        ("await Promise.reject(new Error())", 1, ""),
        ("await new Promise<void>(() => {})", 13, ""),
        ("await 1; process.exit()", 0, ""),
        ("await 1; process.exitCode = 5", 5, ""),
    ],
)
def test_a_program_imports_and_awaits(session, code, exit_code, stdout):
    result = session.eval(code, program=True)
    assert (result.exit_code, result.stdout) == (exit_code, stdout), result


def test_the_commands_of_packages_are_on_the_path(session):
    assert session.exec("semver --increment minor 1.2.3").stdout == "1.3.0\n"
