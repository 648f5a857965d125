"""Prefect flows, one for each stage of `dvc.yaml`."""

import sys
from importlib.util import find_spec

if not (find_spec("prefect") and find_spec("dvc")):
    sys.exit("Error: this `python` lacks Practicum's packages. Run `make run`, or `source .venv/bin/activate` first.")

import practicum  # noqa: F401  Turns telemetry off before any flow imports Prefect.
