"""The rows that one question is about: a table, the tables that it reaches, and the columns used so far."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from practicum.environments.sql.desk import Desk
from practicum.synthesis.catalog import Attribute, Entity, Relation
from practicum.synthesis.naming import Wordings, plural_noun
from practicum.synthesis.query import Condition, Query

T = TypeVar("T")
Draft = tuple[str, Query]
Wanted = Callable[[Attribute], object]
_CHOICE = re.compile(r"\[\[(.*?)\]\]")


class Unsuitable(Exception):
    """The table that was drawn lacks what this kind of question needs."""


@dataclass(frozen=True)
class Field:
    attribute: Attribute
    phrase: str

    @property
    def sql(self) -> str:
        return self.attribute.sql


class Scope:
    def __init__(self, entity: Entity, desk: Desk, rng: random.Random) -> None:
        self.entity, self.desk, self.rng = entity, desk, rng
        self.one = self.wording(entity.wordings)
        self.many = plural_noun(self.one)
        self._relations: list[Relation] = []
        self._used: set[Attribute] = set()

    def pick(self, options: Sequence[T], odds: Sequence[float] | None = None) -> T:
        if not options:
            raise Unsuitable
        return self.rng.choices(options, odds)[0]

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def say(self, *wordings: str) -> str:
        """One of them, with one of the alternatives in each `[[a|b]]`."""
        return _CHOICE.sub(lambda choice: self.rng.choice(choice[1].split("|")), self.rng.choice(wordings))

    def wording(self, wordings: Wordings) -> str:
        return self.pick(list(wordings), list(wordings.values()))

    def reach(self, wanted: Callable[[Relation], object]) -> "Scope":
        """The scope of a related table, which this one's query then joins."""
        taken = {relation.target for relation in self._relations}
        options = [relation for relation in self.entity.relations if wanted(relation) and relation.target not in taken]
        relation = self.pick(options, [option.target.interest / len(option.route) for option in options])
        self._relations.append(relation)
        related = Scope(relation.target, self.desk, self.rng)
        related._used = self._used
        if relation.role and not relation.to_many and related.one not in relation.role:
            related.one, related.many = f"{relation.role} {related.one}", f"{relation.role} {related.many}"
        elif relation.role and not relation.to_many:
            related.one, related.many = relation.role, plural_noun(relation.role)
        elif relation.role:
            raise Unsuitable
        return related

    @property
    def relation(self) -> Relation:
        """The latest that was reached."""
        return self._relations[-1]

    def field(self, wanted: Wanted = lambda attribute: True, label_odds: float = 1) -> Field:
        """A column that the question has not used yet."""
        free = [a for a in self.entity.attributes if a not in self._used and wanted(a)]
        label = self.entity.label
        return self.use(self.pick(free, [label_odds if a is label else 0.4 if a.key else 1 for a in free]))

    def use(self, attribute: Attribute) -> Field:
        self._used.add(attribute)
        return Field(attribute, self.wording(attribute.wordings))

    def fields(self, *odds: float) -> list[Field]:
        """One, two, three... columns to show, with these odds. People favour names, and columns that go together."""
        attributes, fields = self.entity.attributes, [self.field(label_odds=max(2, len(self.entity.attributes) / 2))]
        for _ in range(self.pick(range(len(odds)), odds)):
            last, ending = attributes.index(fields[-1].attribute), fields[-1].attribute.phrase.split()[-1]
            free = [attribute for attribute in attributes if attribute not in self._used]
            akin = [a for a in attributes[last + 1 : last + 3] if a in free and a.phrase.endswith(f" {ending}")]
            if free:
                fields.append(self.use(akin[-1]) if akin and self.chance(0.7) else self.field(label_odds=2))
        return fields

    def query(self, select: Sequence[str], where: Sequence[Condition] = (), **clauses: Any) -> Query:
        joins = tuple(relation.clause for relation in self._relations if relation.clause)
        hops = sum(len(relation.route) for relation in self._relations)
        return Query(tuple(select), self.entity.table.sql, tuple(where), joins, hops, **clauses)

    def rows(self, where: Sequence[Condition] = (), one: bool = False) -> str:
        """Such as "female singers from France who have an age above 30"."""
        noun = self._noun(where, one)
        relative = self.say("[[who|who|that]]" if self.entity.personal else "[[that|that|which]]")
        templates = {
            "be": ["{}", "{}", f"{relative} {'is' if one else 'are'} {{}}"],
            "have": [
                "with {}",
                "with {}",
                "with {}",
                "having {}",
                *[f"{relative} {'has' if one else 'have'} {{}}"] * 2,
            ],
            "after": ["{}"],
        }
        after = [self.pick(templates[part.form]).format(part.phrase) for part in where if part.form in templates]
        plain = len(after) == 2 and after[1].split()[0] != after[0].split()[0] and self.chance(0.35)
        return f"{noun} {(' ' if plain else ' and ').join(after)}".strip()

    def the(self, where: Sequence[Condition] = (), one: bool = False) -> str:
        if len(where) == 1 and where[0].form == "name" and self.chance(0.4):
            return where[0].phrase
        plain = ["the", "the", "", "", "all", "all the"] if where else ["the", "", "all", "all", "all the"]
        return f"{'the' if one else self.pick(plain)} {self.rows(where, one)}".strip()

    def sentence(self, where: Sequence[Condition], one: bool = False) -> str | None:
        """Such as "singers are from France", if the conditions can be said so."""
        verbs = {"be": "is" if one else "are", "have": "has" if one else "have"}
        said = [f"{verbs[part.form]} {part.phrase}" for part in where if part.form in verbs]
        if not said or any(part.form == "after" for part in where):
            return None
        return f"{self._noun(where, one)} {' and '.join(said)}"

    def _noun(self, where: Sequence[Condition], one: bool) -> str:
        noun = " ".join([*(part.phrase for part in where if part.form == "before"), self.one if one else self.many])
        for part in (part for part in where if part.form == "name"):
            noun = self.pick(["{0} {1}", "{0} {1}", "{0} named {1}", "{0} called {1}", "{1} {0}"]).format(
                noun, part.phrase
            )
        return noun


def article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
