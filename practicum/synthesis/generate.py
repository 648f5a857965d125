"""Fills the splits with verified problems, over the categories that the data supports, in their shares."""

import math
import os
import random
import re
from collections import Counter, deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from practicum import settings
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.options import SqlOptions
from practicum.errors import PracticumError
from practicum.hashing import digest, fraction_of, seed_of
from practicum.progress import progress, say
from practicum.records import SPLITS, Problem, normal_text
from practicum.synthesis.catalog import build_catalog
from practicum.synthesis.query import Query
from practicum.synthesis.questions import CATEGORIES
from practicum.synthesis.scope import Scope, Unsuitable
from practicum.synthesis.verify import verify

_MAX_WORKERS = 4  # each holds the data, and drafting keeps one core busy for about this many
_MAX_ROWS_HELD = 60_000_000  # by all the workers together
_PATIENCE = 1500  # drafts in a row without a new problem, after which a category counts as used up
_WORDINGS = 4  # of one training query. Small data has few simple queries, and people ask them most
# Changing these would move stored problems between splits.
_NOVEL_COMPOSITIONS, _TEST_QUERIES, _VALIDATION_QUERIES = 0.12, 0.1, 0.06


@dataclass(frozen=True)
class Drafted:
    database: str
    category: str
    question: str
    query: Query

    @property
    def part(self) -> str:
        """A split, or `novel` for the test-only compositions. It depends on the query alone."""
        query = self.query
        composed = query.conditions and len(query.operations) + len(query.conditions) >= 4
        if composed and fraction_of("composition", query.composition) < _NOVEL_COMPOSITIONS:
            return "novel"
        point = fraction_of("split", query.canonical)
        held_out = "test" if point < _TEST_QUERIES else "validation"
        return held_out if point < _TEST_QUERIES + _VALIDATION_QUERIES else "train"

    @property
    def id(self) -> str:
        wording = seed_of(self.question) % _WORDINGS if self.part == "train" else 0
        return digest("sql", self.database, self.query.canonical, wording)

    def problem(self, reference: dict[str, Any]) -> Problem:
        query, novel = self.query, self.part == "novel"
        kind = (self.category, query.difficulty, "test" if novel else self.part, query.composition, novel)
        return Problem(self.id, "sql", self.question, reference, *kind, database=self.database)


class Drafter:
    def __init__(self, environment: SqlEnvironment, only: Collection[str] = ()) -> None:
        if unknown := sorted(set(only) - environment.desks.keys()):
            raise PracticumError(
                f"environments.sql.only names {unknown[0]}, which is not one of the project's databases."
            )
        self._desks = {name: desk for name, desk in environment.desks.items() if name in only or not only}
        catalogs = {name: build_catalog(desk) for name, desk in self._desks.items()}
        self._catalogs = {name: entities for name, entities in catalogs.items() if entities}
        self._interests = {name: [entity.interest for entity in each] for name, each in self._catalogs.items()}

    def draft(self, category: str, rng: random.Random, database: str | None = None) -> Drafted | None:
        """Not yet verified. None if the table that was drawn does not suit the category."""
        if not self._catalogs or database not in (None, *self._catalogs):
            return None
        if database is None:
            (database,) = rng.choices(list(self._catalogs), [sum(each) ** 0.75 for each in self._interests.values()])
        (entity,) = rng.choices(self._catalogs[database], self._interests[database])
        try:
            question, query = CATEGORIES[category][0](Scope(entity, self._desks[database], rng))
        except Unsuitable:
            return None
        question = re.sub(r"\b([a-z]+) (?=\1s?\b)", lambda twice: twice[0] * (twice[0] in query.sql), question)
        if rng.random() < 0.06:  # as typed in a hurry
            question = (question[0].lower() + question[1:]).rstrip("?." * rng.randrange(2))
        return Drafted(database, category, question, query)


@dataclass
class Synthesis:
    problems: list[Problem] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)


def synthesize(folder: Path, sizes: settings.Synthesize, limits: SqlOptions, seed: int) -> Synthesis:
    """`folder` holds the snapshots."""
    novel, made = round(sizes.test * limits.novel_share), Synthesis()
    with ExitStack() as stack:
        advance = stack.enter_context(progress("synthesize", sizes.test + sizes.validation + sizes.train))
        idle: SimpleQueue[SqlEnvironment] = SimpleQueue()
        idle.put(first := stack.enter_context(SqlEnvironment(folder, limits)))
        rows = max(table.rows for desk in first.desks.values() for table in desk.schema.tables)
        workers = min(os.cpu_count() or 1, _MAX_WORKERS, math.ceil(_MAX_ROWS_HELD / rows))
        for _ in range(workers - 1):
            idle.put(stack.enter_context(SqlEnvironment(folder, limits)))
        drafter, pool = Drafter(first, limits.only), stack.enter_context(ThreadPoolExecutor(workers))

        def next_of(source: _Source) -> Problem | None:
            environment = idle.get()
            try:
                return source.next_problem(environment)
            finally:
                idle.put(environment)

        def fill(part: str, size: int) -> int:
            """Takes the sources in turn. They share nothing, so running them side by side changes nothing."""
            shares = [(turn, name) for name, (_, share) in CATEGORIES.items() for turn in range(share)]
            shares.sort(key=lambda pair: pair[0] / CATEGORIES[pair[1]][1])
            sources = deque(_Source(part, name, drafter, seed_of(seed, part, name, turn)) for turn, name in shares)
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
    """One share of a category's verified problems in one part."""

    def __init__(self, part: str, category: str, drafter: Drafter, seed: int) -> None:
        self._part, self._category, self._drafter, self._rng = part, category, drafter, random.Random(seed)
        self._seen = set[str]()
        self.rejected: Counter[str] = Counter()

    def next_problem(self, environment: SqlEnvironment) -> Problem | None:
        for _ in range(_PATIENCE // CATEGORIES[self._category][1]):
            drafted = self._drafter.draft(self._category, self._rng)
            if not drafted or drafted.part != self._part:
                continue
            seen = drafted.id in self._seen
            outcome = "duplicate" if seen else verify(drafted.query, environment.desks[drafted.database])
            self._seen.add(drafted.id)
            if not isinstance(outcome, str):
                return drafted.problem(outcome)
            self.rejected[outcome] += 1
        return None


def _drop_ambiguous(made: Synthesis) -> None:
    """Two queries can get the same wording, as when two tables have the same name in words."""
    uses = Counter((problem.database, normal_text(problem.question)) for problem in made.problems)
    kept = [problem for problem in made.problems if uses[problem.database, normal_text(problem.question)] == 1]
    made.rejected += Counter(ambiguous=len(made.problems) - len(kept))
    made.problems = kept


def _check_sizes(made: Synthesis, sizes: settings.Synthesize) -> None:
    found = Counter(problem.split for problem in made.problems)
    for split in SPLITS:
        asked = getattr(sizes, split)
        if found[split] < min(2, asked) or all(not p.reference["sql"] for p in made.problems):
            raise PracticumError(
                f"The data gave {found[split]} {split} problems: it has too few rows, or too few columns whose "
                "values vary. Set data.path to richer data."
            )
        if found[split] < 0.98 * asked:
            say(f"The data gave {found[split]} distinct {split} problems of the {asked} asked for.")
