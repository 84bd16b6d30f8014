"""Layers of packages for Docker: an image with the packages on top of the runtime's, or of the user's own.

They are installed in a container that has the installer's tools, and only the outcome is copied over.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from posixpath import basename, dirname
from typing import Any

from toolkit import settings
from toolkit.backends import base, layers
from toolkit.backends.base import Progress
from toolkit.backends.docker import images, owners
from toolkit.backends.docker.pipe import ContainerPipe, remove
from toolkit.backends.downloads import CERTIFICATE_FOLDER, download_settings
from toolkit.backends.locks import building
from toolkit.runtimes import Runtime


def volumes(runtime: Runtime) -> list[dict[str, Any]]:
    """Return the installer's mounts. They are volumes because the engine copies to and from nothing else."""
    options = {"type": "tmpfs", "device": "tmpfs", "o": f"size={layers.LIMITS.disk},uid=1000,mode=755"}
    capped = {"NoCopy": True, "DriverConfig": {"Name": "local", "Options": options}}
    # The certificates' volume is root's, so the installer cannot write there.
    certificates = {"Type": "volume", "Target": CERTIFICATE_FOLDER}
    return [{"Type": "volume", "Target": runtime.packages["path"], "VolumeOptions": capped}, certificates]


def build(
    api: Any,
    runtime: Runtime,
    packages: Sequence[str],
    under: str,
    create_installer: Callable[..., str],
    progress: Progress,
) -> None:
    """Make the image `under` plus the packages. `create_installer` creates a sandbox that has `volumes`."""
    name = images.layer_tag(runtime, under, packages)
    lock_file = settings.cache_dir() / "locks" / name.replace(":", "-")
    with building(lock_file, "these packages", progress), ExitStack() as cleanup:
        if images.exists(api, name):
            return
        image = images.build_installer(api, runtime, progress)
        progress(layers.announcement(runtime, packages))
        place = runtime.packages["path"]
        env, certificates = download_settings()
        installer = create_installer(
            image,
            entrypoint=layers.command(runtime, packages),
            working_dir=place,
            environment={**base.ENVIRONMENT, "TMPDIR": "/work", **env},
        )
        cleanup.callback(remove, api, installer)
        files = {basename(inside): Path(path).read_bytes() for inside, path in certificates.items()}
        api.put_archive(installer, CERTIFICATE_FOLDER, images.archive(files))
        pipe = ContainerPipe(api, installer, lambda _: None)
        cleanup.callback(pipe.kill)
        layers.wait_until_installed(pipe, packages)
        # This container is never started, so it needs no limits.
        labels = owners.labels(runtime)
        target = api.create_container(under, entrypoint=["true"], use_config_proxy=False, labels=labels)
        cleanup.callback(remove, api, target["Id"])
        api.put_archive(target["Id"], dirname(place), api.get_archive(installer, place)[0])
        api.commit(target["Id"], *name.split(":"))
