"""Runs the agent's queries on the PostgreSQL server itself."""

import json

import psycopg
from sqlglot import exp

from practicum.environments.sql.completion import parse
from practicum.environments.sql.notes import Notes
from practicum.environments.sql.options import SqlOptions
from practicum.environments.sql.postgres import reading, remote_tables
from practicum.environments.sql.sandbox import Result, Sandbox
from practicum.environments.sql.schema import quote
from practicum.environments.sql.worker import plain

_REFUSAL = Result(error="only these tables and standard functions can be used on the live data", forbidden=True)


class LiveData:
    def __init__(self, url: str, notes: Notes, snapshot: Sandbox, limits: SqlOptions) -> None:
        self._url, self._snapshot, self._limits = url, snapshot, limits
        with reading(url) as server:
            self.tables = remote_tables(server, notes)

    def run(self, query: str, perturbed: bool = False) -> Result:
        """A query must first pass on the snapshot, whose errors are the ones that the agent has learned to repair."""
        if (checked := self._snapshot.run(query)).error:
            return checked
        if not (translated := self._translated(query)):
            return _REFUSAL
        most = self._limits.max_rows
        try:
            with reading(self._url) as server, server.cursor("answer") as cursor:
                server.execute(f"set local statement_timeout = {max(1, round(self._limits.query_seconds * 1000))}")
                rows = cursor.execute(translated).fetchmany(most + 1)
        except psycopg.Error as error:
            return Result(error=str(error).splitlines()[0][:160])
        return Result(json.loads(json.dumps(rows[:most], default=plain)), checked.columns, len(rows) > most)

    def _translated(self, query: str) -> str | None:
        """Each table becomes a subquery of the columns that the agent may see."""
        if not (tree := parse(query, "duckdb")) or tree.find(exp.Anonymous):
            return None
        for word in tree.find_all(exp.Identifier):  # DuckDB ignores case even in quotes
            word.set("this", word.name.lower())
            word.set("quoted", True)
        remotes = {name.lower(): remote for name, remote in self.tables.items()}
        own = {part.alias for part in tree.find_all(exp.CTE)}
        for table in list(tree.find_all(exp.Table)):
            if table.db or (table.name in own) == (table.name in remotes):
                return None
            if remote := remotes.get(table.name):
                columns = ", ".join(f"{remote.value(name)} as {quote(name.lower())}" for name in remote.types)
                visible = exp.maybe_parse(f"select {columns} from {remote.sql}", into=exp.Select, dialect="postgres")
                table.replace(visible.subquery(exp.to_identifier(table.alias_or_name, quoted=True)))
        # A shadowed name would reach the server's own table, with its excluded columns.
        for part in tree.find_all(exp.CTE, exp.Table):
            if (name := part.alias if isinstance(part, exp.CTE) else part.name) in own and not part.args.get("db"):
                inside = exp.to_identifier(f"with {name}", quoted=True)
                if isinstance(part, exp.Table):
                    part.set("alias", part.args.get("alias") or exp.TableAlias(this=part.this))
                (part.args["alias"] if isinstance(part, exp.CTE) else part).set("this", inside)
        return tree.sql("postgres")
