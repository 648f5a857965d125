"""Practicum against its peers. Run one with `python -m benchmarks.NAME`."""

import practicum  # noqa: F401  Turns telemetry off before a peer is imported.
