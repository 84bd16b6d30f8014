"""The ids that a batch has met. They are in a temporary database, so that memory does not grow with them."""

import sqlite3
from typing import Any

from toolkit.errors import InputError, ToolkitError
from toolkit.grading.job import Id


class Ids:
    """`7` and `"7"` are one id, as they are to most programs that will read the results."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._ask("CREATE TABLE ids (id BLOB PRIMARY KEY, line INTEGER, finished INTEGER) WITHOUT ROWID")

    def _ask(self, statement: str, *values: object) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise ToolkitError(
                f"Cannot keep the list of ids in a temporary file: {error}. Free some space, or set TMPDIR."
            ) from None

    def note_finished(self, id: Id) -> None:
        self._ask("INSERT OR IGNORE INTO ids VALUES (?, NULL, 1)", _key(id))

    def claim(self, id: Id, line: int) -> bool:
        """Give the id to this line of the jobs file, and say whether it has a result already."""
        key = _key(id)
        first, finished = self._ask("SELECT line, finished FROM ids WHERE id = ?", key) or (None, 0)
        if first:
            raise InputError(f"Line {first} already has the id {id!r:.60}. Give each job its own.")
        self._ask("INSERT OR REPLACE INTO ids VALUES (?, ?, ?)", key, line, finished)
        return bool(finished)

    def close(self) -> None:
        self._database.close()


def _key(id: Id) -> bytes:
    return str(id).encode(errors="surrogatepass")
