"""The portable backend: a container on any engine with Docker's API."""

import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env

from toolkit import runtimes
from toolkit.backends import base
from toolkit.backends.base import BARE, Backend, Leftover, Mount, Pipe, Progress, Running, Workspace
from toolkit.backends.docker import images as docker_images
from toolkit.backends.docker.address import FIX
from toolkit.backends.docker.pipe import ContainerPipe
from toolkit.errors import InputError, ToolkitError
from toolkit.limits import Limits
from toolkit.runtimes import Runtime

_LANG, _OWNER = "toolkit.lang", "toolkit.owner"
_PROBE_TIMEOUT = 5
_API_TIMEOUT = 120
# A container is created, attached to and then started, so for a moment a sound one is not yet running.
_STARTING = 120


def _labels(runtime: Runtime) -> dict[str, str]:
    return {_LANG: runtime.name, _OWNER: f"{os.getpid()}@{socket.gethostname()}"}


class Docker(Backend):
    name = "docker"

    def __init__(self, address: str, oci_runtime: str | None = None) -> None:
        self._address = address
        self._oci_runtime = oci_runtime
        self._api = self._connect(_API_TIMEOUT)
        self._stranded: set[str] = set()

    def _connect(self, timeout: float) -> Any:
        with self._engine("answer"):
            options: Any = kwargs_from_env({**os.environ, "DOCKER_HOST": self._address})
            api: Any = docker.APIClient(**options, timeout=_PROBE_TIMEOUT, max_pool_size=64)
        api.timeout = timeout
        return api

    @contextmanager
    def _engine(self, to_do: str) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise ToolkitError(f"The Docker engine could not {to_do}: {error.explanation}") from None
        except (DockerException, OSError) as error:
            if "Permission denied" in str(error):
                raise ToolkitError(
                    f"You may not use the Docker engine at {self._address}. "
                    "Run `sudo usermod -aG docker $USER` and log in again."
                ) from None
            raise ToolkitError(f"The Docker engine at {self._address} does not answer. {FIX}") from None

    @cached_property
    def _info(self) -> Any:
        return self._api.info()

    @cached_property
    def _is_podman(self) -> bool:
        return (
            "Libpod-API-Version" in self._api.get(f"{self._api.base_url}/_ping", timeout=_API_TIMEOUT).headers
        )

    def describe(self) -> str:
        with self._engine("describe itself"):
            return f"engine {self._info['ServerVersion']} at {self._address}"

    def is_built(self, runtime: Runtime) -> bool:
        with self._engine("list its images"):
            return docker_images.exists(self._api, docker_images.tag(runtime))

    def build(
        self, runtime: Runtime, progress: Progress = base.to_stderr, workspace: Workspace = BARE
    ) -> None:
        with self._engine(f"build the {runtime.name} image"):
            if not workspace.image:
                docker_images.build(self._api, runtime, progress)
            if workspace.packages and not docker_images.exists(self._api, self._image(runtime, workspace)):
                from toolkit.backends import layers
                from toolkit.backends.docker import layers as docker_layers

                under = self._image(runtime, Workspace(image=workspace.image))
                # A large layer takes the engine longer than any other call may.
                with self._connect(layers.LIMITS.timeout) as patient:
                    docker_layers.build(
                        patient, runtime, workspace.packages, under, _labels(runtime), progress
                    )

    def _image(self, runtime: Runtime, workspace: Workspace) -> str:
        image = docker_images.tag(runtime)
        if workspace.image:
            image = docker_images.own_image(self._api, runtime, workspace.image)
        return docker_images.layer_tag(runtime, image, workspace.packages) if workspace.packages else image

    def _user(self, runtime: Runtime, workspace: Workspace) -> str:
        """With mounts, the caller, who has the rights to them. Root lends its rights: see mounts.py."""
        if not workspace.mounts or sys.platform != "linux" or not os.geteuid():
            return runtime.user
        if runtime.user != Runtime.user:  # The runtime works under no other.
            return runtime.user
        if "name=rootless" in (self._info.get("SecurityOptions") or ()):
            # Only a name inside the engine's user namespace. The host sees the caller's own uid.
            return "0:0"
        return f"{os.geteuid()}:{os.getegid() or 1000}"

    @contextmanager
    def _binds(self, mounts: Sequence[Mount], user: str) -> Iterator[list[dict[str, Any]]]:
        if not mounts:
            yield []
            return
        if not self._address.startswith(("unix://", "npipe://")):
            raise InputError(
                f"The engine at {self._address} cannot mount this machine's files. Put them instead."
            )
        from toolkit.backends.mounts import Staged

        staged = Staged(mounts, *map(int, user.split(":")))
        try:
            # Not recursive: an engine leaves the mounts under a read-only one writable.
            kind = {"Type": "bind", "BindOptions": {"NonRecursive": True}}
            yield [
                {**kind, "Source": m.source, "Target": m.target, "ReadOnly": not m.writable}
                for m in staged.mounts
            ]
        finally:
            staged.release()

    def _cores(self, wanted: float) -> float:
        """An engine refuses a share of more cores than it has."""
        return min(wanted, self._info["NCPU"]) if wanted > 1 else wanted

    def _tmpfs(self, runtime: Runtime, limits: Limits, user: str) -> dict[str, str]:
        # Docker gives a tmpfs the mode of the folder under it, whatever we ask. Podman refuses these options.
        owner = "" if self._is_podman else ",uid={},gid={}".format(*user.split(":"))
        places = {
            path: f"rw,exec,nosuid,nodev,mode=1777,size={size}{owner}"
            for path, size in base.writable_space(limits.disk).items()
        }
        if self._is_podman and not runtime.writable_image:  # It would put an uncapped one on each of these.
            places |= dict.fromkeys(("/run", "/var/tmp"), "ro,notmpcopyup,size=4096")
        return places

    def _host_config(self, runtime: Runtime, limits: Limits, user: str, binds: list[dict[str, Any]]) -> Any:
        # Some engines allow a billion descriptors, and programs that close each one then seem to hang.
        ulimits = {"nofile": 4096, **({"fsize": limits.disk} if runtime.writable_image else {})}
        cores = runtime.max_cores if runtime.max_cores and runtime.max_cores < self._info["NCPU"] else 0
        return self._api.create_host_config(
            auto_remove=True,
            log_config={"type": "none"},  # Or every message would be copied to the host's disk.
            init=False,  # The supervisor must be PID 1, whatever the engine's default.
            runtime=self._oci_runtime,
            network_mode="bridge" if limits.network else "none",
            read_only=not runtime.writable_image,
            mounts=binds,
            tmpfs=self._tmpfs(runtime, limits, user),
            ipc_mode="private",
            cgroupns="private",  # Or, on v2, the supervisor would find the host's cgroup in place of its own.
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],  # The engine's own seccomp filter applies too.
            mem_limit=limits.memory,
            memswap_limit=limits.memory,  # Memory and swap together, so no swap.
            nano_cpus=int(min(self._cores(limits.cpus), cores or limits.cpus) * 1e9),
            cpuset_cpus=f"0-{cores - 1}" if cores else None,
            # gVisor's own threads count, and it dies if refused one. Inside it, an rlimit holds the limit.
            pids_limit=128 + 4 * limits.pids if "runsc" in (self._oci_runtime or "") else limits.pids,
            ulimits=[{"name": name, "soft": most, "hard": most} for name, most in ulimits.items()],
        )

    def _remove_stranded(self) -> None:
        """Under `live-restore` a container outlasts its engine, and never learns that we hung up."""
        for container in list(self._stranded):
            with suppress(DockerException, OSError):
                with suppress(NotFound):
                    self._api.remove_container(container, force=True, v=True)
                self._stranded.discard(container)

    def start(self, runtime: Runtime, limits: Limits, workspace: Workspace = BARE) -> Pipe:
        self._remove_stranded()
        with (
            self._engine(f"start a {runtime.name} sandbox"),
            self._binds(workspace.mounts, user := self._user(runtime, workspace)) as binds,
        ):
            container = self._api.create_container(
                self._image(runtime, workspace),
                entrypoint=list(base.SUPERVISOR_COMMAND),
                name=f"toolkit-{runtime.name}-{os.urandom(6).hex()}",
                # Attached and not detached, the SDK sets StdinOnce: when we go, the supervisor's stdin ends.
                stdin_open=True,
                stop_signal="SIGKILL",  # PID 1 is deaf to SIGTERM, and would hold up the engine's shutdown.
                user=user,
                hostname=base.HOSTNAME,
                working_dir="/work",
                environment=base.ENVIRONMENT,
                use_config_proxy=False,  # A proxy's address, often with a password, is the host's business.
                labels=_labels(runtime),
                host_config=self._host_config(runtime, limits, user, binds),
            )["Id"]
            try:
                return ContainerPipe(self._api, container, self._stranded.add)
            except BaseException:
                with suppress(DockerException, OSError):
                    self._api.remove_container(container, force=True, v=True)
                raise

    def running(self) -> list[Running]:
        with self._engine("list its containers"):
            containers = self._api.containers(filters={"label": _OWNER})
        here = f"@{socket.gethostname()}"
        return [
            Running(c["Id"][:12], c["Labels"][_LANG], c["Labels"][_OWNER].removesuffix(here), c["Created"])
            for c in containers
        ]

    def leftovers(self) -> list[Leftover]:
        def remove(how: Any, name: str, **options: bool) -> None:
            with self._engine(f"remove {name}"):
                how(name, **options)

        with self._engine("list its containers and images"):
            containers = self._api.containers(all=True, filters={"label": _OWNER})
            tags = docker_images.stale(self._api, runtimes.everything())
        dead = [c for c in containers if c["State"] != "running" and c["Created"] < time.time() - _STARTING]
        in_use = {c["Image"] for c in containers if c not in dead}
        return [
            Leftover(
                f"container {c['Id'][:12]}", partial(remove, self._api.remove_container, c["Id"], v=True)
            )
            for c in dead
        ] + [
            Leftover(f"image {tag}", partial(remove, self._api.remove_image, tag))
            for tag in tags
            if tag not in in_use
        ]
