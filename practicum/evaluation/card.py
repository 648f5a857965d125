"""The model card of `models/final`. It holds nothing that differs between two runs that give the same weights."""

import json
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from practicum.evaluation.report import Report
from practicum.evaluation.scores import score_text
from practicum.files import CARD, folder_hash
from practicum.settings import Settings


def write_card(folder: Path, report: Report, settings: Settings, lineage: Mapping[str, str]) -> None:
    pages = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters.update(score=score_text, quoted=json.dumps, python=ascii)
    page = pages.from_string(Path(__file__).with_name("card.md.jinja").read_text(encoding="utf-8"))
    evaluation, chain = report.evaluations[report.best], [report.best]
    while chain[0] != "base":
        chain.insert(0, settings.rl[chain[0]].after if chain[0] in settings.rl else "base")
    example = min(evaluation.graded("test").values(), key=lambda episode: (not episode.solved, episode.problem_id))
    values: dict[str, object] = {
        "example": example,
        "chain": chain,
        "lineage": {**lineage, "Weights": folder_hash(folder)},
    }
    values["sql"] = settings.environments["sql"].model_extra if settings.only_sql else None
    (folder / CARD).write_text(page.render(vars(report), settings=settings, **values) + "\n", encoding="utf-8")
