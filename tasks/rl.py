from practicum.hashing import seed_of
from practicum.learning.plan import Plan
from practicum.learning.rl import RlTrainer
from practicum.project import layout
from practicum.project.agents import open_agent, open_environment
from practicum.records import Episode
from practicum.settings import Settings
from practicum.storage import read_problems
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import model_folder
from tasks import task
from tasks.training import Training


@task
def reinforce(settings: Settings, stage: str, run: StageRun) -> None:
    config = settings.rl[stage]
    problems, validation = (read_problems(layout.PROBLEMS, split) for split in ("train", "validation"))
    training, steps = Training(settings, stage, run), Plan(config, config.steps).steps

    weights = {name: entry.weight for name, entry in settings.environments.items()}

    def trace(step: int, episodes: list[Episode]) -> None:
        before, after = (settings.tracking.traces * done // steps for done in (step - 1, step))
        run.trace(episodes, after - before, step=step)  # spread evenly over the steps

    with (
        open_environment(settings) as environment,
        training.learner(config.after, environment.tools, keep_reference=config.kl_weight > 0) as learner,
        open_agent(
            settings, model_folder(run.store, config.after), environment, learner.policy, config.lag
        ) as rollouts,
    ):
        trainer = RlTrainer(learner, rollouts, config, seed_of(settings.seed, stage), trace, weights)
        state = trainer.train(problems, validation, training.checkpoints, training.log, f"rl@{stage}")
        run.log({"pool_size": len(state.pool)})
        if config.lag:
            run.log({"groups": {"issued": state.issued, "pending": len(state.pending), "dropped": len(state.dropped)}})
        training.finish(learner.policy, state)
