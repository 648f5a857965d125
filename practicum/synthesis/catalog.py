"""What each table and column can be asked about, and which tables it is related to."""

import math
import re
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from practicum.environments.sql.completion import join_clause
from practicum.environments.sql.desk import Desk
from practicum.environments.sql.engines import Connection, connect
from practicum.environments.sql.english import singular, words
from practicum.environments.sql.routes import Route, detours, routes_from
from practicum.environments.sql.schema import Column, Schema, Table, Term
from practicum.synthesis import naming
from practicum.synthesis.naming import Adjectives, Wordings

_SAMPLED_ROWS = 2000
_MAX_VALUE_CHARACTERS = 40
_MAX_GROUPS = 31
_IDENTIFIER = re.compile(r"\b(id|key|code|number|zip|uuid|postcode|phone|ssn)$|^(phone|zip)\b")
_CALENDAR_WORDS = {"quarter", "month", "week", "weekday", "day", "hour", "minute", "second"}
_FLAGS = ({"y", "n"}, {"t", "f"}, {"yes", "no"}, {"true", "false"}, {"1", "0"})
_PERSONAL = re.compile(r"\b(first name|last name|gender|sex|nationality|birth)\b")


@dataclass(eq=False)
class Attribute:
    column: Column
    sql: str
    wordings: Wordings
    values: list[Any]  # a sample, with repeats, of values that can be written in a question
    key: bool = False
    names_a_row: bool = False
    categorical: bool = False
    measure: bool = False
    year: bool = False
    flag: bool = False
    adjectives: Adjectives | None = None

    @property
    def phrase(self) -> str:
        return next(iter(self.wordings))

    @property
    def amount(self) -> bool:
        """Nobody asks for a total month."""
        return self.measure and not self.year and self.phrase not in _CALENDAR_WORDS

    @property
    def sortable(self) -> bool:
        return self.measure or self.column.kind == "date"


@dataclass(eq=False)
class Relation:
    target: "Entity"
    route: Route
    role: str = ""  # where two joins lead to the target: what this one makes of it
    clause: str = ""  # and the join that the query must then write

    @property
    def to_many(self) -> bool:
        return any(step.to_many for step in self.route)


@dataclass(eq=False)
class Entity:
    table: Table
    wordings: Wordings
    attributes: list[Attribute]
    terms: list[Term]
    relations: list[Relation] = field(default_factory=list)

    @property
    def label(self) -> Attribute | None:
        """The column that answers "which one?"."""
        named = (a for a in self.attributes if a.column.kind == "text" and {"name", "title"} & a.wordings.keys())
        return min(named, key=lambda attribute: attribute.phrase not in ("name", "title"), default=None)

    @property
    def personal(self) -> bool:
        noun = next(iter(self.wordings))
        described = any(_PERSONAL.search(attribute.phrase) for attribute in self.attributes)
        return described or bool(re.search(r"(person|staff|ee|ist|[hgmnty]er|[th]or)$", noun))

    @property
    def interest(self) -> float:
        """A table that only links others is seldom a question's subject."""
        verb = re.search(r"^(has|is) | (in|of|to|with|by)$", next(iter(self.wordings)))
        return 0.1 if verb else math.sqrt(sum(not attribute.key for attribute in self.attributes)) + 0.2


def build_catalog(desk: Desk) -> list[Entity]:
    schema = desk.schema
    tables = [table for table in schema.tables if table.rows > 1]
    named = [naming.table_wordings(table.name) for table in tables]
    # A table that only links others does not keep the word for one of them to itself.
    nouns = naming.unambiguous(
        [dict([*own.items()][:1]) if _links(t, schema) else own for t, own in zip(tables, named, strict=True)]
    )
    with closing(connect(schema.dialect, desk.database.original, read_only=True)) as connection:
        entities = {t.name: _entity(connection, schema, t, noun) for t, noun in zip(tables, nouns, strict=True)}
    entities = {name: entity for name, entity in entities.items() if entity.attributes}
    for entity in entities.values():
        for name, routes in routes_from(schema, [entity.table.name]).items():
            if name not in entities:
                continue
            if len(routes) == 1 and len(routes[0]) + detours(routes[0]) <= 3:
                entity.relations.append(Relation(entities[name], routes[0]))
            elif len(routes[0]) == 1:
                for (step,) in routes:
                    stem = _IDENTIFIER.sub("", next(iter(naming.column_wordings(step.join.column, "?", set(), ""))))
                    entity.relations.append(Relation(entities[name], (step,), stem.strip(), join_clause(step, schema)))
    return list(entities.values())


def _links(table: Table, schema: Schema) -> bool:
    return sum(join.child == table.name for join in schema.joins) >= max(2, len(table.columns) - 1)


def _entity(connection: Connection, schema: Schema, table: Table, nouns: Wordings) -> Entity:
    terms = [term for term in schema.terms if term.table == table.name]
    derived = [
        Column(name=term.name, sql=term.sql, kind="real", distinct=table.rows, missing=0, unique=False)
        for term in terms
        if not term.condition
    ]
    columns = [column for column in table.columns if column.kind != "other"] + derived
    if not columns:
        return Entity(table, nouns, [], [])
    selected = ", ".join(f"cast({c.sql} as text)" if c.kind in ("date", "text") else c.sql for c in columns)
    numbered = f'(select row_number() over () as "practicum row", * from {table.sql}) as {table.sql}'
    stride = math.ceil(table.rows / _SAMPLED_ROWS)
    rows = connection.execute(f'select {selected} from {numbered} where "practicum row" % {stride} = 0').fetchall()
    keys = schema.referenced_columns(table) | {join.column for join in schema.joins if join.child == table.name}
    keys |= set(table.primary_key) if len(table.primary_key) == 1 else set()
    table_words = {singular(word) for other in schema.tables for word in words(other.name)}
    wordings = naming.unambiguous(
        [naming.column_wordings(column.name, table.name, table_words, column.description) for column in columns]
    )
    attributes = []
    for column, own, sample in zip(columns, wordings, zip(*rows, strict=True), strict=True):
        present = [int(value) if isinstance(value, bool) else value for value in sample if value is not None]
        values = [float(value) if column.kind == "real" else value for value in present if _writable(value)]
        sql = column.sql if column in derived else schema.spell(table, column)
        attributes.append(attribute := Attribute(column, sql, own, values, key=column.name in keys))
        if len(values) > len(present) / 2 and column.distinct > 1:
            _classify(attribute, table)
    for attribute in attributes:  # an adjective that could mean two columns means neither
        rivals = [other for other in attributes if other.adjectives and other.adjectives == attribute.adjectives]
        for rival in rivals if len(rivals) > 1 else []:
            rival.adjectives = None
    return Entity(table, nouns, attributes, [term for term in terms if term.condition])


def _classify(attribute: Attribute, table: Table) -> None:
    column, values = attribute.column, attribute.values
    coded = attribute.key or bool(_IDENTIFIER.search(attribute.phrase))
    numeric = column.kind in ("integer", "real") or (column.kind == "text" and _sorts_as_numbers(values))
    whole = numeric and all(float(value).is_integer() for value in values)
    attribute.flag = {str(value).lower() for value in values} in _FLAGS and not coded
    attribute.measure = numeric and not coded and not attribute.flag
    attribute.year = attribute.measure and whole and all(1000 <= float(value) <= 2100 for value in values)
    attribute.year &= bool(re.search(r"year|ed\b|built|season", attribute.phrase))
    names = (column.kind == "text" and not attribute.measure) or (whole and coded)
    attribute.names_a_row = names and column.distinct >= 0.9 * table.rows
    repeats = column.distinct <= 0.9 * (table.rows - column.missing)
    attribute.categorical = repeats and (names or (whole and column.distinct <= min(_MAX_GROUPS, 0.7 * table.rows)))
    if attribute.sortable:
        attribute.adjectives = naming.adjectives_for(attribute.phrase, attribute.year or column.kind == "date")


def _sorts_as_numbers(texts: list[str]) -> bool:
    """Numbers that are stored as text can be compared only if the two orders agree."""
    numbers = all(re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", text) for text in texts)
    return numbers and all(float(low) <= float(high) for low, high in pairwise(sorted(texts)))


def _writable(value: Any) -> bool:
    if isinstance(value, str):
        plain = value == value.strip() and value.isprintable() and not re.search(r'[\\"`<\ufffd]', value)
        return plain and 0 < len(value) <= _MAX_VALUE_CHARACTERS
    return math.isfinite(value)
