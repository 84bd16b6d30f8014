"""Runs jobs on a Ray cluster: one actor on each node, with a `Machine` of its own.

The invariant: a job is with one actor at a time, and only this process writes results. So however nodes
fail, no job has two results.
"""

import logging
import socket
import sys
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from toolkit import __version__, backends
from toolkit.backends.base import Progress
from toolkit.errors import InputError, ToolkitError
from toolkit.grading.grader import Machine, Setup
from toolkit.grading.job import Job
from toolkit.sessions.pool import MAX_SIZE

ATTEMPTS = 3
"""How often a job is tried, and how often a node's actor is started."""
_CONNECT_TIMEOUT = 10.0
_SLOW_START_SECONDS = 30.0


class _Actor:
    """Its methods return the toolkit's errors: Ray would wrap a raised one in a traceback."""

    def start(self, version: str, size: int, setup: Setup) -> ToolkitError | None:
        if version != __version__:
            return ToolkitError(f"It has toolkit {__version__}, not {version}.")
        try:
            backends.choose(setup.backend)
            self._machine = Machine(size, setup)
        except ToolkitError as error:
            return error
        return None

    def run(self, job: Job) -> dict[str, Any] | ToolkitError:
        try:
            return self._machine.run(job)
        except ToolkitError as error:
            return error


@dataclass(eq=False)
class _Node:
    id: str
    address: str
    cpus: int
    slots: int
    actor: Any = None


def _check_reachable(address: str) -> None:
    """Ray tries a dead address for minutes, and takes some words to mean that it should start a cluster."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT).close()
    except ValueError:
        raise InputError(f"--ray takes the head's HOST:PORT, or auto, not {address!r:.60}.") from None
    except OSError as error:
        raise ToolkitError(f"No Ray head answers at {address}: {error.strerror or error}.") from None


def _last_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300]


def _connect(address: str) -> Any:
    _check_reachable(address)
    try:
        import ray
    except ImportError:
        raise ToolkitError(
            "--ray needs Ray. Install the toolkit with its `ray` extra, here and on each node."
        ) from None
    sys.stdout = sys.stderr  # Ray prints its news from threads of its own, and stdout may hold the results.
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray has no class for these: it raises ConnectionError and others.
        raise ToolkitError(
            f"Cannot join the Ray cluster at {address}: {_last_line(error)}\n"
            "Run the batch on one of its nodes."
        ) from None
    return ray


class Cluster:
    """`size` is for each node, and is by default its CPUs."""

    def __init__(self, address: str, size: int | None, setup: Setup, notify: Progress) -> None:
        self._ray = _connect(address)
        self._setup = setup
        self._notify = notify
        self._changed = threading.Condition()
        self._free: deque[tuple[_Node, Any]] = deque()
        self._closed = False
        self._nodes = [
            _Node(each["NodeID"], each["NodeManagerAddress"], cpus, min(size or cpus, MAX_SIZE))
            for each in self._ray.nodes()
            if each["Alive"] and (cpus := int(each["Resources"].get("CPU", 0)))
        ]
        if not self._nodes:
            raise ToolkitError(f"The Ray cluster at {address} has no node with a CPU. Start a worker.")
        self.slots = sum(node.slots for node in self._nodes)
        for node in list(self._nodes):
            threading.Thread(target=self._keep_actor, args=[node], daemon=True).start()

    def _keep_actor(self, node: _Node) -> None:
        """Keep an actor on the node, for as long as that can be done."""
        for _ in range(ATTEMPTS):
            try:
                actor = self._start(node)
            except self._ray.exceptions.RayActorError:
                self._notify(f"lost the worker on {node.address} as it started")
                continue
            except (ToolkitError, self._ray.exceptions.RayError) as error:
                why = str(error) if isinstance(error, ToolkitError) else _last_line(error)
                break
            with self._changed:
                node.actor = actor
                self._free += [(node, actor)] * node.slots
                self._changed.notify_all()
                self._changed.wait_for(lambda: node.actor is None or self._closed)
                if self._closed:
                    return
            self._notify(f"lost the worker on {node.address}, so its jobs run again")
            self._ray.kill(actor)
        else:
            why = f"Its worker was lost {ATTEMPTS} times."
        with self._changed:
            self._nodes.remove(node)
            self._changed.notify_all()
            if not self._closed:
                self._notify(f"going on without the node {node.address}. {why}")

    def _start(self, node: _Node) -> Any:
        ray = self._ray
        actor = ray.remote(
            num_cpus=min(node.cpus, node.slots),
            max_concurrency=node.slots,
            scheduling_strategy=ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.id, False),
        )(_Actor).remote()
        started = actor.start.remote(__version__, node.slots, self._setup)
        if not ray.wait([started], timeout=_SLOW_START_SECONDS)[0]:
            self._notify(f"waiting for Ray to free the CPUs of {node.address}")
        if error := self._get(started):
            raise error
        return actor

    def _get(self, reference: Any) -> Any:
        while not self._closed:
            try:
                return self._ray.get(reference, timeout=0.5)
            except self._ray.exceptions.GetTimeoutError:
                pass
        raise ToolkitError("The batch was stopped.")

    def run(self, job: Job) -> dict[str, Any]:
        failures = 0
        while True:
            node, actor = self._take()
            lost = False
            try:
                answer: dict[str, Any] | ToolkitError = self._get(actor.run.remote(job))
            except self._ray.exceptions.RayError as error:
                lost = not isinstance(error, self._ray.exceptions.RayTaskError)
                answer = ToolkitError(f"Ray could not run it: {_last_line(error)}")
            finally:
                self._give_back(node, actor, lost)
            if isinstance(answer, dict):
                return answer
            # A node that is going down may lose its sandboxes before it loses its worker.
            failures += 1
            if isinstance(answer, InputError) or failures == ATTEMPTS:
                raise answer

    def _take(self) -> tuple[_Node, Any]:
        with self._changed:
            self._changed.wait_for(lambda: self._free or self._closed or not self._nodes)
            if self._closed or not self._free:
                raise ToolkitError("No node of the Ray cluster is left to run it.")
            return self._free.popleft()

    def _give_back(self, node: _Node, actor: Any, lost: bool) -> None:
        with self._changed:
            if node.actor is actor and lost:
                node.actor = None
                self._free = deque(slot for slot in self._free if slot[0] is not node)
            elif node.actor is actor:
                self._free.append((node, actor))
            self._changed.notify_all()

    def close(self) -> None:
        """Ray ends the actors when this process ends, and their sandboxes end with them."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
