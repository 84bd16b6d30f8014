"""Order, selection, retries, captures and snapshots."""

import json

import pytest

from tests.support.specs import SERVER, echo, run_file, run_spec, says, statuses, tool, verdicts, write_spec


def test_a_test_is_skipped_unless_what_it_needs_passed(tmp_path):
    tests = [
        echo("after good", dependencies=["good"]),
        echo("good"),
        echo("bad", expected=says("other")),
        echo("after bad", dependencies=["bad"]),
        echo("off", skip=True),
        echo("after off", dependencies=["off"]),
    ]
    count = {"name": "sent", "input": {"of": "echo"}, "expected": says("3")}
    found = run_spec(tmp_path, tool("echo", *tests), tool("calls", count), test_config={"max_concurrency": 1})
    assert list(statuses(found).items()) == [
        ("good", "passed"),
        ("after good", "passed"),
        ("bad", "failed"),
        ("after bad", "skipped"),
        ("off", "skipped"),
        ("after off", "skipped"),
        ("sent", "passed"),
    ]
    assert found["after bad"].reason == "it needs 'bad', which did not pass"


@pytest.mark.parametrize("most", [1, 3])
def test_max_concurrency_is_reached_and_not_passed(tmp_path, most):
    tests = [{"name": f"t{n}", "input": {"count": most}, "expected": says(str(most))} for n in range(7)]
    found = run_spec(tmp_path, tool("meet", *tests), test_config={"max_concurrency": most})
    assert set(statuses(found).values()) == {"passed"}


def test_fail_fast_sends_nothing_more(tmp_path):
    tests = tool("echo", echo("a"), echo("b", expected=says("other")), echo("c"))
    found = run_spec(tmp_path, tests, test_config={"fail_fast": True, "max_concurrency": 1})
    assert statuses(found) == {"a": "passed", "b": "failed", "c": "skipped"}


@pytest.mark.parametrize(("retries", "status", "attempts"), [(1, "failed", 2), (5, "passed", 3)])
def test_retries(tmp_path, retries, status, attempts):
    config = {"retry": {"max_retries": retries, "retry_delay_ms": 1}}
    verdict = run_spec(tmp_path, tool("flaky", {"name": "a", "expected": says("3")}), test_config=config)["a"]
    assert (verdict.status, verdict.attempts) == (status, attempts)


@pytest.mark.parametrize(
    ("tags", "keyword", "names"),
    [(["QUICK"], "", "ab"), (["quick", "slow"], "", "abd"), ([], "echo / D", "d"), (["slow"], "/ b", "")],
)
def test_selection_brings_what_the_chosen_tests_need(tmp_path, tags, keyword, names):
    tests = tool("echo", echo("a"), echo("b", tags=["quick"], dependencies=["a"]), echo("d", tags="slow"))
    run = run_file(write_spec(tmp_path, tests), tags, keyword)
    assert ("".join(verdicts(run)), run.summary()["success"]) == (names, bool(names))


def test_a_capture_orders_tests_and_keeps_its_type(tmp_path):
    tests = [
        echo("whole", "${capture.id}", expected=says(7)),
        echo(
            "inside",
            "id ${capture.id}, $${capture.id}",
            expected={"fields": [{"path": "$[0].text", "pattern": r"^id 7, \$\{capture.id\}$"}]},
        ),
        echo("compared", 7, expected=says("${capture.id}")),
        echo("source", '{"id": 7}', capture={"id": "$.id"}),
    ]
    found = run_spec(tmp_path, tool("echo", *tests), test_config={"check_protocol": False})
    assert set(statuses(found).values()) == {"passed"}


REQUESTS = [
    ("a://{id}", {"id": "x y/z"}, "resources/read", {"uri": "a://x%20y/z"}),
    ("a://b{?q,r}", {"q": 1}, "resources/read", {"uri": "a://b?q=1"}),
    ("a://{id}", {"uri": "b://c"}, "resources/read", {"uri": "b://c"}),
    ("a://{id}", {"cursor": "next"}, "resources/list", {"cursor": "next"}),
    ("a://{id}", {}, "resources/list", {}),
]


def test_the_requests_of_resource_and_prompt_tests(tmp_path):
    def sends(name, given, method, params):
        fields = [{"path": "$", "value": {"method": method, "params": params}}]
        return [{"name": name, "input": given, "expected": {"fields": fields}}]

    resources = [{"uri_template": it[0], "tests": sends(f"r{n}", *it[1:])} for n, it in enumerate(REQUESTS)]
    prompt = tool("p", *sends("p", {"n": 1}, "prompts/get", {"name": "p", "arguments": {"n": "1"}}))
    found = run_spec(tmp_path, resources=resources, prompts=[prompt], test_config={"check_protocol": False})
    assert [verdict.failures for verdict in found.values()] == [[]] * 6


def test_the_environment_and_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FROM_OUTSIDE", "outer")
    (tmp_path / "sub").mkdir()
    server = SERVER | {"env": {"A": "${FROM_OUTSIDE} ${NOT_SET:-usual} $${KEPT}"}, "working_dir": "sub"}
    env = tool("env", {"name": "a", "input": {"name": "A"}, "expected": says("outer usual ${KEPT}")})
    cwd = tool("cwd", {"name": "b", "expected": says(str(tmp_path / "sub"))})
    assert statuses(run_spec(tmp_path, env, cwd, server=server)) == {"a": "passed", "b": "passed"}


def test_a_snapshot_catches_a_changed_tool_list(tmp_path, monkeypatch):
    def check(kind, other, **options):
        monkeypatch.setenv(
            "TOOLS", json.dumps([{"name": "a", "inputSchema": {"type": kind}}, {"name": other}])
        )
        return verdicts(run_file(path, **options))["snapshot"]

    path = write_spec(tmp_path, tool("echo", echo("a")), snapshot="tools.json")
    assert "--update-snapshot" in check("object", "b").failures[0].message
    assert check("object", "b", update_snapshot=True).reason == "wrote tools.json"
    assert check("object", "b").status == "passed"
    assert [(each.path, each.expected, each.actual) for each in check("array", "c").failures] == [
        ("$.tools.a.inputSchema.type", "object", "array"),
        ("$.tools.b", {"name": "b"}, None),
        ("$.tools.c", None, {"name": "c"}),
    ]


@pytest.mark.parametrize("text", ["notes", '{"format": 2, "tools": {}}'])
def test_updating_a_snapshot_overwrites_no_other_file(tmp_path, text):
    (tmp_path / "mine").write_text(text)
    run = run_file(write_spec(tmp_path, tool("echo", echo("a")), snapshot="mine"), update_snapshot=True)
    assert (verdicts(run)["snapshot"].status, run.summary()["success"]) == ("error", False)
    assert (tmp_path / "mine").read_text() == text
