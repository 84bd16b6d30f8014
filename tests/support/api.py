"""A client of the HTTP API."""

from contextlib import contextmanager

import httpx2

from tests.support.mcp import serve_http


def client_of(server, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(
        base_url=server.url.removesuffix("/mcp"), headers=headers, trust_env=False, timeout=120
    )


@contextmanager
def serve_api(*flags, tokens=(), under=()):
    """Give the server, and a client for each token, or one client if there are none."""
    env = {"TOOLKIT_TOKENS": ",".join(tokens)} if tokens else None
    with serve_http("--backend", "bubblewrap", *flags, env=env, under=under) as server:
        clients = [client_of(server, token) for token in tokens or [None]]
        yield server, *clients
        for client in clients:
            client.close()
        assert "Traceback" not in server.log.read_text()
