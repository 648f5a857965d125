from practicum.learning.sft import train_sft
from practicum.project import layout
from practicum.settings import Settings
from practicum.storage import read_episodes
from practicum.tracking.lineage import StageRun
from tasks import task
from tasks.training import Training


@task
def fine_tune(settings: Settings, run: StageRun) -> None:
    assert settings.sft, "else the stage is left out"
    episodes = read_episodes(layout.CURATED / "episodes.parquet")
    config = settings.sft
    if settings.flywheel.parent:
        config = config.model_copy(update={"learning_rate": config.round_learning_rate})
    training = Training(settings, "sft", run)
    with training.learner("base", episodes[0].tools) as learner:
        state = train_sft(learner, episodes, config, settings.seed, training.checkpoints, training.log)
        training.finish(learner.policy, state)
