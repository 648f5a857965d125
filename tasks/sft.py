from practicum.environments.sql.environment import TOOLS
from practicum.errors import PracticumError
from practicum.learning.learner import Learner
from practicum.learning.sft import train_sft
from practicum.policy.model import load_policy
from practicum.project import layout
from practicum.settings import Settings
from practicum.storage import read_episodes
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import model_folder
from tasks import task
from tasks.training import Training


@task
def fine_tune(settings: Settings, run: StageRun) -> None:
    if settings.sft is None:
        raise PracticumError("sft is null in params.yaml. Also remove the sft and evaluate_sft stages from dvc.yaml.")
    episodes = read_episodes(layout.CURATED / "episodes.parquet")
    policy = load_policy(model_folder(run.store, "base"), TOOLS, settings.compute.precision)
    learner = Learner(policy, settings.compute.micro_batch_tokens)
    config = settings.sft
    if settings.flywheel.parent:
        config = config.model_copy(update={"learning_rate": config.round_learning_rate})
    training = Training(settings, "sft", run)
    with training.checkpoints as checkpoints:
        training.finish(policy, train_sft(learner, episodes, config, settings.seed, checkpoints, training.log))
