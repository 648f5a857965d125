from pathlib import Path

from practicum.evaluation.scores import Evaluation
from practicum.evaluation.suites import run_suites
from practicum.hashing import digest
from practicum.intake.questions import read_questions, set_aside_failing
from practicum.project import layout
from practicum.records import QUESTIONS, Episode
from practicum.settings import Settings
from practicum.storage import read_episodes, read_json, read_problems, write_episodes, write_json, write_problems
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import model_folder, weights_hash
from tasks import task
from tasks.agent import open_agent, open_environment


@task
def evaluate_model(settings: Settings, model: str, run: StageRun) -> None:
    problems, folder = read_problems(layout.PROBLEMS), layout.EVALUATION / model
    with open_environment(settings) as environment:
        if file := settings.data.questions:
            own = read_questions(file, QUESTIONS, environment.desks, settings.data.path)
            set_aside_failing(own, environment, file)
            write_problems(own.problems.values(), folder / "questions.parquet")
            problems += own.problems.values()
        with open_agent(settings, model_folder(run.store, model), environment) as rollouts:
            suites = run_suites(rollouts, problems, settings.evaluate, settings.seed, f"evaluate {model}")
    for name, episodes in suites.items():
        write_episodes(episodes, folder / f"{name}.parquet")
    # The report cannot depend on models/, which it writes to. It sees new weights through this file.
    write_json(_identity(settings, layout.MODELS / model, run), folder / "model.json")
    run.log(Evaluation.read(folder, problems).scores())
    run.trace(suites["greedy"], settings.tracking.traces)


def greedy_episodes(settings: Settings, model: Path, run: StageRun) -> list[Episode]:
    """Those that an evaluation stage played with this model, on today's data, settings and code. There may be none."""
    identity = _identity(settings, model, run)
    for file in sorted(layout.EVALUATION.glob("*/model.json")):
        if read_json(file) == identity:
            return read_episodes(file.with_name("greedy.parquet"))
    return []


def _identity(settings: Settings, model: Path, run: StageRun) -> dict[str, str]:
    data = [run.inputs[folder.as_posix()] for folder in (layout.DATABASE, layout.PROBLEMS.parent)]
    limits = settings.model_dump(include={"compute", "sampler", "environment", "evaluate"})
    return {"weights": weights_hash(model), "conditions": digest(data, limits, (layout.CODE / "evaluate").read_text())}
