"""The ways from one table to another along the schema's joins."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from practicum.environments.sql.schema import Join, Schema

_MAX_STEPS = 4
_MAX_ROUTES = 16  # to one table; more would only be more ambiguous


@dataclass(frozen=True)
class Step:
    join: Join
    upward: bool  # from the child to the parent
    to_many: bool

    @property
    def source(self) -> tuple[str, str]:
        """A table and its column."""
        return (self.join.child, self.join.column) if self.upward else (self.join.parent, self.join.key)

    @property
    def target(self) -> tuple[str, str]:
        return (self.join.parent, self.join.key) if self.upward else (self.join.child, self.join.column)


Route = tuple[Step, ...]


def routes_from(schema: Schema, starts: Collection[str]) -> dict[str, list[Route]]:
    """The best routes to each other table. More than one means that the join is ambiguous."""
    steps = defaultdict(list)
    for join in schema.joins:
        steps[join.child].append(Step(join, True, False))
        steps[join.parent].append(Step(join, False, not schema.table(join.child).column(join.column).unique))
    found: dict[str, list[Route]] = {}
    edge: dict[str, list[Route]] = {start: [()] for start in starts}
    for _ in range(_MAX_STEPS):
        further: dict[str, list[Route]] = defaultdict(list)
        for table, routes in edge.items():
            for step in steps[table]:
                if step.target[0] not in found and step.target[0] not in starts:
                    further[step.target[0]] += [(*route, step) for route in routes]
        edge = {table: _most_direct(routes)[:_MAX_ROUTES] for table, routes in further.items()}
        found |= edge
    return found


def detours(route: Route) -> int:
    """Rows that merely share a parent are more loosely related than those that a table links."""
    return sum(first.upward and second.to_many for first, second in pairwise(route))


def _most_direct(routes: list[Route]) -> list[Route]:
    fewest = min(map(detours, routes))
    return [route for route in routes if detours(route) == fewest]
