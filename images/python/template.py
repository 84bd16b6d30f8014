"""The template that each program is forked from."""

import gc
import sys
from os import fork

from ..supervisor.workers import template
from . import ending, program

# Short programs import these most. Together they take longer to load than a job takes to run.
# They are loaded with this module, while the standard library alone is on the path.
_PRELOAD = "bisect collections copy functools heapq itertools json math random re string typing"
_before = set(sys.modules)
for _name in _PRELOAD.split():
    __import__(_name)
_preloaded = set(sys.modules) - _before


def main() -> None:
    version = f"Python {sys.version.split()[0]}"
    loaded_ahead = set(sys.modules)
    compile("", "", "exec")  # The first one makes the syntax tree's classes.
    gc.collect()
    gc.freeze()
    # Python's own fork gives each program a new seed for `random`.
    ending.end(program.run(template.serve(fork, version), _preloaded), loaded_ahead)
