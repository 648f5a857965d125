from practicum.evaluation.scores import Evaluation
from practicum.evaluation.suites import run_suites
from practicum.project import layout
from practicum.settings import Settings
from practicum.storage import read_problems, write_episodes, write_json
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import model_folder
from tasks import task
from tasks.agent import load_agent, open_environment


@task
def evaluate_model(settings: Settings, model: str, run: StageRun) -> None:
    problems, folder = read_problems(layout.PROBLEMS), layout.EVALUATION / model
    with open_environment(settings) as environment:
        rollouts = load_agent(settings, model_folder(run.store, model), environment)
        suites = run_suites(rollouts, problems, settings.evaluate, settings.seed, f"evaluate {model}")
    for name, episodes in suites.items():
        write_episodes(episodes, folder / f"{name}.parquet")
    # The report cannot depend on models/, which it writes to. It sees new weights through this file.
    write_json({"dvc_hash": run.inputs[(layout.MODELS / model).as_posix()]}, folder / "model.json")
    run.log(Evaluation.read(folder, problems).scores())
    run.trace(suites["greedy"], settings.tracking.traces)
