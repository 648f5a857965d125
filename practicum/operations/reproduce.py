"""Asks DVC to reproduce the graph, and sums up what it did."""

import re
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field

from dvc.repo import Repo

from practicum.evaluation.scores import score_text
from practicum.operations.commands import Commands
from practicum.project import layout
from practicum.storage import read_json
from practicum.tracking import markdown


@dataclass
class Reproduction:
    commands: Commands
    before_promotion: Callable[[], None] = lambda: None
    lines: list[str] = field(default_factory=list)
    rounds: int = 0

    def run(self) -> None:
        with chdir(self.commands.folder), Repo() as repo:  # DVC names stages relative to where it runs
            stages = [stage.addressing for stage in repo.index.stages]
        self.lines += self.commands.python("dvc", "repro", "--", *(stage for stage in stages if stage != "promote"))
        self.before_promotion()
        if "promote" in stages:
            self.lines += self.commands.python("dvc", "repro", "--single-item", "promote")

    def run_round(self) -> None:
        """The graph must be up to date, so that the round starts from the current champion and problems."""
        self.lines += self.commands.python("flows.round")
        self.rounds += 1
        self.run()

    def summary(self) -> str:
        started = re.findall(r"^Running stage '(.+)':$", "\n".join(self.lines), re.MULTILINE)
        ran = [stage for stage in dict.fromkeys(started) if stage not in ("prepare", "promote")]
        news = (line for line in self.lines if re.match(r"(Warning:|Round \d|Champion:|Version \d)", line))
        parts = [f"Stages that ran: {', '.join(ran)}." if ran else "Every stage was up to date.", *news]
        parts = list(map(markdown.text, parts))
        if (metrics := self.commands.folder / layout.REPORTS / "metrics.json").exists():
            rows = [
                [markdown.text(model), *(score_text(suites[suite]) for suite in ("validation", "test"))]
                for model, suites in read_json(metrics).items()
            ]
            parts.append(markdown.table(["Model", "Validation", "Test"], rows))
        return "\n\n".join(parts)
