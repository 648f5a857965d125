from prefect import task

from practicum.hashing import seed_of
from practicum.learning.learner import Learner
from practicum.learning.rl import RlTrainer
from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.settings import Settings
from practicum.storage import read_problems
from tasks.agent import load_agent, open_environment
from tasks.training import finish_training, open_checkpoints


@task
def reinforce(settings: Settings, stage: str, run: StageRun) -> None:
    config = settings.rl[stage]
    problems, validation = (read_problems(layout.PROBLEMS, split) for split in ("train", "validation"))
    checkpoints = open_checkpoints(settings, stage, run)
    with open_environment(settings) as environment:
        rollouts = load_agent(settings, config.after, environment)
        learner = Learner(rollouts.policy, settings.compute.micro_batch_tokens, keep_reference=config.kl_weight > 0)
        trainer = RlTrainer(learner, rollouts, config, seed_of(settings.seed, stage))
        state = trainer.train(problems, validation, checkpoints, run.log, f"rl@{stage}")
    run.log({"pool_size": len(state.pool), "kept_step": state.kept_step})
    finish_training(rollouts.policy, stage, state.history, checkpoints)
