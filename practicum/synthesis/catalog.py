"""What each table and column can be asked about, and what to call it."""

import math
import re
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from practicum.environments.sql.engines import Connection, connect
from practicum.environments.sql.schema import Column, Database, Schema, Table, singular, words

_SAMPLED_ROWS = 2000
_MAX_VALUE_CHARACTERS = 40
_MAX_GROUPS = 31
_IDENTIFIER_WORDS = {"id", "key", "code", "no", "zip", "uuid"}
_CALENDAR_WORDS = {"year", "quarter", "month", "week", "weekday", "day", "hour", "minute", "second"}
_MASS_NOUNS = {
    "data",
    "equipment",
    "information",
    "inventory",
    "news",
    "people",
    "staff",
    "stock",
    "traffic",
    "weather",
}


@dataclass(eq=False)
class Attribute:
    column: Column
    phrase: str
    values: list[Any]  # a sample, with repeats, of values that can be written in a question
    names_a_row: bool
    categorical: bool
    measure: bool

    @property
    def amount(self) -> bool:
        """Nobody asks for a total month."""
        return self.measure and self.phrase not in _CALENDAR_WORDS

    @property
    def groupable(self) -> bool:
        return self.categorical and self.column.distinct <= _MAX_GROUPS and not self.column.missing


@dataclass(eq=False)
class Link:
    """Each `child` row refers to one `parent` row, which it calls its `role`."""

    child: "Entity"
    column: Column
    parent: "Entity"
    key: Column
    role: str


@dataclass(eq=False)
class Entity:
    table: Table
    one: str
    many: str
    attributes: list[Attribute]
    parents: list[Link] = field(default_factory=list)
    children: list[Link] = field(default_factory=list)


def build_catalog(database: Database) -> list[Entity]:
    schema = database.schema()
    with closing(connect(schema.dialect, database.original, read_only=True)) as connection:
        entities = {table.name: _entity(connection, schema, table) for table in schema.tables if table.rows > 1}
    for join in schema.joins:
        child, parent = entities.get(join.child), entities.get(join.parent)
        if child and parent and child is not parent:
            stem = [word for word in words(join.column) if word not in _IDENTIFIER_WORDS]
            siblings = sum((other.child, other.parent) == (join.child, join.parent) for other in schema.joins)
            role = f"{' '.join(stem).removesuffix(parent.one)} {parent.one}" if siblings > 1 else parent.one
            column, key = child.table.column(join.column), parent.table.column(join.key)
            link = Link(child, column, parent, key, " ".join(role.split()))
            child.parents.append(link)
            parent.children.append(link)
    return [entity for entity in entities.values() if entity.attributes]


def _entity(connection: Connection, schema: Schema, table: Table) -> Entity:
    columns = [column for column in table.columns if column.kind != "other" and column.distinct > 1]
    rows: list[Any] = []
    if columns:
        selected = ", ".join(f"cast({c.sql} as text)" if c.kind in ("date", "text") else c.sql for c in columns)
        numbered = f'select row_number() over () as "practicum row", * from {table.sql}'
        stride = math.ceil(table.rows / _SAMPLED_ROWS)
        rows = connection.execute(
            f'select {selected} from ({numbered}) where "practicum row" % {stride} = 0'
        ).fetchall()
    keys = schema.referenced_columns(table) | set(table.primary_key)
    keys |= {join.column for join in schema.joins if join.child == table.name}
    attributes = []
    for column, sample in zip(columns, zip(*rows, strict=True), strict=True):
        present = [value for value in sample if value is not None]
        values = [value for value in present if _writable(value)]
        if len(values) > len(present) / 2:
            attributes.append(_attribute(table, column, values, column.name in keys))
    return Entity(table, *_nouns(table.name), attributes)


def _attribute(table: Table, column: Column, values: list[Any], is_key: bool) -> Attribute:
    name = words(column.name)
    identifier = is_key or name[-1] in _IDENTIFIER_WORDS
    repeats = column.distinct <= 0.7 * (table.rows - column.missing)
    discrete = column.kind == "text" or (column.kind == "integer" and (identifier or column.distinct <= _MAX_GROUPS))
    names = column.kind == "text" or (column.kind == "integer" and identifier)
    return Attribute(
        column,
        " ".join(name),
        [float(value) for value in values] if column.kind == "real" else values,
        names_a_row=names and column.distinct >= 0.9 * table.rows,
        categorical=discrete and repeats,
        measure=column.kind in ("integer", "real") and not identifier and column.distinct > 2,
    )


def _writable(value: Any) -> bool:
    if isinstance(value, str):
        plain = value == value.strip() and value.isprintable() and not re.search(r'[\\"`<\ufffd]', value)
        return plain and 0 < len(value) <= _MAX_VALUE_CHARACTERS
    return math.isfinite(value)


def _nouns(table: str) -> tuple[str, str]:
    name = " ".join(words(table))
    if name.split()[-1] in _MASS_NOUNS:
        return f"{name} record", f"{name} records"
    if singular(name) != name:
        return singular(name), name
    if re.search(r"[^aeiou]y$", name):
        return name, name[:-1] + "ies"
    return name, name + ("es" if re.search(r"(s|x|ch|sh)$", name) else "s")
