"""The bubblewrap backend's stand-in for images: built copies of the supervisor and of each runtime.

An entry's name is a hash of what went into it, and it appears by a rename, whole or not at all.
"""

import atexit
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from toolkit import settings
from toolkit.backends.base import Progress
from toolkit.backends.bubblewrap import command as bubblewrap_command
from toolkit.backends.bubblewrap import host_view
from toolkit.backends.locks import building
from toolkit.errors import ToolkitError
from toolkit.runtimes import SUPERVISOR, Runtime
from toolkit.runtimes.digests import digest, source_files
from toolkit.units import GIB

_BUILD_TIMEOUT = 1800


@cache
def _usable(folder: Path) -> Path:
    try:
        (folder / "empty").mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    import tempfile

    # With no home to write to, build anew in each process.
    scratch, owner = Path(tempfile.mkdtemp(prefix="toolkit-")), os.getpid()
    atexit.register(lambda: shutil.rmtree(scratch, ignore_errors=True) if os.getpid() == owner else None)
    return _usable(scratch)


def root() -> Path:
    return _usable(settings.cache_dir() / "bubblewrap")


def commands(runtime: Runtime, also: Mapping[str, str] | None = None) -> dict[str, Path]:
    """`also` is for a build: the commands that its script needs, beside a shell."""
    wanted = {**runtime.host.get("programs", {}), **bubblewrap_command.tools()}
    if also is not None:
        wanted |= {"sh": "dash", **also}
    return host_view.programs(wanted, runtime.name)


def supervisor_entry() -> Path:
    return root() / f"supervisor-{digest(SUPERVISOR, sys.version)}"


def interpreters(runtime: Runtime) -> list[str]:
    """Text that changes when they do. A core or a compiled file suits only the interpreter that made it."""
    return [f"{path} {path.stat().st_size} {path.stat().st_mtime}" for path in commands(runtime).values()]


def entry(runtime: Runtime) -> Path:
    return root() / f"{runtime.name}-{digest(runtime.folder, *interpreters(runtime))}"


def view(runtime: Runtime, *, network: bool, also: Mapping[str, str] | None = None) -> list[str]:
    """Everything that a sandbox of this runtime is shown, except the runtime's own entry."""
    found = commands(runtime, also)
    shown = host_view.arguments(runtime, found, root() / "empty", network=network)
    return [*shown, "--ro-bind", str(supervisor_entry()), "/toolkit/supervisor"]


def download_view() -> tuple[dict[str, str], list[str]]:
    """The variables and mounts that let a build reach package registries as the host does."""
    from toolkit.backends.downloads import download_settings

    env, files = download_settings()
    return env, [word for inside, path in files.items() for word in ("--ro-bind", path, inside)]


def build(runtime: Runtime, progress: Progress) -> None:
    for target, source in ((supervisor_entry(), SUPERVISOR), (entry(runtime), runtime.folder)):
        if target.exists():
            continue
        with building(root() / f".{source.name}.lock", source.name, progress):
            if target.exists():
                continue
            if source != SUPERVISOR:
                progress(f"preparing {runtime.name} for bubblewrap; this happens once")
            staging = root() / f".{source.name}.staging"
            try:
                shutil.rmtree(staging, ignore_errors=True)
                _copy(source, staging, "/toolkit/supervisor" if source == SUPERVISOR else "/toolkit/runtime")
                if (staging / "build.sh").exists():
                    _run_script(runtime, staging)
                publish(staging)
                staging.rename(target)
            except OSError as error:
                raise ToolkitError(f"Cannot build {runtime.name} in {root()}: {error.strerror}.") from None
            finally:
                shutil.rmtree(staging, ignore_errors=True)


def _copy(source: Path, staging: Path, inside: str) -> None:
    import py_compile

    for name, path in source_files(source):
        copy = staging / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        if copy.suffix == ".py":
            bytecode = copy.parent / "__pycache__" / f"{copy.stem}.{sys.implementation.cache_tag}.pyc"
            unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(str(copy), str(bytecode), f"{inside}/{name}", True, 0, unchecked)


def publish(folder: Path, owner: int | None = None) -> None:
    """Make it readable by a sandbox's user whatever the umask, and writable by its owner alone."""
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        if not os.geteuid():
            os.chown(path, owner or 0, owner or 0, follow_symlinks=False)
        if path.is_symlink():
            continue
        path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
        if path.is_dir():
            waiting += path.iterdir()


def _run_script(runtime: Runtime, staging: Path) -> None:
    uid = bubblewrap_command.pick_uid()
    publish(staging, uid)
    network = runtime.build_network
    env, mounts = download_view() if network else ({}, [])
    command = bubblewrap_command.command(
        uid=uid,
        view=[
            *view(runtime, network=network, also=runtime.host.get("build_programs", {})),
            *mounts,
            "--bind",
            str(staging),
            "/toolkit/runtime",
        ],
        space={"/work": 2 * GIB, "/tmp": 2 * GIB},
        network=network,
        env=env,
        folder="/toolkit/runtime",
        run=["sh", "build.sh"],
    )
    with subprocess.Popen(
        command.words,
        pass_fds=command.descriptors,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as script:
        command.close()
        try:
            output = script.communicate(timeout=_BUILD_TIMEOUT)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            output = f"it took more than {_BUILD_TIMEOUT} s"
        finally:
            if script.poll() is None:
                os.killpg(script.pid, 9)
    if script.returncode:
        said = bubblewrap_command.explain("\n  ".join(output.strip().splitlines()[-15:]))
        raise ToolkitError(f"Building {runtime.name} for bubblewrap failed:\n  {said}")
