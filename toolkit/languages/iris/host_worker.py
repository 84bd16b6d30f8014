"""The container's worker, run on the host to reach the user's own server.

There is no supervisor, so this module keeps its deadlines. The user's code runs on the server, never here.
"""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from time import monotonic
from typing import Any

from toolkit import runtimes
from toolkit.languages.iris import settings
from toolkit.protocol import frames
from toolkit.protocol.exchange import Exchange
from toolkit.sandbox.connection import Order

_POLL = 0.02


class HostWorker:
    def __init__(self, server: settings.Server, connect_seconds: int) -> None:
        runtime = runtimes.find("iris")
        self._patience = runtime.stop_timeout
        self._count = 0
        (their_requests, self._requests), (self._replies, their_replies) = os.pipe(), os.pipe()
        their_interrupts, self._interrupts = os.pipe()
        theirs = (their_requests, their_replies, their_interrupts)
        self._process = subprocess.Popen(
            [sys.executable, "-B", str(runtime.folder / "start.py"), "worker", *map(str, theirs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=theirs,
            # Ctrl-C must not end it before it has ended the process on the server.
            start_new_session=True,
        )
        for descriptor in theirs:
            os.close(descriptor)
        assert self._process.stdin
        # Down a pipe, since any user of this machine can read a command line.
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(json.dumps({**server.for_driver(), "timeout": connect_seconds}).encode() + b"\n")

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def run(self, order: Order, request: dict[str, Any], seconds: float) -> Exchange:
        self._count += 1
        request = {**request, "id": self._count, "max_output": order.max_output}
        request["input"] = order.stdin.decode(errors="replace")
        exchange, began = Exchange(order.max_output), monotonic()
        facts: dict[str, Any] = {}
        try:
            with open(self._requests, "wb", closefd=False) as requests:
                requests.write(frames.dumps(request) + b"\n")
            exchange.reply += self._await_reply(order, seconds, facts)
        except (EOFError, BrokenPipeError):
            self._kill()
            facts["sandbox_ended"] = (
                "the connection was lost, and the call may still be running on the server"
            )
        exchange.facts = {**facts, "wall": monotonic() - began}
        return exchange

    def _await_reply(self, order: Order, seconds: float, facts: dict[str, Any]) -> bytes:
        deadline, start = monotonic() + seconds, b"\n%d " % self._count
        received = bytearray()
        while not (received.endswith(b"}\n") and start in received):
            if "stopped" not in facts and (order.interrupt or monotonic() > deadline):
                facts["stopped"] = "interrupted" if order.interrupt else "timeout"
                os.write(self._interrupts, b"%d\n" % self._count)
                deadline = monotonic() + self._patience
            elif monotonic() > deadline:
                raise EOFError
            try:
                ready = select.select([self._replies], [], [], _POLL)[0]
            except KeyboardInterrupt as error:
                if order.raised:
                    raise
                order.raised.append(error)
                order.interrupt = True
                continue
            if ready:
                if not (data := os.read(self._replies, 1 << 16)):
                    raise EOFError
                received += data
        return bytes(received.rpartition(start)[2])

    def close(self) -> None:
        """The end of its pipes also tells the worker to end a call that is still running."""
        for descriptor in (self._requests, self._replies, self._interrupts):
            os.close(descriptor)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._patience)
        self._kill()

    def _kill(self) -> None:
        if self._process.returncode is None:  # Or the number may be another process's by now.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # The driver's process too.
            self._process.wait()
