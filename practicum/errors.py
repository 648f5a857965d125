"""Errors that a user can act on."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|disk is full")


class PracticumError(Exception):
    """Names a cause and its fix."""

    exit_status = 1


class PassingFault(PracticumError):
    """The same command may work later, unchanged."""

    exit_status = os.EX_TEMPFAIL


class EnvironmentFault(Exception):
    """The environment or its grader broke. This says nothing about the agent's answer."""


class Diverged(PracticumError):
    def __init__(self, sign: str) -> None:
        super().__init__(f"Training diverged: {sign}. Lower learning_rate.")


class DiskFull(PracticumError):
    def __init__(self, cause: str = "The disk is full.") -> None:
        super().__init__(
            f"{cause} Finished stages and checkpoints are intact. Free some space (`practicum gc`), then run again."
        )


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


@contextmanager
def naming_full_disk(folder: os.PathLike | str = ".") -> Iterator[None]:
    """Each library reports a full disk in its own way, and torch does not name it at all."""
    try:
        yield
    except PracticumError:
        raise
    except Exception as error:
        if _DISK_FULL.search(str(error)) or shutil.disk_usage(folder).free < 2**20:
            raise DiskFull from None
        raise


@contextmanager
def plain_errors() -> Iterator[None]:
    """For entry points: such an error ends the process with its message and no traceback."""
    try:
        with naming_full_disk():
            yield
    except PracticumError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit("Interrupted. Running it again goes on from here.")
