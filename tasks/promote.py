from pathlib import Path

from practicum.evaluation.guards import Examination
from practicum.evaluation.promotion import Decision, decide
from practicum.project import layout
from practicum.project.agents import open_agent, open_environment
from practicum.settings import Settings
from practicum.storage import read_problems
from practicum.tracking import markdown
from practicum.tracking.launch import publish
from practicum.tracking.lineage import StageRun
from practicum.tracking.registry import PROMOTED, Registry, weights_hash
from tasks import task
from tasks.evaluate import greedy_episodes
from tasks.register import FINAL, contest_key

_BASE = layout.MODELS / "base"


@task
def hold_contest(settings: Settings, run: StageRun) -> None:
    registry = Registry(run.store, settings.promote.name)
    version, champion = registry.with_weights(weights_hash(FINAL)), registry.champion()
    assert version, "it has just been registered"
    if champion and int(champion.version) == int(version.version):  # set by hand, or just before a kill
        registry.update(version, PROMOTED)
        return
    # The registry's copy is the one that is loaded, as it is the one that will be used.
    decision = examine(settings, registry.weights(version), registry.weights(champion) if champion else None, run)
    verdict, reason = "promoted" if decision.promoted else "refused", " ".join(decision.reasons)
    run.tag({"decision": verdict, "rival": f"version {champion.version}" if champion else "base"})
    checks = [f"- {'Passed' if check.passed else '**Failed**'}. {check.finding}" for check in decision.checks]
    findings = "\n".join([f"Version {version.version} is **{verdict}**.\n", *checks])
    links = {"Lineage": str(version.run_id)} | ({"Decided by": run.run_id} if run.run_id != version.run_id else {})
    heading = ", ".join(
        f"{label}: {markdown.run_link('promote', run.store.experiment, to)}" for label, to in links.items()
    )
    registry.update(version, {"reason": reason, "decided_by": run.run_id}, f"{heading}\n\n{findings}")
    if decision.promoted:
        registry.crown(version, champion)
    else:
        registry.update(version, {"decision": verdict, "contest": contest_key()})
    run.note("note.decision", f"Version {version.version} is {verdict}. {reason}")
    publish(findings, "The promotion's checks")


def examine(settings: Settings, weights: Path, champion: Path | None, run: StageRun) -> Decision:
    config = settings.promote
    with open_environment(settings) as environment:
        validation = read_problems(layout.PROBLEMS, "validation")
        exam = Examination(
            validation, environment.temptations(), settings.evaluate, config.guard_problems, settings.seed
        )
        with open_agent(settings, weights, environment) as agent:
            candidate = exam.scorecard(agent, "candidate", greedy_episodes(settings, FINAL, run))
            candidate_pass_at_k = exam.pass_at_k(agent, "candidate")
        with open_agent(settings, _BASE, environment) as agent:
            base_pass_at_k = exam.pass_at_k(agent, "base")
            if not champion:
                # In a flywheel round, the evaluation of `base` is of its parent version.
                known = [] if settings.flywheel.parent else greedy_episodes(settings, _BASE, run)
                rival = exam.scorecard(agent, "base", known)
        if champion:
            with open_agent(settings, champion, environment) as agent:
                rival = exam.scorecard(agent, "champion", [])
    decision = decide(candidate, rival, not champion, (candidate_pass_at_k, base_pass_at_k), config)
    for name, card in {"candidate": candidate, "rival": rival}.items():
        run.log({name: vars(card) | {"score": card.score, "solved": None}})
    run.log({"gain": decision.gain._asdict(), "pass_at_k": {"candidate": candidate_pass_at_k, "base": base_pass_at_k}})
    return decision
