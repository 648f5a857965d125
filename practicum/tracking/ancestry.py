"""Follows the links between MLflow runs."""

from collections import deque
from collections.abc import Iterable

from mlflow.entities import Run

from practicum.tracking.store import Store


def tagged(run: Run, group: str) -> dict[str, str]:
    return {key.removeprefix(f"{group}."): value for key, value in run.data.tags.items() if key.startswith(f"{group}.")}


def ancestry(store: Store, run_ids: Iterable[str], through_reports: bool = True) -> dict[str, Run | None]:
    """Those runs and all that they were made from, newest first. None stands for one that this store lacks."""
    found: dict[str, Run | None] = {}
    waiting = deque(run_ids)
    while waiting:
        if (run_id := waiting.popleft()) not in found:
            found[run_id] = run = store.find_run(run_id)
            makers = tagged(run, "upstream_run") if run else {}
            waiting += [maker for path, maker in makers.items() if through_reports or not path.startswith("reports/")]
    return dict(sorted(found.items(), key=lambda entry: -entry[1].info.start_time if entry[1] else 0))
