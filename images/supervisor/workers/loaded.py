"""Lets a template or a worker be the parent of new sandboxes or workers, which then start as forks of it."""

import sys
from posix import environ

IS_PARENT = b"TOOLKIT_PARENT" in environ
"""Whether this process was started as one. The value is "workers", or a descriptor for `parent.py`."""


def serve_as_parent() -> str:
    """This returns only in a new sandbox's program, with its file, or in a new worker."""
    before = set(sys.modules)
    if environ[b"TOOLKIT_PARENT"] == b"workers":
        from .worker_template import main
    else:
        from ..parent import main

    added = [name for name in sys.modules if name not in before and not name.startswith("toolkit.")]
    file = main()
    for name in added:  # The user's code may have modules of its own with these names.
        del sys.modules[name]
    return file
