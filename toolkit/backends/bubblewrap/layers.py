"""Layers of packages for bubblewrap: folders in the cache, which appear whole or not at all."""

from collections.abc import Sequence
from pathlib import Path

from toolkit.backends import layers
from toolkit.backends.base import Progress
from toolkit.backends.bubblewrap import cache, host_view
from toolkit.backends.bubblewrap.command import pick_uid
from toolkit.backends.bubblewrap.pipe import launch
from toolkit.runtimes import Runtime
from toolkit.runtimes.digests import digest


def family(runtime: Runtime) -> str:
    """How the name of each layer that suits this runtime and this host's interpreter begins."""
    return f"{runtime.name}-packages-{cache.entry_digest(runtime, layers.script(runtime))}-"


def entry(runtime: Runtime, packages: Sequence[str]) -> Path:
    return cache.root() / (family(runtime) + digest(*packages))


def build(runtime: Runtime, packages: Sequence[str], progress: Progress) -> None:
    def fill(staging: Path) -> None:
        progress(layers.announcement(runtime, packages))
        _install(runtime, packages, staging)

    cache.ensure(entry(runtime, packages), "these packages", fill, progress)


def _install(runtime: Runtime, packages: Sequence[str], staging: Path) -> None:
    needs, place = runtime.packages.get("host", {}), runtime.packages["path"]
    uid = pick_uid()
    cache.publish(staging, uid)
    env, certificates = cache.download_view()
    view = cache.view(runtime, network=True, also=needs.get("programs", {}))
    view += [*host_view.show(needs.get("paths", ())), *certificates, "--bind", str(staging), place]
    run = layers.command(runtime, packages)
    pipe = launch(runtime, layers.LIMITS, uid, view, env={**env, "TMPDIR": "/work"}, folder=place, run=run)
    try:
        # No kernel limit holds a folder of the host's, so it is measured.
        layers.wait_until_installed(
            pipe, packages, lambda: sum(cache.file_sizes(staging).values()) > layers.LIMITS.disk
        )
    except BaseException:
        pipe.kill()
        raise
    pipe.close()
