"""Lets a template or a worker be the parent of new sandboxes, whose processes then start as forks of it."""

import sys
from posix import environ

IS_PARENT = b"TOOLKIT_PARENT" in environ
"""Whether the host started this process as one. The value is the descriptor that `parent.py` uses."""


def serve_as_parent() -> str:
    """This returns only in a new sandbox's program, with its file, or in its worker."""
    before = set(sys.modules)
    from .. import parent

    added = [name for name in sys.modules if name not in before and not name.startswith("toolkit.")]
    file = parent.main()
    for name in added:  # The user's code may have modules of its own with these names.
        del sys.modules[name]
    return file
