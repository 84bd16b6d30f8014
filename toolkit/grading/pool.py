"""The public face of a pool of interpreters."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from toolkit import backends, runtimes
from toolkit.backends.base import Progress
from toolkit.errors import InputError
from toolkit.limits import Limits, chosen
from toolkit.protocol.exchange import OnOutput
from toolkit.protocol.requests import for_code
from toolkit.result import Result
from toolkit.runtimes import Runtime
from toolkit.sandbox.spec import SandboxSpec
from toolkit.sessions.pool import MAX_SIZE, InterpreterPool, cores
from toolkit.sessions.session import Session
from toolkit.units import parse_count

if TYPE_CHECKING:
    from toolkit.files.transfer import Source
    from toolkit.sandbox.workspace import Mounts

Isolation = Literal["sandbox", "process"]


def shares_sandboxes(isolation: str) -> bool:
    if isolation not in ("sandbox", "process"):
        raise InputError(f"Unknown isolation {isolation!r:.60}. Choose from: sandbox, process.")
    return isolation == "process"


def _reusable(values: Any) -> Any:
    return tuple(values) if isinstance(values, Iterator) else values


class Pool:
    """Runs jobs, `size` at a time, and keeps up to `size` sandboxes ready for the languages in use.

    With `isolation="sandbox"` each job has a sandbox of its own. With `"process"` jobs take turns in a
    sandbox that is wiped between them, which is many times faster. Other arguments are as for `Session`.
    """

    def __init__(
        self,
        *,
        size: int | None = None,
        isolation: Isolation = "sandbox",
        limits: Limits | None = None,
        backend: str | None = None,
        mounts: "Mounts" = (),
        packages: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        image: str | None = None,
        on_progress: Progress | None = None,
    ) -> None:
        size = cores() if size is None else parse_count(size, "size")
        if size > MAX_SIZE:
            raise InputError(f"size must be at most {MAX_SIZE}, not {size}.")
        self._shares = shares_sandboxes(isolation)
        self._limits = chosen(limits)
        self._backend = backends.read_choice(backend)
        # Each language reads these anew, which would use up a generator.
        self._workspace = {
            "mounts": _reusable(mounts),
            "packages": _reusable(packages),
            "env": env,
            "image": image,
        }
        self._specs: dict[tuple[object, ...], SandboxSpec] = {}
        self._interpreters = InterpreterPool(size, size, on_progress)

    def run(
        self,
        lang: str,
        code: str,
        *,
        stdin: str | bytes | None = None,
        files: "Mapping[str, Source] | None" = None,
        limits: Limits | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Run `code` as a whole program that sees nothing of any other. Any number of threads may call it.

        `files` maps paths in `/work` to what `Session.put` takes. `limits` outrank the pool's.
        """
        if not isinstance(files, Mapping | None):
            raise InputError(
                f"files must map paths to sources, such as {{'a.txt': b'a'}}, not {files!r:.60}."
            )
        spec = self._spec(lang, limits)
        request = for_code(code, stdin=stdin, program=True, on_output=on_output)
        return self._interpreters.run_job(spec, request, files or {}, share=self._shares)

    def session(
        self,
        lang: str,
        *,
        limits: Limits | None = None,
        rollback: bool = False,
        on_progress: Progress | None = None,
    ) -> Session:
        """A session that was never used, for you to close. If none is ready, it starts at its first call."""
        return Session(self._interpreters.take(self._spec(lang, limits, rollback), on_progress))

    def close(self) -> None:
        """Interrupt the running jobs, and end every sandbox but those of the sessions handed out."""
        self._interpreters.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _spec(self, lang: str | Runtime, limits: Limits | None, rollback: bool = False) -> SandboxSpec:
        """Specs are kept, because reading the settings would be a third of a job's cost here."""
        runtime = lang if isinstance(lang, Runtime) else runtimes.find(lang)
        key = (runtime, rollback, *chosen(limits).items())
        if not (spec := self._specs.get(key)):
            if len(self._specs) > MAX_SIZE:
                self._specs.clear()
            asked = Limits(**{**self._limits, **chosen(limits)})
            spec = self._specs[key] = SandboxSpec.read(
                runtime, limits=asked, backend=self._backend, rollback=rollback, **self._workspace
            )
        return spec
