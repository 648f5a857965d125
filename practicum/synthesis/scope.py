"""The rows that one question is about: a table, the tables joined to it, and the columns used so far."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from practicum.environments.sql.schema import Column, Dialect
from practicum.synthesis.catalog import Attribute, Entity, Link
from practicum.synthesis.query import Condition, Query

T = TypeVar("T")


class Unsuitable(Exception):
    """The table that was drawn lacks what this kind of question needs."""


@dataclass(frozen=True)
class Field:
    attribute: Attribute
    sql: str
    phrase: str


class Scope:
    def __init__(self, entity: Entity, dialect: Dialect, rng: random.Random) -> None:
        self.entity, self.dialect, self.rng = entity, dialect, rng
        self._links: list[Link] = []
        self._used: set[Attribute] = set()

    def pick(self, options: Sequence[T]) -> T:
        if not options:
            raise Unsuitable
        return self.rng.choice(options)

    def say(self, *wordings: str) -> str:
        return self.rng.choice(wordings)

    def join(self, links: Sequence[Link]) -> Link:
        """Joins one more table. Call it before `field`, whose spelling depends on every table in the query."""
        link = self.pick([link for link in links if link.parent not in self._entities()])
        self._links.append(link)
        return link

    def field(self, wanted: Callable[[Attribute], object], through: Link | None = None) -> Field:
        """A column that the question has not used yet, of the base table or of a joined one."""
        entity = through.parent if through else self.entity
        joined_on = [end for link in self._links for end in ((link.child, link.column), (link.parent, link.key))]
        free = [a for a in entity.attributes if a not in self._used and (entity, a.column) not in joined_on]
        attribute = self.pick([attribute for attribute in free if wanted(attribute)])
        self._used.add(attribute)
        phrase = attribute.phrase
        if through and not phrase.startswith(through.role):
            phrase = through.role + self.say(" ", "'s ") + phrase
        return Field(attribute, self._spell(entity, attribute.column), phrase)

    def query(self, select: Sequence[str], where: Sequence[Condition] = (), **clauses: Any) -> Query:
        joins = tuple(self._join_clause(link) for link in self._links)
        return Query(tuple(select), self.entity.table.sql, tuple(where), joins, **clauses)

    def rows(self, conditions: Sequence[Condition], one: bool = False) -> str:
        """Such as "flights whose origin is JFK and whose month is 3"."""
        noun = self.entity.one if one else self.entity.many
        return f"{noun} {' and '.join(condition.phrase for condition in conditions)}".strip()

    def _entities(self) -> list[Entity]:
        return [self.entity, *(link.parent for link in self._links)]

    def _owners(self, column: Column) -> int:
        return sum(other.name.lower() == column.name.lower() for e in self._entities() for other in e.table.columns)

    def _spell(self, entity: Entity, column: Column) -> str:
        plain = entity is self.entity and self._owners(column) == 1
        return column.sql if plain else f"{entity.table.sql}.{column.sql}"

    def _join_clause(self, link: Link) -> str:
        if link.column.name == link.key.name and self._owners(link.key) == 2:
            return f"join {link.parent.table.sql} using ({link.key.sql})"
        ends = f"{self._spell(link.child, link.column)} = {self._spell(link.parent, link.key)}"
        return f"join {link.parent.table.sql} on {ends}"
