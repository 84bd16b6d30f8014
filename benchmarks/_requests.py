"""A light HTTP client, since it shares the machine with the server, and requests whose answers are known."""

import asyncio
import json
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Ask:
    path: str
    body: dict[str, Any]
    expected: tuple[object, ...]
    """What `gist` must make of the answer."""


def gist(path: str, answer: dict[str, Any]) -> tuple[object, ...]:
    if "status" not in answer:
        return ("refused",)
    if path == "/v1/grade":
        return answer["verdict"], answer["cases_passed"]
    if path == "/v1/evaluate":
        return answer["status"], answer["values"]
    step = answer["run_result"] or answer["compile_result"]
    return answer["status"], step["status"], step["return_code"], step["stdout"]


def run_code(language: str, code: str, stdout: str = "", exit_code: int = 0, **more: Any) -> Ask:
    body = {"language": language, "code": code, "run_timeout": 60, "compile_timeout": 60, **more}
    return Ask("/run_code", body, ("Failed" if exit_code else "Success", "Finished", exit_code, stdout))


def _grade(n: int, second: int, *expected: object) -> Ask:
    cases = [{"stdin": "1", "expected": "2\n"}, {"stdin": str(n), "expected": f"{second}\n"}]
    return Ask("/v1/grade", {"lang": "python", "code": "print(2*int(input()))", "cases": cases}, expected)


def _kinds(n: int) -> list[tuple[int, Ask]]:
    """Each kind with its weight. Answers depend on `n`, so one that goes to the wrong request is noticed."""
    double = '#include <stdio.h>\nint main() { int n; scanf("%d", &n); printf("%d", 2*n); }'
    litter = f"import os; print(os.path.exists('litter'), {n}); open('litter', 'w')"
    asleep = {"language": "python", "code": "import time; time.sleep(60)", "run_timeout": 0.3}
    return [
        (60, run_code("python", "print(2*int(input()))", f"{2 * n}\n", stdin=str(n))),
        (20, run_code("lua", f"print({n})", f"{n}\n")),
        (20, run_code("bash", f"echo {n}; exit 3", f"{n}\n", 3)),
        (20, run_code("python", litter, f"False {n}\n")),
        (20, run_code("python", f"print({n}); 1/0", f"{n}\n", 1)),
        (10, run_code("python", "import os; os.kill(os.getpid(), 9)", "", -9)),
        (4, run_code("c", double, str(2 * n), stdin=str(n))),
        (4, run_code("c", "int main( {", "", 1)),
        (1, Ask("/run_code", asleep, ("Failed", "TimeLimitExceeded", None, ""))),
        (4, Ask("/run_code", {"language": "cobol", "code": ""}, ("refused",))),
        (20, _grade(n, 2 * n, "passed", 2)),
        (20, _grade(n, 2 * n + 1, "wrong_answer", 1)),
        (4, Ask("/v1/evaluate", {"lang": "lua", "code": f"{n}+1"}, ("ok", [str(n + 1)]))),
    ]


def mixed(count: int, seed: int = 0) -> Iterator[Ask]:
    """One of each kind, and then kinds at random."""
    chance = random.Random(seed)
    for n in range(count):
        weights, asks = zip(*_kinds(n), strict=True)
        yield asks[n] if n < len(asks) else chance.choices(asks, weights)[0]


async def _post(streams: tuple[asyncio.StreamReader, asyncio.StreamWriter], ask: Ask) -> tuple[int, Any]:
    reader, writer = streams
    body = json.dumps(ask.body).encode()
    head = (
        b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    writer.write(head % (ask.path.encode(), len(body)) + body)
    said = (await reader.readuntil(b"\r\n\r\n")).lower()
    size = int(said.partition(b"content-length:")[2].split()[0])
    return int(said.split()[1]), json.loads(await reader.readexactly(size))


def send(port: int, asks: Iterable[Ask], at_once: int, on_answer: Callable[[Ask, int, Any], bool]) -> None:
    """Keep `at_once` requests open on loopback. A request is sent again until `on_answer` returns True."""
    pending = iter(asks)

    async def one_client() -> None:
        streams = await asyncio.open_connection("127.0.0.1", port)
        for ask in pending:
            while not on_answer(ask, *await _post(streams, ask)):
                await asyncio.sleep(1)
        streams[1].close()

    async def all_clients() -> None:
        await asyncio.gather(*(one_client() for _ in range(at_once)))

    asyncio.run(all_clients())


class Tally:
    """An `on_answer` that checks each answer, and tries again when the server asks for that."""

    def __init__(self, on_done: Callable[[int], object] = lambda count: None) -> None:
        self._on_done = on_done
        self.done = 0
        self.wrong: list[tuple[Ask, Any]] = []
        self.refusals: list[str] = []

    def __call__(self, ask: Ask, status: int, answer: Any) -> bool:
        if status in (503, 504):
            self.refusals.append(answer["error"]["message"])
            if len(self.refusals) > 1000:
                raise RuntimeError(f"The server keeps refusing: {self.refusals[-1]}")
            return False
        if status not in (200, 400) or gist(ask.path, answer) != ask.expected:
            self.wrong.append((ask, answer))
        self.done += 1
        self._on_done(self.done)
        return True
