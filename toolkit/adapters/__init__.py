"""The toolkit as other frameworks' sandbox. Each module needs the extra of its own name."""

from collections.abc import Iterator
from contextlib import contextmanager

__all__: list[str] = []


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add the remedy to the error for a framework that is missing or too old."""
    try:
        yield
    except ImportError as error:
        advice = f"Install the toolkit with its `{extra}` extra, as in: pip install '.[{extra}]'"
        raise type(error)(f"{error}. {advice}", name=error.name) from None
