"""Layers of packages for Docker: an image with the packages on top of the runtime's, or of the user's own.

They are installed in a container that has the installer's tools, and only the outcome is copied over.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import dirname
from typing import Any

from docker.errors import DockerException

from toolkit import settings
from toolkit.backends import base, layers
from toolkit.backends.base import Progress
from toolkit.backends.docker import images as docker_images
from toolkit.backends.downloads import download_settings
from toolkit.backends.locks import building
from toolkit.runtimes import Runtime


@contextmanager
def _container(api: Any, image: str, **options: Any) -> Iterator[str]:
    container = api.create_container(image, use_config_proxy=False, **options)["Id"]
    try:
        yield container
    finally:
        with suppress(DockerException, OSError):
            api.remove_container(container, force=True, v=True)


def build(
    api: Any,
    runtime: Runtime,
    packages: Sequence[str],
    under: str,
    labels: Mapping[str, str],
    progress: Progress,
) -> None:
    name = docker_images.layer_tag(runtime, under, packages)
    if docker_images.exists(api, name):
        return
    with building(settings.cache_dir() / "locks" / name.replace(":", "-"), "these packages", progress):
        if docker_images.exists(api, name):
            return
        installer = docker_images.build_installer(api, runtime, progress)
        progress(layers.announcement(runtime, packages))
        place = runtime.packages["path"]
        env, certificates = download_settings()
        options = {
            "entrypoint": layers.command(runtime, packages),
            "user": "1000:1000",
            "working_dir": place,
            "environment": {**base.ENVIRONMENT, "HOME": "/tmp", **env},
            "host_config": api.create_host_config(
                network_mode=docker_images.build_network(api),
                log_config={"type": "none"},
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                mem_limit=layers.LIMITS.memory,
                memswap_limit=layers.LIMITS.memory,
                pids_limit=layers.LIMITS.pids,
            ),
        }
        with _container(api, installer, labels=labels, **options) as source:
            files = {inside.lstrip("/"): Path(path).read_bytes() for inside, path in certificates.items()}
            api.put_archive(source, "/", docker_images.archive(files))
            output = api.attach(source, stream=True)
            api.start(source)
            layers.check(output, packages)
            with _container(api, under, entrypoint=["true"], labels=labels) as target:
                api.put_archive(target, dirname(place), api.get_archive(source, place)[0])
                api.commit(target, *name.split(":"))
