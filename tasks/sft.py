from prefect import task

from practicum.errors import PracticumError
from practicum.learning.learner import Learner
from practicum.learning.sft import train_sft
from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.policy.model import load_policy
from practicum.settings import Settings
from practicum.storage import read_episodes
from tasks.training import finish_training, open_checkpoints


@task
def fine_tune(settings: Settings, run: StageRun) -> None:
    if settings.sft is None:
        raise PracticumError("sft is null in params.yaml. Also remove the sft and evaluate_sft stages from dvc.yaml.")
    episodes = read_episodes(layout.CURATED / "episodes.parquet")
    policy = load_policy(layout.MODELS / "base", episodes[0].tools, settings.compute.precision)
    learner = Learner(policy, settings.compute.micro_batch_tokens)
    checkpoints = open_checkpoints(settings, "sft", run)
    history = train_sft(learner, episodes, settings.sft, settings.seed, checkpoints, run.log)
    finish_training(policy, "sft", history, checkpoints)
