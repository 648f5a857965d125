"""Prefect flows: one for each stage of `dvc.yaml`, and one that makes a flywheel round's inputs."""

import gc
import sys
from importlib.util import find_spec

if not (find_spec("prefect") and find_spec("dvc")):
    sys.exit("Error: this `python` lacks Practicum's packages. Run `make run`, or `source .venv/bin/activate` first.")

from practicum.tracking.owner import end_with_owner  # Importing the library also turns telemetry off.

end_with_owner()
# At the default, collections take a quarter of the time of the imports. `launch` lowers it again.
gc.set_threshold(10_000_000)
