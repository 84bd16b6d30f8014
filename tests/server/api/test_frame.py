"""What every route of the API shares: the gate, the shape of errors, and the document."""

import httpx2
import pytest

from tests.support.mcp import serve_http

TOKEN = "token-for-the-first-client"


@pytest.fixture(scope="module")
def web():
    with (
        serve_http("--backend", "bubblewrap", env={"TOOLKIT_TOKENS": TOKEN}) as server,
        httpx2.Client(base_url=server.url.removesuffix("/mcp"), trust_env=False, timeout=60) as client,
    ):
        yield client


@pytest.mark.parametrize("path", ["/metrics", "/openapi.json"])
@pytest.mark.parametrize(
    ("how", "status"),
    [
        ({"headers": {"Authorization": f"Bearer {TOKEN}"}}, 200),
        ({"auth": (TOKEN, "")}, 200),
        ({"auth": ("anyone", TOKEN)}, 200),
        ({"auth": ("anyone", TOKEN + "x")}, 401),
        ({"headers": {"Authorization": b"Basic \xff"}}, 401),
        ({}, 401),
        ({"auth": (TOKEN, ""), "headers": {"Host": "other.test"}}, 421),
        ({"auth": (TOKEN, ""), "headers": {"Origin": "http://other.test"}}, 403),
    ],
)
def test_the_api_is_behind_the_gate(web, path, how, status):
    reply = web.get(path, **how)
    assert reply.status_code == status
    if status != 200:
        assert list(reply.json()) == ["error"]


@pytest.mark.parametrize(("path", "status"), [("/v1/nothing", 404), ("/metrics", 405)])
def test_errors_have_one_shape(web, path, status):
    reply = web.post(path, auth=(TOKEN, ""))
    assert (reply.status_code, list(reply.json()["error"])) == (status, ["message"])
