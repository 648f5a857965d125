from collections import Counter
from pathlib import Path

from practicum.curation.gates import gate_problems
from practicum.environments.catalog import kinds_of
from practicum.environments.drafting import make_problems, order_for
from practicum.project import layout
from practicum.records import Problem
from practicum.settings import Settings
from practicum.storage import write_json, write_problems
from practicum.tracking.lineage import StageRun
from tasks import task
from tasks.gates import record_gate


@task
def snapshot_data(settings: Settings, run: StageRun) -> None:
    for kind in kinds_of(settings):
        kind.prepare(layout.ENVIRONMENTS)
    if settings.data.path != layout.NO_DATA:
        source = next(path for path in run.inputs if Path(path).resolve() == settings.data.path.resolve())
        run.tag({"source_data": {"path": source, "hash": run.inputs[source]}})
        run.note("note.source", f"Source data: {source}")


@task
def synthesize_problems(settings: Settings, run: StageRun) -> None:
    problems, rejected = list[Problem](), Counter[str]()
    for kind in kinds_of(settings):
        with kind.open(layout.ENVIRONMENTS, making=True) as environment:
            problems += make_problems(environment, order := order_for(kind, settings))
        rejected += order.rejected
        if order.notes:
            run.note(f"note.{kind.name}", " ".join(order.notes))
    write_problems(problems, layout.PROBLEMS)
    write_json(dict(rejected.most_common()), layout.REJECTED_PROBLEMS)
    run.log({"problems": Counter(problem.split for problem in problems), "rejected": rejected})


@task
def check_problems(run: StageRun) -> None:
    docs = layout.DATA_DOCS / "problems"
    record_gate(run, gate_problems(layout.PROBLEMS, docs), docs)
