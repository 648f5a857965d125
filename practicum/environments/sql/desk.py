"""One database, as the agent works at it: its prompt, its queries with their joins completed, and its values."""

import json
import re
from functools import cached_property, lru_cache
from typing import Protocol

from practicum.environments.sql.completion import Ambiguous, complete
from practicum.environments.sql.names import Names
from practicum.environments.sql.options import SqlOptions
from practicum.environments.sql.prompt import Prompter
from practicum.environments.sql.sandbox import QueryProcess, Result, Sandbox
from practicum.environments.sql.schema import Database, literal
from practicum.environments.sql.values import Value, ValueIndex

_COMPARED = re.compile(r"""(?:(\w+|"[^"]+")\.)?(\w+|"[^"]+")\s*=\s*'((?:[^']|'')+)'""")
_UNBOUND = re.compile(
    r"no such column|ambiguous|not found|does not have a column|extract field|GROUP BY clause", re.IGNORECASE
)
# SQLite reads a quoted name that it cannot find as text, and lets a column stand ungrouped beside a total.
_QUIETLY_WRONG = re.compile(r'"|^(?!.*\bgroup by\b)(?=.*,).*\b(?:count|sum|avg)\(', re.IGNORECASE | re.DOTALL)


class Source(Protocol):
    def run(self, query: str, perturbed: bool = False) -> Result: ...


class Desk:
    def __init__(self, database: Database, limits: SqlOptions, process: QueryProcess | None = None) -> None:
        self.database, self.schema, self._limits = database, database.schema(), limits
        self.sandbox = Sandbox(database, limits, process)
        self.source: Source = self.sandbox  # what answers the agent
        self.full_query = lru_cache(maxsize=4096)(self._full_query)

    @cached_property
    def values(self) -> ValueIndex:
        return ValueIndex(self.schema, json.loads(self.database.values_file.read_bytes()))

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.schema, self.values, self._limits.schema_characters)

    @cached_property
    def names(self) -> Names:
        return Names(self.schema)

    def run(self, query: str, perturbed: bool = False) -> Result:
        try:
            return self.source.run(self.full_query(query), perturbed)
        except Ambiguous as advice:
            return Result(error=str(advice))

    def _full_query(self, query: str) -> str:
        """A query that is complete is not changed."""
        error = self.sandbox.run(query).error or ""
        unsure = self.schema.dialect == "sqlite" and not error and _QUIETLY_WRONG.search(query)
        return complete(query, self.schema) if unsure or _UNBOUND.search(error) else query

    def correction(self, query: str) -> str | None:
        """For a query that found nothing: a value in it that its column lacks, and the stored ones like it."""
        for owner, name, quoted in _COMPARED.findall(query):
            text, owners = quoted.replace("''", "'"), self.schema.owners.get(name.strip('"').lower(), [])
            tables = [table for table in owners if table.name.lower() == owner.strip('"').lower()] or owners
            for table in tables if len(tables) == 1 else []:
                column = table.find(name.strip('"'))
                if not column or column.kind != "text":
                    continue
                rows = f"select distinct {column.sql} from {table.sql} where"
                if self.run(f"{rows} {column.sql} = {literal(text)} limit 1").rows:
                    continue
                alike = self.values.like(text)
                found = [value for value in alike if (value.table, value.column) == (table.name, column.name)] or alike
                if not found and len(text) > 2:
                    inside = f"instr(' ' || lower({column.sql}) || ' ', lower({literal(f' {text} ')})) > 0"
                    stored = self.run(f"{rows} {inside} order by 1 limit 3").rows
                    found = [Value(table.name, column.name, row[0]) for row in stored]
                if found:
                    return f"no {column.sql} is '{quoted}'. Values: {', '.join(map(self.values.condition, found[:3]))}"
        return None
