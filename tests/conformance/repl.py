"""A session that speaks in snippets, and checks on every result what must hold for all of them."""

import itertools

EXPLAINED = {"timeout", "cpu_limit", "memory_limit", "crashed"}
_numbers = itertools.count(1000)


class Repl:
    def __init__(self, language, backend, session):
        self.language = language
        self.backend = backend
        self.session = session
        self._remembered = None

    def eval(self, code, **options):
        result = self.language.read(self.session.eval(code, **options))
        assert (result.lang, result.backend) == (self.language.name, self.backend)
        if result.status in EXPLAINED or result.state != "kept":
            assert result.reason, f"Every kill and every loss of state names its cause: {result}"
        return result

    def run(self, snippet, /, **arguments):
        """Evaluate a snippet. Arguments that are not `Session.eval`'s fill its blanks."""
        names = ("timeout", "stdin", "program", "on_output")
        options = {name: arguments.pop(name) for name in names if name in arguments}
        return self.eval(self.language.code(snippet, **arguments), **options)

    def ok(self, snippet, /, **arguments):
        result = self.run(snippet, **arguments)
        assert result.status == "ok", result
        return result

    def shell(self, command):
        return self.ok("shell", command=command).stdout

    def remember(self):
        """Define something that no earlier test has, for `check_state` to look for."""
        self._remembered = next(_numbers)
        self.ok("define", number=self._remembered)

    def check_state(self, result):
        """The session answers, and its definitions are gone if and only if `result` said so."""
        after = self.ok("recall")
        assert after.values == ["0" if result.state == "lost" else str(self._remembered)], (result, after)
        assert after.state == "kept", after
