"""Streamable HTTP: who may call, and whose state each caller reaches."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from tests.support import require_program, wait_until
from tests.support.mcp import any_alive, connect, descendants, serve_http

TOKENS = [f"token-for-client-{number}" for number in range(24)]
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@pytest.fixture(scope="module")
def open_server():
    with serve_http("--backend", "bubblewrap", "--allow-host", "MCP.test") as server:
        yield server


@pytest.fixture(scope="module")
def token_server(tmp_path_factory):
    file = tmp_path_factory.mktemp("tokens") / "tokens.txt"
    file.write_text("# As Notepad saves it\r\n" + "\r\n".join(TOKENS), "utf-16")
    with serve_http("--backend", "bubblewrap", "--token-file", file) as server:
        yield server


def python(client, code, **more):
    return client.call("evaluate", lang="python", code=code, **more).text


def handle_in(text):
    return re.search(r'"session": "(\w{32})"', text)[1]


def post(url, headers=None, **body):
    return httpx2.post(url, headers={**ACCEPT, **(headers or {})}, trust_env=False, timeout=60, **body)


@pytest.mark.parametrize(
    "scenario",
    ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"],
)
@pytest.mark.slow
def test_conformance(open_server, scenario, tmp_path):
    command = [require_program("conformance"), "server", "--url", open_server.url, "--scenario", scenario]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert re.search(r"Passed: ([1-9])/\1, 0 failed", done.stdout)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "mcp.test:443", "Origin": "https://mcp.test"}, 200),
        ({"Host": "other.test"}, 421),
        ({"Host": "localhost.other.test"}, 421),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(open_server, headers, status):
    health = open_server.url.replace("/mcp", "/healthz")
    assert httpx2.get(health, headers=headers, trust_env=False).status_code == status
    if status != 200:
        assert post(open_server.url, headers, json=PING).status_code == status


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer wrong", f"Basic {TOKENS[0]}", f"Bearer {TOKENS[0]}x"]
)
def test_a_token_is_needed_where_there_are_any(token_server, header):
    reply = post(token_server.url, header and {"Authorization": header}, json=PING)
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


def test_bad_requests_get_errors_and_the_server_goes_on(open_server):
    assert post(open_server.url, content=b"{").json()["error"]["code"] == -32700
    assert post(open_server.url, content=b" " * (2**24 + 1)).status_code == 413
    assert "/mcp" in post(open_server.url + "/sse", json=PING).json()["error"]["message"]
    with connect(open_server.url, mode="legacy") as client:
        assert python(client, "1 #" + "x" * 5 * 2**20) == "=> 1"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_message_of_millions_of_values_is_refused(open_server, chunked):
    parts = [b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":[', b"{}," * 5_000_000, b"0]}}"]
    reply = post(open_server.url, content=iter(parts) if chunked else b"".join(parts))
    assert reply.status_code == 413
    assert "more than 500,000 values" in reply.json()["error"]["message"]


def test_with_no_identity_state_lasts_only_under_a_handle(open_server):
    with connect(open_server.url) as client:
        handle = handle_in(python(client, "x = 1"))
        assert "NameError" in python(client, "x")
        assert python(client, "x", session=handle) == "=> 1"
        assert handle not in client.call("list-sessions").text
        assert handle in client.call("list-sessions", session=handle).text
        for guess in ("default", handle[:-1]):
            assert "no such handle" in python(client, "x", session=guess)
        limited = handle_in(client.call("configure-limits", timeout=7).text)
        assert "timeout 7 s" in client.call("configure-limits", session=limited).text


def test_a_connection_is_a_client_and_its_sessions_end_with_it(open_server):
    before = descendants(open_server.process.pid)
    with connect(open_server.url, mode="legacy") as one, connect(open_server.url, mode="legacy") as other:
        python(one, "x = 1", session="mine")
        assert python(one, "x", session="mine") == "=> 1"
        assert other.call("list-sessions").text == "No sessions."
        assert "NameError" in python(other, "x", session="mine")
        started = descendants(open_server.process.pid) - before
    assert started
    wait_until(lambda: len([pid for pid in started if any_alive([pid])]) < len(started), "sessions to end")


def test_a_token_is_a_client_across_connections(token_server):
    with connect(token_server.url, TOKENS[20]) as client:
        python(client, "x = 1")
        client.call("configure-limits", timeout=7)
    with connect(token_server.url, TOKENS[20]) as same, connect(token_server.url, TOKENS[21]) as other:
        other.call("reset-session")
        assert "timeout 30 s" in other.call("configure-limits").text
        assert python(same, "x") == "=> 1"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_cancelling_interrupts_and_keeps_the_state(token_server, mode):
    with connect(token_server.url, TOKENS[22], mode) as client:
        python(client, "x = 1")
        client.spin(timeout=300).cancel()
        assert client.start("evaluate", lang="python", code="x").result(60).text == "=> 1"


@pytest.mark.slow
def test_twenty_clients_keep_their_own_state_beside_a_spinner_and_a_flood(token_server):
    with ExitStack() as stack, ThreadPoolExecutor(20) as threads:
        clients = [
            stack.enter_context(connect(token_server.url, token, ("auto", "legacy")[number % 2]))
            for number, token in enumerate(TOKENS[:20])
        ]
        list(threads.map(lambda number: python(clients[number], f"mine = {number}"), range(20)))
        flood = "while True: print('x' * 9999)"
        hogs = [
            clients[0].spin(session="hog", timeout=120),
            clients[1].start("evaluate", lang="python", code=flood, session="hog", timeout=120),
        ]
        answers = list(threads.map(lambda client: python(client, "mine"), clients))
        assert not any(hog.done() for hog in hogs)
        for client in clients:
            client.call("reset-session", session="hog")
    assert answers == [f"=> {number}" for number in range(20)]


def test_caps_and_a_handle_that_is_never_used():
    with (
        serve_http("--backend", "bubblewrap", "--max-sessions", 3, "--max-client-sessions", 2) as server,
        connect(server.url) as nameless,
        connect(server.url, mode="legacy") as one,
        connect(server.url, mode="legacy") as other,
    ):
        unused = handle_in(python(nameless, "1"))
        assert [python(one, "1", session=name) for name in "ab"] == ["=> 1"] * 2
        assert "You have 2 sessions" in python(one, "1", session="c")
        assert python(other, "1") == "=> 1"
        assert "The server has 3 sessions" in python(other, "1", session="b")
        one.call("reset-session", session="a")
        assert "the server was full" in python(nameless, "1", session=unused)
        sandboxes = descendants(server.process.pid)
    assert server.process.returncode == 0
    wait_until(lambda: not any_alive(sandboxes), "the sandboxes to end")


def test_stopping_the_server_answers_a_running_call():
    with (
        serve_http("--backend", "bubblewrap", env={"TOOLKIT_TOKENS": TOKENS[0]}) as server,
        connect(server.url, TOKENS[0]) as client,
    ):
        client.tools()  # Or the SDK's client asks for them after the answer, of a server that has gone.
        python(client, "1")
        spinning = client.spin()
        server.process.terminate()
        assert spinning.result().is_error
        assert server.process.wait(60) == 0
        assert server.log.read_text() == f"Serving MCP at {server.url}\n"


def test_an_idle_session_ends_and_its_client_is_told():
    flags = ("--backend", "bubblewrap", "--idle-timeout", "300ms", "--structured")
    with (
        serve_http(*flags, env={"TOOLKIT_TOKENS": TOKENS[0]}) as server,
        connect(server.url, TOKENS[0]) as client,
    ):
        assert python(client, "import time; time.sleep(0.8); 1") == "=> 1"
        wait_until(lambda: "ended, because" in client.call("list-sessions").text, "the session to expire")
        reply = client.call("evaluate", lang="python", code="2")
        assert "idle for 0.3 s" in reply.text
        assert "[state lost]" in reply.text
        assert reply.result.structured_content["state"] == "lost"
        wait_until(lambda: "ended, because" in client.call("list-sessions").text, "the session to expire")
        assert "[state lost]" in client.call("list-files", lang="python").text
        wait_until(lambda: not any_alive(descendants(server.process.pid)), "the spare to expire too")
