"""Fresh training problems that resemble the ones that a model failed."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from practicum.environments.sql.environment import SqlEnvironment
from practicum.hashing import seed_of
from practicum.progress import counted
from practicum.records import Problem
from practicum.synthesis.generate import Drafter
from practicum.synthesis.questions import CATEGORIES
from practicum.synthesis.verify import verify

_DRAFTS, _TRIES = 150, 8  # for each variant wanted: drafts to rank, and how many of the closest to run


def variants_of(
    failed: Sequence[Problem], each: int, known: Iterable[Problem], environment: SqlEnvironment, seed: int
) -> list[Problem]:
    """Up to `each` for a failed problem: the verified drafts whose queries share the most words with its own."""
    if held_out := [problem.id for problem in failed if problem.split != "train"]:
        raise ValueError(f"Nothing may descend from a held-out problem: {held_out}")
    drafter, made = Drafter(environment), []
    seen = {mark for problem in known for mark in (problem.id, problem.question.lower())}
    for parent in counted(failed, "variants", len(failed)):
        rng = random.Random(seed_of(seed, parent.id))
        words = _words(parent.reference.get("short") or parent.reference["sql"] or "")
        categories = [parent.category] if parent.category in CATEGORIES else list(CATEGORIES)
        drafted = (drafter.draft(name, rng, parent.database) for name in rng.choices(categories, k=_DRAFTS * each))
        drafts = [draft for draft in drafted if draft and draft.part == "train"]
        drafts.sort(key=lambda draft: -len(words & (own := _words(draft.query.sql))) / len(words | own))
        unseen = (draft for draft in drafts if seen.isdisjoint((draft.id, draft.question.lower())))
        children: list[Problem] = []
        for draft in islice(unseen, _TRIES * each):
            seen |= {draft.id, draft.question.lower()}
            if not isinstance(reference := verify(draft.query, environment.desk(parent)), str):
                children.append(replace(draft.problem(reference), parent=parent.id))
            if len(children) == each:
                break
        made += children
    return made


def _words(sql: str) -> set[str]:
    """Values are left out, so that a variant keeps the shape and columns of its parent and changes the rest."""
    return set(re.findall(r"[^\W\d]\w*|[<>=!]+", re.sub(r"'(?:[^']|'')*'", "", sql.lower())))
