"""A query as its parts, from which its SQL, identity, composition and checks all follow. Its joins are implied."""

from dataclasses import dataclass, replace
from typing import Literal

# How a phrase attaches: rows "are" it, "have" it, are followed by it, are preceded by it, or are named it.
Form = Literal["be", "have", "after", "before", "name"]


@dataclass(frozen=True)
class Condition:
    kind: str
    sql: str
    phrase: str
    form: Form = "after"
    weight: int = 1  # how much it adds to the difficulty


@dataclass(frozen=True)
class Query:
    select: tuple[str, ...]
    table: str
    where: tuple[Condition, ...] = ()
    joins: tuple[str, ...] = ()  # those that must be written, as the tables join in several ways
    hops: int = 0
    distinct: bool = False
    group: str = ""
    having: str = ""
    rank_by: str = ""
    direction: str = ""
    limit: int = 0
    set_operation: str = ""
    other: "Query | None" = None  # the right side of the set operation
    expects: Literal["rows", "nothing", "abstention"] = "rows"

    @property
    def sql(self) -> str:
        several = len(self.where) > 1
        filters = [f"({part.sql})" if several and part.kind == "either" else part.sql for part in self.where]
        clauses = [
            f"select {'distinct ' * self.distinct}{', '.join(self.select)} from {self.table}",
            *self.joins,
            self.where and "where " + " and ".join(filters),
            self.group and f"group by {self.group}",
            self.having and f"having {self.having}",
            self.rank_by and f"order by {self.rank_by} {self.direction}",
            self.limit and f"limit {self.limit}",
            self.other and f"{self.set_operation} {self.other.sql}",
        ]
        return " ".join(str(clause) for clause in clauses if clause)

    @property
    def ordered(self) -> bool:
        return bool(self.rank_by) and self.limit != 1

    @property
    def canonical(self) -> str:
        """The same for queries that differ only in the order of interchangeable parts."""
        own = replace(
            self,
            select=tuple(sorted(self.select)),
            joins=tuple(sorted(self.joins)),
            where=tuple(sorted(self.where, key=lambda condition: condition.sql)),
            other=None,
        ).sql
        sides = [own, self.other.canonical] if self.other else [own]
        return f" {self.set_operation} ".join(sides if self.set_operation == "except" else sorted(sides))

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.where + (self.other.where if self.other else ())

    @property
    def operations(self) -> list[str]:
        """What the query does, apart from filtering."""
        computed = " ".join([*self.select, self.rank_by])
        present = {
            "count": "count(" in computed,
            "aggregate": any(f"{name}(" in computed for name in ("avg", "sum", "min", "max")),
            "distinct": self.distinct or "count(distinct " in computed,
            "group": self.group,
            "having": self.having,
            "rank" if self.limit else "sort": self.rank_by,
            self.set_operation: self.other,
        }
        return [name for name, used in present.items() if used] + ["join"] * self.hops

    @property
    def composition(self) -> str:
        return "+".join(self.operations + sorted(condition.kind for condition in self.conditions))

    @property
    def difficulty(self) -> str:
        steps = len(self.operations) + sum(condition.weight for condition in self.conditions)
        return "easy" if steps <= 2 else "medium" if steps == 3 else "hard"

    def shortcuts(self) -> list["Query"]:
        """The query with one part left out. Each must give another answer, or that part is not being tested."""
        if self.other:
            return [replace(self, other=None, distinct=True)]
        parts = [replace(self, where=tuple(c for c in self.where if c is not left_out)) for left_out in self.where]
        return parts + [replace(self, having="")] * bool(self.having)

    def with_ranking_value(self) -> "Query":
        """Its rows, each ending in the value that ranks it, to one place past the cut."""
        return replace(self, select=(*self.select, self.rank_by), limit=self.limit + 1 if self.limit else 0)
