"""Tries a project's parts outside the graph: its environments with no model, and any checkpoint on named suites."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from practicum.environments.catalog import kinds_of
from practicum.environments.check import Findings, check
from practicum.environments.drafting import make_problems, order_for
from practicum.environments.mixture import Mixture
from practicum.errors import PracticumError
from practicum.progress import printable, results
from practicum.project import layout
from practicum.project.prepare import check_inputs
from practicum.records import balanced_order
from practicum.settings import Settings, Synthesize

_SHOWN = 3


def check_environments(settings: Settings, count: int) -> dict[str, Findings]:
    """From the source data as it is now. It changes no output, and asks no teacher."""
    check_inputs(settings)
    flywheel = settings.flywheel.model_copy(update={"round": 0})
    settings, found = settings.model_copy(update={"teacher": None, "flywheel": flywheel}), {}
    sizes = Synthesize(train=max(1, count - 4), validation=2, test=2)
    with layout.scratch_folder() as scratch:
        for kind in kinds_of(settings):
            kind.prepare(scratch)
            with kind.open(scratch, making=True) as environment:
                order = replace(order_for(kind, settings), sizes=sizes, trusting=True)
                problems = balanced_order(make_problems(environment, order), "check")[:count]
            found[kind.name] = check(partial(Mixture, [kind], scratch), problems)
    return found


def show_findings(name: str, found: Findings) -> None:
    verdict = f"{len(found.flaws)} kind{'s' * (len(found.flaws) > 1)} of flaw" if found.flaws else "no flaw"
    counts = f"{found.problems} problems, {found.references} with a reference solution"
    results.print(f"{name}: {counts}, {found.steps_per_second:,.0f} steps a second, {verdict}.")
    for flaw, cases in found.flaws.items():
        results.print(f"  {flaw} ({len(cases)}):", *(f"    {printable(case)}" for case in cases[:_SHOWN]), sep="\n")


def score_checkpoint(settings: Settings, checkpoint: str, names: list[str]) -> dict[str, dict]:
    from practicum.evaluation.scores import Evaluation
    from practicum.evaluation.suites import named_problems, run_named
    from practicum.project.agents import open_agent, open_environment
    from practicum.settings import Suite
    from practicum.storage import read_problems

    config = settings.evaluate
    known = ["validation", "test", *["questions"] * bool(settings.data.questions), *config.suites]
    if unknown := [name for name in names if name not in known]:
        raise PracticumError(
            f"There is no suite {unknown[0]}. Choose from {', '.join(known)}, or add it to params.yaml."
        )
    if not layout.PROBLEMS.exists():
        raise PracticumError("There are no problems yet. Run `dvc repro synthesize`.")
    names, made = names or known[2:] or ["test"], read_problems(layout.PROBLEMS)
    suites = {name: config.suites.get(name) or Suite(file=settings.data.questions or Path()) for name in names}
    with open_environment(settings) as environment:
        own = {name: suite for name, suite in suites.items() if name not in known[:2]}
        problems = [problem for problem in made if problem.split in names] + named_problems(own, environment, made)
        with open_agent(settings, _folder_of(checkpoint, settings), environment) as agent:
            episodes = run_named(agent, problems, suites, config, settings.seed, f"evaluate {checkpoint}")
    evaluation = Evaluation({problem.id: problem for problem in problems}, episodes, [])
    return {name: evaluation.suite_scores(name) for name in names}


def _folder_of(checkpoint: str, settings: Settings) -> Path:
    from practicum.policy.source import locate
    from practicum.tracking.registry import Registry, model_folder
    from practicum.tracking.store import Store

    if checkpoint in (*settings.model_names, "final"):
        return model_folder(Store(), checkpoint)
    if checkpoint == "champion" or checkpoint.isdecimal():
        registry = Registry(Store(), settings.promote.name)
        return registry.weights(registry.version(None if checkpoint == "champion" else int(checkpoint)))
    if not Path(checkpoint).is_dir() and "/" not in checkpoint:
        stages = ", ".join([*settings.model_names, "final", "champion"])
        raise PracticumError(f"{checkpoint} is not one of {stages}, a version's number, a folder or a hub model's id.")
    return locate(checkpoint, "main")
