from collections.abc import Sequence

from prefect import task

from practicum.curation.inbox import read_inbox
from practicum.environments.sql.environment import SqlEnvironment, turns_of
from practicum.environments.sql.schema import Database
from practicum.files import replacing
from practicum.hashing import seed_of, shuffled
from practicum.progress import progress
from practicum.project import layout
from practicum.project.graph import add_to_dvc, dvc_hash
from practicum.records import Origin, Problem, Status, balanced_order
from practicum.rollout.collect import demonstrate
from practicum.settings import Settings, change_settings
from practicum.storage import read_json, read_problems, write_episodes, write_json, write_problems
from practicum.synthesis.admission import admit
from practicum.synthesis.variants import variants_of
from practicum.tracking.lineage import StageRun, run_ids, run_in
from practicum.tracking.registry import Registry
from tasks.agent import load_agent, open_environment

_REFUSALS = {
    "held_out": "it is a held-out problem, or has the same answers as one",
    "duplicate": "its question is already a training problem",
    "no_answer": "its query fails, or gives no rows or too many",
}


@task
def make_round(settings: Settings, number: int, run: StageRun) -> None:
    config, seed = settings.flywheel, seed_of(settings.seed, "round", number)
    registry, known = Registry(run.store, settings.promote.name), read_problems(layout.PROBLEMS)
    champion = registry.version(None)
    links = {"models/base": str(champion.run_id), "data/problems": run_in(layout.RUNS / "synthesize.json")}
    if number > 1:
        links[layout.round_folder(number - 1).as_posix()] = run_in(layout.round_folder(number - 1) / layout.ROUND_FILE)
    run.link(links)
    with open_environment(settings) as environment:
        arrived, logs, set_aside = _arrivals(settings, known, environment)
        tried = balanced_order((problem for problem in known if problem.split == "train"), seed)[: config.attempts]
        agent, played = load_agent(settings, registry.weights(champion), environment), []
        with progress("champion", len(tried)) as advance:
            for episode in agent.sample(sorted(tried, key=lambda problem: problem.question), settings.collect):
                played.append(episode)
                advance()
        missed = {episode.problem_id for episode in played if not (episode.solved or episode.fault)}
        failed = [problem for problem in tried if problem.id in missed]
        successes = [episode for episode in played if episode.solved and episode.status == Status.FINISHED]
        successes = shuffled(successes, lambda episode: episode.id, seed)[: config.successes]
        database = Database(layout.DATABASE)
        variants = variants_of(failed, config.variants, [*known, *arrived], database, environment.sandbox, seed)
        episodes = [
            demonstrate(agent, environment, new, settings.collect, seed) for new in (*failed, *variants, *arrived)
        ]
        episodes += [agent.script(problem, turns_of(log), settings.collect, Origin.IMPORTED) for problem, log in logs]
    counts = {"attempts": len(played), "successes": len(successes), "failures": len(failed), "variants": len(variants)}
    counts |= {"arrived": len(arrived), "logs": len(logs), "set_aside": len(set_aside)}
    parent = {
        "version": int(champion.version),
        "weights": champion.tags["weights"],
        "round": int(champion.tags["round"]),
    }
    with replacing(folder := layout.round_folder(number)) as draft:
        write_problems([*arrived, *variants], draft / "problems.parquet")
        write_episodes([*successes, *episodes], draft / "episodes.parquet")
        write_json(set_aside, draft / "set_aside.json")
        write_json({"parent": parent, "counts": counts} | run_ids(run), draft / layout.ROUND_FILE)
    run.log(counts)
    run.tag({"parent": parent, "output": {folder.as_posix(): dvc_hash(folder)}})
    run.trace([episode for episode in played if episode.problem_id in missed], settings.tracking.traces)
    found = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
    run.note("note.round", f"Round {number} starts from version {champion.version}: {found}.")
    if set_aside:
        run.note("note.inbox", f"{folder / 'set_aside.json'} says why those rows of the inbox were set aside.")


def _arrivals(
    settings: Settings, known: Sequence[Problem], environment: SqlEnvironment
) -> tuple[list[Problem], list[tuple[Problem, list[str]]], dict[str, str]]:
    """The inbox's new problems, their logged queries, and why the other rows were set aside."""
    inbox, taken = read_inbox(settings.flywheel.inbox), {problem.id for problem in known}
    new = [arrival for arrival in inbox.arrivals if arrival.problem.id not in taken]
    firsts: dict[str, Problem] = {}
    for arrival in new:
        firsts.setdefault(arrival.problem.id, arrival.problem)
    refused = admit(list(firsts.values()), known, environment.sandbox)
    set_aside = {
        arrival.place: _REFUSALS[refused[arrival.problem.id]] for arrival in new if arrival.problem.id in refused
    }
    admitted = {name: problem for name, problem in firsts.items() if name not in refused}
    logs = [(admitted[a.problem.id], a.logged_queries) for a in new if a.logged_queries and a.problem.id in admitted]
    return list(admitted.values()), logs, inbox.set_aside | set_aside


@task
def pin_round(number: int) -> None:
    add_to_dvc(layout.ROUNDS)
    parent = read_json(layout.round_folder(number) / layout.ROUND_FILE)["parent"]
    change_settings({"flywheel.round": number, "flywheel.parent": parent["weights"]})
