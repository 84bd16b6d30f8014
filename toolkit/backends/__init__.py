"""Where sandboxes run. A backend is imported only when it is used: the Docker SDK is slow to load."""

import os
import sys
from dataclasses import dataclass
from functools import cache

from toolkit import settings
from toolkit.backends.base import BARE, Backend, Workspace
from toolkit.errors import InputError, ToolkitError
from toolkit.runtimes import Runtime

NAMES = ("docker", "bubblewrap")


@dataclass(frozen=True)
class Choice:
    """Where sandboxes are to run, with the settings read in. It means the same in any process."""

    name: str = "auto"
    oci_runtime: str | None = None


def read_choice(asked: str | Choice | None = None, oci_runtime: str | None = None) -> Choice:
    """What was asked for, by argument or else by setting."""
    if isinstance(asked, Choice):
        return asked
    asked = asked or settings.get_text("backend") or "auto"
    name = str(asked).strip().lower().replace("bwrap", "bubblewrap")
    if name not in (*NAMES, "auto"):
        raise InputError(f"Unknown backend {asked!r:.60}. Choose from: auto, {', '.join(NAMES)}.")
    return Choice(name, oci_runtime or settings.get_text("oci_runtime"))


def connect(name: str, oci_runtime: str | None = None) -> Backend:
    """The named backend, or a `ToolkitError` that says how to get it."""
    if name == "docker":
        from toolkit.backends.docker.address import find_engine

        return _docker(find_engine(), oci_runtime, os.getpid())
    if sys.platform != "linux":
        raise ToolkitError("The bubblewrap backend needs Linux. Use the docker backend.")
    from toolkit.backends.bubblewrap.backend import Bubblewrap

    return Bubblewrap()


@cache
def _docker(address: str, oci_runtime: str | None, pid: int) -> Backend:
    """One client for each engine, and a new one after a fork: two processes cannot share its connections."""
    from toolkit.backends.docker.backend import Docker

    return Docker(address, oci_runtime)


def choose(
    asked: str | Choice | None = None, runtime: Runtime | None = None, workspace: Workspace = BARE
) -> Backend:
    """The backend to use. `auto` takes the first that works, and there is no fallback without a sandbox."""
    choice = read_choice(asked)
    name, oci_runtime = choice.name, choice.oci_runtime
    possible = [each for each in NAMES if runtime is None or each in runtime.backends]
    if runtime and name not in (*possible, "auto"):
        raise InputError(f"{runtime.name} does not run on {name}. Use the {' or '.join(possible)} backend.")
    if oci_runtime:
        if name == "bubblewrap":
            raise InputError(f"The OCI runtime {oci_runtime!r} needs the docker backend, not bubblewrap.")
        name = "docker"  # Whoever asks for stronger isolation must not get weaker without a word.
    if workspace.image:
        if name == "bubblewrap":
            raise InputError(f"The image {workspace.image!r} needs the docker backend, not bubblewrap.")
        name = "docker"
    if name != "auto" or len(possible) == 1:
        return connect(possible[0] if name == "auto" else name, oci_runtime)
    faults = []
    for each in possible:
        try:
            return connect(each)
        except ToolkitError as fault:
            faults.append(f"\n  {fault}")
    raise ToolkitError(f"No sandbox can be started here. Fix one of these:{''.join(faults)}")
