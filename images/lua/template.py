"""The template that each program is forked from."""

from ..supervisor.workers import native, template
from . import VERSION
from .program import Program


def main(heap_bytes: int) -> None:
    program = Program(heap_bytes)
    program.run(template.serve(native.bare_fork, VERSION))
