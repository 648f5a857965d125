from pathlib import Path

from practicum.evaluation.scores import Evaluation
from practicum.evaluation.suites import named_problems, run_named, run_suites
from practicum.hashing import digest
from practicum.project import layout
from practicum.project.agents import open_agent, open_environment
from practicum.records import QUESTIONS, Episode
from practicum.settings import Settings
from practicum.storage import read_episodes, read_json, read_problems, write_episodes, write_json, write_problems
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import model_folder, weights_hash
from tasks import task


@task
def evaluate_model(settings: Settings, model: str, run: StageRun) -> None:
    problems, folder, config = read_problems(layout.PROBLEMS), layout.EVALUATION / model, settings.evaluate
    with open_environment(settings) as environment:
        own = (
            list(environment.questions(file, QUESTIONS).problems.values()) if (file := settings.data.questions) else []
        )
        named = named_problems(config.suites, environment, problems)
        with open_agent(settings, model_folder(run.store, model), environment) as agent:
            suites = run_suites(agent, problems + own, config, settings.seed, label := f"evaluate {model}")
            if named:
                suites["named"] = run_named(agent, named, config.suites, config, settings.seed, f"{label}: suites")
    if own or named:
        write_problems(own + named, folder / "questions.parquet")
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
    data = [run.inputs[folder.as_posix()] for folder in (layout.ENVIRONMENTS, layout.PROBLEMS.parent)]
    limits = settings.model_dump(include={"compute", "sampler", "environments", "evaluate"}, mode="json")
    return {"weights": weights_hash(model), "conditions": digest(data, limits, (layout.CODE / "evaluate").read_text())}
