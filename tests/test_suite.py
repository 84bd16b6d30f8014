"""The split between the quick tests and the slow ones holds."""

import pytest

from tests.conftest import SLOW_PATHS
from tests.support import REPO
from toolkit import Session, ToolkitError


def test_a_quick_test_finds_no_engine():
    with pytest.raises(ToolkitError, match="mark-this-test-slow"):
        Session("python", backend="docker")


def test_only_the_docker_backend_makes_a_test_slow(backend, request):
    assert bool(request.node.get_closest_marker("slow")) == (backend == "docker")


def test_every_slow_path_exists():
    assert [path for path in SLOW_PATHS if not (REPO / "tests" / path).exists()] == []
