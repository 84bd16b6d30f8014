"""Layers of packages for bubblewrap: folders in the cache, which appear whole or not at all."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolkit.backends import layers
from toolkit.backends.base import Progress
from toolkit.backends.bubblewrap import cache as bubblewrap_cache
from toolkit.backends.bubblewrap import command as bubblewrap_command
from toolkit.backends.bubblewrap import host_view
from toolkit.backends.bubblewrap.pipe import launch
from toolkit.backends.locks import building
from toolkit.errors import ToolkitError
from toolkit.runtimes import Runtime
from toolkit.runtimes.digests import digest


def family(runtime: Runtime) -> str:
    """How the name of each layer that suits this runtime and this host's interpreter begins."""
    return (
        f"{runtime.name}-packages-{digest(layers.script(runtime), *bubblewrap_cache.interpreters(runtime))}-"
    )


def entry(runtime: Runtime, packages: Sequence[str]) -> Path:
    return bubblewrap_cache.root() / (family(runtime) + digest(*packages))


def build(runtime: Runtime, packages: Sequence[str], progress: Progress) -> None:
    target = entry(runtime, packages)
    if target.exists():
        return
    with building(target.with_name(f".{target.name}.lock"), "these packages", progress):
        if target.exists():
            return
        progress(layers.announcement(runtime, packages))
        # A name of its own each time: an installer whose owner was killed may still be writing to the last.
        private = target.with_name(f".{target.name}.staging-{os.urandom(4).hex()}")
        try:
            private.mkdir(mode=0o700)
            (staging := private / "layer").mkdir()
            layers.check(_install(runtime, packages, staging), packages)
            bubblewrap_cache.publish(staging)
            staging.rename(target)
        except OSError as error:
            raise ToolkitError(f"Cannot install packages in {target.parent}: {error.strerror}.") from None
        finally:
            for abandoned in target.parent.glob(f".{target.name}.staging-*"):
                shutil.rmtree(abandoned, ignore_errors=True)


def _install(runtime: Runtime, packages: Sequence[str], staging: Path) -> Iterator[bytes]:
    needs, place = runtime.packages.get("host", {}), runtime.packages["path"]
    uid = bubblewrap_command.pick_uid()
    bubblewrap_cache.publish(staging, uid)
    env, certificates = bubblewrap_cache.download_view()
    view = bubblewrap_cache.view(runtime, network=True, also=needs.get("programs", {}))
    view += [*host_view.show(needs.get("paths", ())), *certificates, "--bind", str(staging), place]
    run = layers.command(runtime, packages)
    pipe = launch(runtime, layers.LIMITS, uid, view, env={**env, "TMPDIR": "/work"}, folder=place, run=run)
    deadline = time.monotonic() + layers.LIMITS.timeout
    try:
        while time.monotonic() < deadline:
            yield pipe.receive(1)
        yield b"\nIt took too long."
    except EOFError:
        if "bwrap:" in (said := pipe.ending().message):
            raise ToolkitError(f"The sandbox for installing packages did not start: {said}") from None
    finally:
        pipe.kill()
