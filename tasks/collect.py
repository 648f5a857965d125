from collections import Counter

from prefect import task

from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.rollout.collect import collect
from practicum.settings import Settings
from practicum.storage import read_problems, write_episodes
from tasks.agent import load_agent, open_environment


@task
def collect_episodes(settings: Settings, run: StageRun) -> None:
    problems = read_problems(layout.PROBLEMS, "train")
    with open_environment(settings) as environment:
        episodes = collect(
            load_agent(settings, "base", environment), environment, problems, settings.collect, settings.seed
        )
    write_episodes(episodes, layout.COLLECTED)
    solved = Counter(episode.origin.value for episode in episodes if episode.solved)
    run.log({"episodes": Counter(episode.origin.value for episode in episodes), "solved": solved})
