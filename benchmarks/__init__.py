"""Practicum against its peers. Run one with `python -m benchmarks.NAME`, or all with `make bench`."""

from collections.abc import Callable

import typer

from practicum.errors import plain_errors  # Importing the library also turns telemetry off, before any peer loads.


def run(main: Callable[..., None]) -> None:
    with plain_errors():
        typer.run(main)
