"""Keeping the values of `env` and `headers` out of reports.

Data is redacted as data, before it is cut or escaped, so no encoding and no half of a value gets through.
"""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MIN_LENGTH = 4
"""Hiding every `1` or `on` would leave no report to read."""
_ALWAYS_LENGTH = 8
"""A shorter value is hidden only where it is a whole word: `test` is not in `latest`."""


class Redactor:
    def __init__(self, secrets: Iterable[tuple[str, str]] = (), written: Collection[str] = ()) -> None:
        """Each secret is a label and a value. `written` are the values that the spec itself spells out."""
        secrets = list(secrets)
        words = {value for value in written if len(value) < _ALWAYS_LENGTH}
        self.for_spec: Redactor = (
            Redactor(each for each in secrets if each[1] not in words) if words else self
        )
        """For the spec's own text, where a short setting such as `error` is only a word."""
        self._labels: dict[str, str] = {}
        for label, value in secrets:
            for part in {value, *(line.strip() for line in value.splitlines())}:
                if len(part) >= MIN_LENGTH:
                    escaped = (json.dumps(part, ensure_ascii=only)[1:-1] for only in (True, False))
                    raw = part.encode(errors="replace")
                    for form in (part, *escaped, repr(part)[1:-1], quote(raw, safe=""), quote_plus(raw)):
                        self._labels.setdefault(form, f"[{label}]")
        forms = (
            re.escape(form) if len(form) >= _ALWAYS_LENGTH else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for form in sorted(self._labels, key=len, reverse=True)
        )
        self._pattern = re.compile("|".join(forms))

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._labels[found[0]], text) if self._labels else text

    def data(self, value: Any, keys: "Redactor | None" = None) -> Any:
        """`keys` redacts the keys of objects, in place of this redactor."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {(keys or self).text(key): self.data(inner, keys) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.data(inner, keys) for inner in value]
        return self._labels.get(str(value), value) if type(value) in (int, float) else value
