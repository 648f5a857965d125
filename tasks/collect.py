from collections import Counter

from practicum.project import layout
from practicum.records import Episode
from practicum.rollout.collect import collect, replay
from practicum.settings import Settings
from practicum.storage import read_episodes, read_json, read_problems, write_episodes
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import model_folder
from tasks import task
from tasks.agent import load_agent, open_environment


@task
def collect_episodes(settings: Settings, run: StageRun) -> None:
    problems = read_problems(layout.PROBLEMS, "train")
    with open_environment(settings) as environment:
        agent = load_agent(settings, model_folder(run.store, "base"), environment)
        if settings.flywheel.round:
            episodes = replay(agent, _unlearned(settings.flywheel.round), problems, settings.collect)
        else:
            episodes = collect(agent, environment, problems, settings.collect, settings.seed)
    write_episodes(episodes, layout.COLLECTED)
    solved = Counter(episode.origin.value for episode in episodes if episode.solved)
    run.log({"episodes": Counter(episode.origin.value for episode in episodes), "solved": solved})
    run.trace(episodes, settings.tracking.traces)


def _unlearned(number: int) -> list[Episode]:
    """This round's episodes, and those of the rounds since the one that made its parent."""
    first = min(number, read_json(layout.round_folder(number) / layout.ROUND_FILE)["parent"]["round"] + 1)
    files = (layout.round_folder(earlier) / "episodes.parquet" for earlier in range(first, number + 1))
    return [episode for file in files for episode in read_episodes(file)]
