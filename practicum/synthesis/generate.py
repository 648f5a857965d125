"""Fills the splits with verified problems, evenly over the categories that the data supports."""

import os
import random
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue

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

_MAX_WORKERS = 4  # each holds the data, and drafting keeps one core busy for about this many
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
    made, workers = Synthesis(), min(os.cpu_count() or 1, _MAX_WORKERS)
    with ExitStack() as stack:
        advance = stack.enter_context(progress("synthesize", sizes.test + sizes.validation + sizes.train))
        idle: SimpleQueue[Sandbox] = SimpleQueue()
        for _ in range(workers):
            idle.put(stack.enter_context(Sandbox(database, limits)))
        pool = stack.enter_context(ThreadPoolExecutor(workers))

        def next_of(source: _Source) -> Problem | None:
            sandbox = idle.get()
            try:
                return source.next_problem(sandbox)
            finally:
                idle.put(sandbox)

        def fill(part: str, size: int) -> int:
            """Takes the categories in turn. They share nothing, so running them side by side changes nothing."""
            sources = deque(_Source(part, category, entities, dialect, seed) for category in CATEGORIES)
            running: deque[tuple[_Source, Future[Problem | None]]] = deque()
            found: dict[str, Problem] = {}
            while len(found) < size and (sources or running):
                while sources and len(found) + len(running) < size:
                    running.append((sources[0], pool.submit(next_of, sources.popleft())))
                source, future = running.popleft()
                problem = future.result()
                made.rejected += source.rejected
                source.rejected.clear()
                if problem:
                    sources.append(source)
                    if found.setdefault(problem.id, problem) is problem:
                        advance()
                    else:
                        made.rejected["duplicate"] += 1
            made.problems += found.values()
            return len(found)

        fill("test", sizes.test - fill("novel", novel))
        fill("validation", sizes.validation)
        fill("train", sizes.train)
    _drop_ambiguous(made)
    _check_sizes(made, sizes)
    return made


class _Source:
    """The verified problems of one category in one part."""

    def __init__(self, part: str, category: str, entities: list[Entity], dialect: Dialect, seed: int) -> None:
        self._part, self._category = part, category
        self._draft = partial(draft, category, entities, dialect, random.Random(seed_of(seed, part, category)))
        self._patience, self._seen = _PATIENCE if entities else 0, set[str]()
        self.rejected: Counter[str] = Counter()

    def next_problem(self, sandbox: Sandbox) -> Problem | None:
        for _ in range(self._patience):
            drafted = self._draft()
            if not drafted or part_of(drafted[1]) != self._part:
                continue
            problem = problem_of(self._category, *drafted, self._part)
            reason = "duplicate" if problem.id in self._seen else rejection(drafted[1], sandbox)
            self._seen.add(problem.id)
            if not reason:
                return problem
            self.rejected[reason] += 1
        return None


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
