from collections import Counter

from prefect import task

from practicum.curation.gates import gate_problems
from practicum.environments.sql.schema import Database
from practicum.environments.sql.snapshot import take_snapshot
from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.settings import Settings
from practicum.storage import write_json, write_problems
from practicum.synthesis.generate import synthesize


@task
def snapshot_data(settings: Settings) -> None:
    take_snapshot(settings.data.path, layout.DATABASE)


@task
def make_problems(settings: Settings, run: StageRun) -> None:
    made = synthesize(Database(layout.DATABASE), settings.synthesize, settings.environment, settings.seed)
    write_problems(made.problems, layout.PROBLEMS)
    write_json(dict(made.rejected.most_common()), layout.REJECTED_PROBLEMS)
    run.log({"problems": Counter(problem.split for problem in made.problems), "rejected": made.rejected})


@task
def check_problems() -> None:
    gate_problems(layout.PROBLEMS, layout.DATA_DOCS / "problems")
