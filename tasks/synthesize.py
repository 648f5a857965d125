from collections import Counter
from pathlib import Path

from practicum.curation.gates import gate_problems
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.notes import read_notes
from practicum.environments.sql.snapshot import take_snapshots
from practicum.intake.questions import read_questions, set_aside_failing
from practicum.project import layout
from practicum.records import QUESTIONS, Problem, balanced_order, normal_text
from practicum.settings import Settings
from practicum.storage import read_problems, write_json, write_problems
from practicum.synthesis.admission import admit, in_house_style
from practicum.synthesis.generate import Synthesis, synthesize
from practicum.tracking.lineage import StageRun
from tasks import task
from tasks.gates import record_gate


@task
def snapshot_data(settings: Settings, run: StageRun) -> None:
    take_snapshots(settings.data.path, layout.DATABASE, read_notes(settings.data.notes))
    source = next(path for path in run.inputs if Path(path).resolve() == settings.data.path.resolve())
    run.tag({"source_data": {"path": source, "hash": run.inputs[source]}})
    run.note("note.source", f"Source data: {source}")


@task
def make_problems(settings: Settings, run: StageRun) -> None:
    made = synthesize(layout.DATABASE, settings.synthesize, settings.environment, settings.seed)
    with SqlEnvironment(layout.DATABASE, settings.environment) as environment:
        if settings.teacher:
            _add(made, "teacher", _teachers_problems(settings, made, environment, run), environment)
        if settings.data.train_questions:
            _add(made, "own", _own_problems(settings, settings.data.train_questions, made, environment), environment)
        # The rounds' are checked again each time, as the data and the held-out problems may have changed.
        files = (layout.round_folder(number + 1) / "problems.parquet" for number in range(settings.flywheel.round))
        _add(made, "round", [problem for file in files for problem in read_problems(file)], environment)
    write_problems(made.problems, layout.PROBLEMS)
    write_json(dict(made.rejected.most_common()), layout.REJECTED_PROBLEMS)
    run.log({"problems": Counter(problem.split for problem in made.problems), "rejected": made.rejected})


def _add(made: Synthesis, origin: str, newcomers: list[Problem], environment: SqlEnvironment) -> None:
    distinct = list({problem.id: problem for problem in newcomers}.values())
    refused = admit(distinct, made.problems, environment)
    made.problems += [in_house_style(problem, environment) for problem in distinct if problem.id not in refused]
    made.rejected += Counter(f"{origin}_{reason}" for reason in refused.values())


def _own_problems(settings: Settings, file: Path, made: Synthesis, environment: SqlEnvironment) -> list[Problem]:
    found = read_questions(file, "train", environment.desks, settings.data.path)
    if settings.data.questions:
        scored = read_questions(settings.data.questions, QUESTIONS, environment.desks, settings.data.path)
        barred = {(problem.database, normal_text(problem.question)) for problem in scored.problems.values()}
        for place, problem in list(found.problems.items()):
            if (problem.database, normal_text(problem.question)) in barred:
                found.set_aside[place] = "it is also in data.questions"
                del found.problems[place]
    set_aside_failing(found, environment, file)
    made.rejected += Counter(own_unusable=len(found.set_aside))
    return list(found.problems.values())


def _teachers_problems(
    settings: Settings, made: Synthesis, environment: SqlEnvironment, run: StageRun
) -> list[Problem]:
    from practicum.teaching.endpoint import Endpoint  # its client takes a second to import
    from practicum.teaching.lessons import Lessons

    config = settings.teacher
    assert config
    trained = (problem for problem in made.problems if problem.split == "train" and problem.reference["sql"])
    examples = balanced_order(trained, settings.seed, "teacher")
    lessons = Lessons(endpoint := Endpoint(config, layout.teacher_cache()), environment)
    problems = lessons.reword(examples[: config.reword]) + lessons.propose(examples[::-1][: config.propose])
    write_json({"tokens": endpoint.spent}, layout.TEACHER_SPENT)
    run.note("note.teacher", f"The teacher gave {len(problems)} verified problems, for {endpoint.spent:,} tokens.")
    made.rejected += lessons.rejected
    return problems


@task
def check_problems(run: StageRun) -> None:
    docs = layout.DATA_DOCS / "problems"
    record_gate(run, gate_problems(layout.PROBLEMS, docs), docs)
