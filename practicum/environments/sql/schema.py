"""Tables, columns and joins, and how they are spelt in SQL."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

Dialect = Literal["duckdb", "sqlite"]
Kind = Literal["integer", "real", "text", "date", "other"]
QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""


class Column(BaseModel, frozen=True):
    name: str
    sql: str  # in lower case, or quoted where the engine needs it
    kind: Kind
    distinct: int
    missing: int
    unique: bool
    description: str = ""


class Table(BaseModel, frozen=True):
    name: str
    sql: str
    rows: int
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def find(self, name: str) -> Column | None:
        """In any letter case."""
        return next((column for column in self.columns if column.name.lower() == name.lower()), None)


class Join(BaseModel, frozen=True):
    """Many `child` rows to one `parent` row."""

    child: str
    column: str
    parent: str
    key: str

    def __str__(self) -> str:
        return f"{self.child}.{self.column} -> {self.parent}.{self.key}"


class Term(BaseModel, frozen=True):
    """A business term: a condition on a table's rows, or a number computed from each."""

    name: str
    table: str
    sql: str
    condition: bool


class Schema(BaseModel, frozen=True):
    dialect: Dialect
    tables: tuple[Table, ...]
    joins: tuple[Join, ...] = ()
    terms: tuple[Term, ...] = ()

    def table(self, name: str) -> Table:
        return next(table for table in self.tables if table.name == name)

    def find(self, name: str) -> Table | None:
        """In any letter case."""
        return next((table for table in self.tables if table.name.lower() == name.lower()), None)

    def referenced_columns(self, table: Table) -> set[str]:
        return {join.key for join in self.joins if join.parent == table.name}

    @cached_property
    def owners(self) -> dict[str, list[Table]]:
        """The tables that have each column name, in lower case."""
        owners = defaultdict(list)
        for table in self.tables:
            for column in table.columns:
                owners[column.name.lower()].append(table)
        return dict(owners)

    @property
    def names(self) -> list[str]:
        """Of its tables and columns."""
        return [name for table in self.tables for name in (table.name, *(column.name for column in table.columns))]

    def spell(self, table: Table, column: Column) -> str:
        """One spelling for every query: with its table only if another table has such a column."""
        return column.sql if len(self.owners[column.name.lower()]) == 1 else f"{table.sql}.{column.sql}"

    def equation(self, join: Join) -> str:
        child, parent = self.table(join.child), self.table(join.parent)
        return f"{self.spell(child, child.column(join.column))} = {self.spell(parent, parent.column(join.key))}"


class Database:
    """A folder that holds a snapshot of the user's data, a perturbed copy of it, its schema and its text values."""

    def __init__(self, folder: Path) -> None:
        self.original = folder / "original.db"
        self.perturbed = folder / "perturbed.db"
        self.schema_file = folder / "schema.json"
        self.values_file = folder / "values.json"

    def schema(self) -> Schema:
        return Schema.model_validate_json(self.schema_file.read_bytes())


def databases_in(folder: Path) -> dict[str, Database]:
    """By name. A project's only database has the empty name, and lies in the folder itself."""
    if Database(folder).schema_file.exists():
        return {"": Database(folder)}
    return {file.parent.name: Database(file.parent) for file in sorted(folder.glob("*/schema.json"))}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    return str(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"


def lower_code(sql: str) -> str:
    """Leaves what is quoted as it is."""
    return re.sub(rf"({QUOTED})|[A-Z]+", lambda found: found[1] or found[0].lower(), sql)
