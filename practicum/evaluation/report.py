"""A run's results as metrics, plots, one self-contained page and a table for the terminal."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from rich.table import Table

from practicum.evaluation import charts
from practicum.evaluation.collapse import History, collapse_warnings
from practicum.evaluation.scores import Evaluation, Scores, compare, score_text
from practicum.files import replacing
from practicum.records import QUESTIONS, Problem, balanced_order
from practicum.storage import write_json

_EXAMPLES = 6


@dataclass
class Report:
    base_model: str
    evaluations: Mapping[str, Evaluation]
    histories: Mapping[str, History]
    funnel: Mapping[str, int]
    rejected_problems: Mapping[str, int]

    def __post_init__(self) -> None:
        self.best, self.metrics = compare(self.evaluations)
        self.warnings = [
            f"{name}: {warning}"
            for name, history in self.histories.items()
            for warning in collapse_warnings(history).values()
        ]

    def write(self, folder: Path) -> None:
        sft, rl = self.histories.get("sft", []), charts.rl_rows(self.histories)
        write_json(self.metrics, folder / "metrics.json")
        scores = [
            {"model": name} | {suite: suites[suite]["pass_at_1"] for suite in suites}
            for name, suites in self.metrics.items()
        ]
        charts.write_csv(scores, [], folder / "plots" / "scores.csv")
        charts.write_csv(sft, ["step", "loss"], folder / "plots" / "sft.csv")
        charts.write_csv(rl, ["step", "reward"], folder / "plots" / "rl.csv")
        curves = [
            charts.curve(sft, "loss", "SFT loss", log=True),
            charts.curve(rl, "reward", "RL reward, on each stage's own pool"),
            charts.curve(rl, "validation", "Validation score during RL"),
            charts.curve(rl, "informative_groups", "Share of groups with mixed rewards"),
            charts.curve(rl, "entropy", "Entropy of sampled tokens"),
            charts.curve(rl, "gradient_norm", "RL gradient norm"),
        ]
        pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        pages.filters.update(score=score_text, change=_change, reference=_reference)
        page = pages.from_string(Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8"))
        examples = {
            f"{title}: {suite}": self._examples(suite, title == "Solved")
            for suite in self.evaluations[self.best].suites[:0:-1]
            for title in ("Solved", "Missed")
        }
        with replacing(folder / "index.html") as draft:
            draft.write_text(page.render(vars(self), curves=curves, examples=examples), encoding="utf-8")

    def tables(self) -> list[Table]:
        baseline, own = "sft" if "sft" in self.metrics else "base", self.evaluations[self.best].suites[2:]
        table = Table("model", "validation", "test (95% interval)", f"test against {baseline}", box=None)
        others = Table("model", *("your questions" if suite == QUESTIONS else suite for suite in own), box=None)
        for name, suites in self.metrics.items():
            label, test = f"final = {self.best}" if name == "final" else name, suites["test"]
            versus = _change(test["versus"].get(baseline))
            table.add_row(label, f"{suites['validation']['pass_at_1']:.1%}", score_text(test), versus)
            others.add_row(label, *(score_text(suites[suite]) for suite in own))
        return [table, others] if own else [table]

    def _examples(self, suite: str, solved: bool) -> list[Any]:
        evaluation = self.evaluations[self.best]
        episodes = evaluation.graded(suite)
        problems = (evaluation.problems[name] for name, episode in episodes.items() if episode.solved == solved)
        return [(problem, episodes[problem.id]) for problem in balanced_order(problems, "report")[:_EXAMPLES]]


def _reference(problem: Problem) -> str:
    reference = problem.reference
    calls = [call["function"] for turn in reference.get("solution", []) for call in turn.get("tool_calls", [])]
    lines = [" ".join(map(str, [call["name"], *call["arguments"].values()])) for call in calls]
    lines += [str(reference[key]) for key in ("sql", "answer") if reference.get(key) is not None]
    return "\n".join(lines) or ("the data cannot answer this" if "sql" in reference else "none")


def _change(versus: Scores | None) -> str:
    if not versus:
        return ""
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * versus[key] for key in ("difference", "ci_low", "ci_high")))
