from collections import Counter
from pathlib import Path

from practicum.curation.gates import gate_problems
from practicum.environments.sql.sandbox import Sandbox
from practicum.environments.sql.schema import Database
from practicum.environments.sql.snapshot import take_snapshot
from practicum.project import layout
from practicum.settings import Settings
from practicum.storage import read_problems, write_json, write_problems
from practicum.synthesis.admission import admit
from practicum.synthesis.generate import Synthesis, synthesize
from practicum.tracking.lineage import StageRun
from tasks import task
from tasks.gates import record_gate


@task
def snapshot_data(settings: Settings, run: StageRun) -> None:
    take_snapshot(settings.data.path, layout.DATABASE)
    source = next(path for path in run.inputs if Path(path).resolve() == settings.data.path.resolve())
    run.tag({"source_data": {"path": source, "hash": run.inputs[source]}})
    run.note("note.source", f"Source data: {source}")


@task
def make_problems(settings: Settings, run: StageRun) -> None:
    made = synthesize(Database(layout.DATABASE), settings.synthesize, settings.environment, settings.seed)
    _add_rounds(settings, made)
    write_problems(made.problems, layout.PROBLEMS)
    write_json(dict(made.rejected.most_common()), layout.REJECTED_PROBLEMS)
    run.log({"problems": Counter(problem.split for problem in made.problems), "rejected": made.rejected})


def _add_rounds(settings: Settings, made: Synthesis) -> None:
    """They are checked again each time, as the data and the held-out problems may have changed."""
    files = (layout.round_folder(number + 1) / "problems.parquet" for number in range(settings.flywheel.round))
    later = {problem.id: problem for file in files for problem in read_problems(file)}
    with Sandbox(Database(layout.DATABASE), settings.environment) as sandbox:
        refused = admit(list(later.values()), made.problems, sandbox)
    made.problems += [problem for problem in later.values() if problem.id not in refused]
    made.rejected += Counter(f"round_{reason}" for reason in refused.values())


@task
def check_problems(run: StageRun) -> None:
    docs = layout.DATA_DOCS / "problems"
    record_gate(run, gate_problems(layout.PROBLEMS, docs), docs)
