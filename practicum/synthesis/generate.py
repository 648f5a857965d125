"""Fills the splits with verified problems, evenly over the categories that the data supports."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count

from practicum import settings
from practicum.environments.sql.sandbox import Sandbox
from practicum.environments.sql.schema import Database, Dialect
from practicum.errors import PracticumError
from practicum.hashing import digest, fraction_of, seed_of
from practicum.progress import progress, say
from practicum.records import SPLITS, Problem
from practicum.synthesis.catalog import Entity, build_catalog
from practicum.synthesis.query import Query
from practicum.synthesis.questions import CATEGORIES
from practicum.synthesis.scope import Scope, Unsuitable
from practicum.synthesis.verify import rejection

_WORKERS = 2
_PATIENCE = 1500  # drafts in a row without a new problem, after which a category counts as used up
# Changing these would move stored problems between splits.
_NOVEL_COMPOSITIONS, _TEST_QUERIES, _VALIDATION_QUERIES = 0.12, 0.17, 0.11


def part_of(query: Query) -> str:
    """A split, or `novel` for the test-only compositions. It depends on the query alone."""
    composed = query.conditions and len(query.operations) + len(query.conditions) >= 3
    if composed and fraction_of("composition", query.composition) < _NOVEL_COMPOSITIONS:
        return "novel"
    point = fraction_of("split", query.canonical)
    return "test" if point < _TEST_QUERIES else "validation" if point < _TEST_QUERIES + _VALIDATION_QUERIES else "train"


def draft(category: str, entities: list[Entity], dialect: Dialect, rng: random.Random) -> tuple[str, Query] | None:
    """A question and its query, not yet verified. None if the table that was drawn does not suit the category."""
    entity = rng.choices(entities, [len(entity.attributes) for entity in entities])[0]
    try:
        return CATEGORIES[category](Scope(entity, dialect, rng))
    except Unsuitable:
        return None


def problem_of(category: str, question: str, query: Query, part: str) -> Problem:
    identity, reference = digest("sql", query.canonical), {"sql": query.sql, "ordered": query.limit > 1}
    split, novel = ("test", True) if part == "novel" else (part, False)
    return Problem(identity, "sql", question, reference, category, query.difficulty, split, query.composition, novel)


@dataclass
class Synthesis:
    problems: list[Problem] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)


def synthesize(database: Database, sizes: settings.Synthesize, limits: settings.Environment, seed: int) -> Synthesis:
    entities, dialect = build_catalog(database), database.schema().dialect
    novel = round(sizes.test * sizes.novel_share)
    wanted = {"novel": novel, "test": sizes.test - novel, "validation": sizes.validation, "train": sizes.train}
    made = Synthesis()
    with ExitStack() as stack:
        advance = stack.enter_context(progress("synthesize", sum(wanted.values())))
        sandboxes = [stack.enter_context(Sandbox(database, limits)) for _ in range(_WORKERS)]

        def fill(part: str, sandbox: Sandbox, size: int) -> Synthesis:
            return _fill(part, size, entities, dialect, sandbox, seed, advance)

        # The parts share no query, so making them side by side changes nothing.
        with ThreadPoolExecutor(_WORKERS) as pool:
            train = pool.submit(fill, "train", sandboxes[0], wanted["train"])
            parts = [fill("novel", sandboxes[1], novel)]
            parts.append(fill("test", sandboxes[1], sizes.test - len(parts[0].problems)))
            parts += [fill("validation", sandboxes[1], sizes.validation), train.result()]
    for part in parts:
        made.problems += part.problems
        made.rejected += part.rejected
    _drop_ambiguous(made)
    _check_sizes(made, sizes)
    return made


def _fill(
    part: str,
    size: int,
    entities: list[Entity],
    dialect: Dialect,
    sandbox: Sandbox,
    seed: int,
    advance: Callable[[], None],
) -> Synthesis:
    made = Synthesis()
    seen: set[str] = set()

    def problems_of(category: str) -> Iterator[Problem]:
        rng = random.Random(seed_of(seed, part, category))
        deadline = _PATIENCE if entities else 0
        for attempt in count():
            if attempt >= deadline:
                return
            drafted = draft(category, entities, dialect, rng)
            if not drafted or part_of(drafted[1]) != part:
                continue
            problem = problem_of(category, *drafted, part)
            reason = "duplicate" if problem.id in seen else rejection(drafted[1], sandbox)
            seen.add(problem.id)
            if reason:
                made.rejected[reason] += 1
                continue
            deadline = attempt + _PATIENCE
            yield problem

    sources = [problems_of(category) for category in CATEGORIES]
    while sources and len(made.problems) < size:
        source = sources.pop(0)
        if problem := next(source, None):
            made.problems.append(problem)
            sources.append(source)
            advance()
    return made


def _drop_ambiguous(made: Synthesis) -> None:
    """Two queries can get the same wording, as when two tables have the same name in words."""
    uses = Counter(problem.question.lower() for problem in made.problems)
    kept = [problem for problem in made.problems if uses[problem.question.lower()] == 1]
    made.rejected += Counter(ambiguous=len(made.problems) - len(kept))
    made.problems = kept


def _check_sizes(made: Synthesis, sizes: settings.Synthesize) -> None:
    found = Counter(problem.split for problem in made.problems)
    for split in SPLITS:
        asked = getattr(sizes, split)
        if found[split] < min(2, asked):
            raise PracticumError(
                f"The data gave {found[split]} {split} problems: it has too few rows, or too few columns whose "
                "values vary. Set data.path to richer data."
            )
        if found[split] < asked:
            say(f"The data gave {found[split]} distinct {split} problems of the {asked} asked for.")
