from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mlflow.entities.model_registry import ModelVersion

from practicum.environments.mixture import Mixture
from practicum.environments.sql.environment import SqlEnvironment, turns_of
from practicum.files import replacing
from practicum.hashing import seed_of, shuffled
from practicum.intake.inbox import read_inbox
from practicum.progress import counted
from practicum.project import layout
from practicum.project.agents import open_agent
from practicum.project.graph import add_to_dvc, dvc_hash
from practicum.records import Episode, Origin, Problem, Status, balanced_order
from practicum.rollout.collect import demonstrate
from practicum.rollout.episodes import Rollouts
from practicum.settings import Settings, change_settings
from practicum.storage import read_json, read_problems, write_episodes, write_json, write_problems
from practicum.synthesis.admission import REFUSALS, admit, in_house_style
from practicum.synthesis.variants import variants_of
from practicum.tracking.lineage import StageRun, run_ids, run_in
from practicum.tracking.registry import Registry
from tasks import task


@dataclass
class Round:
    """Filled in by the tasks below."""

    number: int
    champion: ModelVersion
    agent: Rollouts
    environment: SqlEnvironment
    known: list[Problem]
    problems: list[Problem] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)


@contextmanager
def open_round(settings: Settings, number: int, environments: Mixture, run: StageRun) -> Iterator[Round]:
    sql = environments.first
    assert isinstance(sql, SqlEnvironment)
    registry = Registry(run.store, settings.promote.name)
    champion, previous = registry.version(None), layout.round_folder(number - 1)
    run.link({"models/base": str(champion.run_id), "data/problems": run_in(layout.RUNS / "synthesize.json")})
    if number > 1:
        run.link({previous.as_posix(): run_in(previous / layout.ROUND_FILE)})
    with open_agent(settings, registry.weights(champion), environments) as agent:
        yield Round(number, champion, agent, sql, read_problems(layout.PROBLEMS))


@task
def take_inbox(settings: Settings, made: Round) -> None:
    inbox, taken = read_inbox(settings.flywheel.inbox, made.environment.desks), {p.id for p in made.known}
    new = [arrival for arrival in inbox.arrivals if arrival.problem.id not in taken]
    problems: dict[str, Problem] = {}
    for arrival in new:
        problems.setdefault(arrival.problem.id, arrival.problem)
    refused = admit(list(problems.values()), made.known, made.environment)
    made.set_aside, logs = inbox.set_aside, []
    for arrival in new:
        if reason := refused.get(arrival.problem.id):
            made.set_aside[arrival.place] = REFUSALS[reason]
        elif arrival.logged_queries:
            problem, turns = problems[arrival.problem.id], turns_of(arrival.logged_queries)
            logs.append(made.agent.script(problem, turns, settings.collect, Origin.IMPORTED))
    admitted = [in_house_style(problem, made.environment) for name, problem in problems.items() if name not in refused]
    made.problems += admitted
    made.episodes += [*_references(settings, made, admitted), *logs]
    made.counts |= {"arrived": len(admitted), "logs": len(logs), "set_aside": len(made.set_aside)}


@task
def probe_champion(settings: Settings, made: Round, run: StageRun) -> None:
    config, seed = settings.flywheel, seed_of(settings.seed, "round", made.number)
    tried = balanced_order((problem for problem in made.known if problem.split == "train"), seed)[: config.attempts]
    in_order = sorted(tried, key=lambda problem: problem.question)  # those that begin alike share their tokens
    played = list(counted(made.agent.sample(in_order, settings.collect), "champion", len(tried)))
    missed = {episode.problem_id: episode for episode in played if not (episode.solved or episode.fault)}
    failed = [problem for problem in tried if problem.id in missed]
    successes = [episode for episode in played if episode.solved and episode.status == Status.FINISHED]
    successes = shuffled(successes, lambda episode: episode.id, seed)[: config.successes]
    variants = variants_of(failed, config.variants, [*made.known, *made.problems], made.environment, seed)
    made.problems += variants
    made.episodes += [*successes, *_references(settings, made, [*failed, *variants])]
    made.counts |= {"attempts": len(played), "successes": len(successes), "failures": len(failed)}
    made.counts |= {"variants": len(variants)}
    run.trace(list(missed.values()), settings.tracking.traces)


def _references(settings: Settings, made: Round, problems: list[Problem]) -> list[Episode]:
    seed = seed_of(settings.seed, "round", made.number)
    solved = (problem for problem in problems if made.environment.demonstrate(problem, None))
    return [demonstrate(made.agent, made.agent.environment, problem, settings.collect, seed) for problem in solved]


@task
def write_round(made: Round, run: StageRun) -> None:
    tags, version = made.champion.tags, int(made.champion.version)
    parent = {"version": version, "weights": tags["weights"], "round": int(tags["round"])}
    with replacing(folder := layout.round_folder(made.number)) as draft:
        write_problems(made.problems, draft / "problems.parquet")
        write_episodes(made.episodes, draft / "episodes.parquet")
        write_json(made.set_aside, draft / "set_aside.json")
        write_json({"parent": parent, "counts": made.counts} | run_ids(run), draft / layout.ROUND_FILE)
    run.log(made.counts)
    run.tag({"parent": parent, "output": {folder.as_posix(): dvc_hash(folder)}})
    found = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in made.counts.items() if count)
    run.note("note.round", f"Round {made.number} starts from version {version}: {found}.")
    if made.set_aside:
        run.note("note.inbox", f"{folder / 'set_aside.json'} says why those rows of the inbox were set aside.")


@task
def pin_round(number: int) -> None:
    add_to_dvc(layout.ROUNDS)
    parent = read_json(layout.round_folder(number) / layout.ROUND_FILE)["parent"]
    change_settings({"flywheel.round": number, "flywheel.parent": parent["weights"]})
