"""The routes, put together. A router's `lifespan` runs from the server's start to its stop."""

from fastapi import FastAPI

from toolkit import __version__
from toolkit.server.api import errors, metrics
from toolkit.server.call import Sessions

ROUTERS = [
    metrics.router,
]


def serves(path: str) -> bool:
    return path.startswith("/v1/") or path in ("/openapi.json", "/metrics", "/run_code")


def create(sessions: Sessions) -> FastAPI:
    app = FastAPI(
        title="toolkit",
        summary="Run unvetted code in sandboxes with enforced limits.",
        version=__version__,
        docs_url=None,  # These two pages load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        responses=errors.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.sessions = sessions
    errors.install(app)
    for router in ROUTERS:
        app.include_router(router)
    return app
