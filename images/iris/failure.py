"""The one exception that both processes of the worker raise."""


class Failure(Exception):
    """Something that the host reports to the user. `kind` becomes the error's type."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
