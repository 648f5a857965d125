"""Tables, columns and joins, and how they are spelt in SQL and shown to the agent."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

Dialect = Literal["duckdb", "sqlite"]
Kind = Literal["integer", "real", "text", "date", "other"]


class Column(BaseModel, frozen=True):
    name: str
    sql: str  # quoted only where the engine needs it
    kind: Kind
    distinct: int
    missing: int
    unique: bool


class Table(BaseModel, frozen=True):
    name: str
    sql: str
    rows: int
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


class Join(BaseModel, frozen=True):
    """Many `child` rows to one `parent` row."""

    child: str
    column: str
    parent: str
    key: str


class Schema(BaseModel, frozen=True):
    dialect: Dialect
    tables: tuple[Table, ...]
    joins: tuple[Join, ...] = ()

    def table(self, name: str) -> Table:
        return next(table for table in self.tables if table.name == name)

    def referenced_columns(self, table: Table) -> set[str]:
        return {join.key for join in self.joins if join.parent == table.name}

    def describe(self) -> str:
        """One line a table. Every episode pays for these tokens, so only dates and joins are marked."""
        targets = {}
        for join in self.joins:
            parent = self.table(join.parent)
            targets[join.child, join.column] = f" -> {parent.sql}.{parent.column(join.key).sql}"
        lines = []
        for table in self.tables:
            columns = (
                column.sql + targets.get((table.name, column.name), " date" if column.kind == "date" else "")
                for column in table.columns
            )
            lines.append(f"{table.sql}({', '.join(columns)})")
        return "\n".join(lines)


class Database:
    """A folder that holds a snapshot of the user's data, a perturbed copy of it, and their schema."""

    def __init__(self, folder: Path) -> None:
        self.original = folder / "original.db"
        self.perturbed = folder / "perturbed.db"
        self.schema_file = folder / "schema.json"

    def schema(self) -> Schema:
        return Schema.model_validate_json(self.schema_file.read_bytes())


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    return str(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"


def words(name: str) -> list[str]:
    """`dep_delay`, `DepDelay` and `Dep Delay` all give ["dep", "delay"]."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower()) or [name]


def singular(word: str) -> str:
    for ending, replacement in ((r"ies$", "y"), (r"(?<=ss|sh|ch)es$|(?<=x)es$", ""), (r"(?<![sui])s$", "")):
        if re.search(ending, word):
            return re.sub(ending, replacement, word)
    return word
