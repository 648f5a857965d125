"""Errors that a user can act on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class PracticumError(Exception):
    """Names a cause and its fix."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """For entry points: such an error ends the process with its message and no traceback."""
    try:
        yield
    except PracticumError as error:
        sys.exit(f"Error: {error}")
