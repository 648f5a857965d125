"""Respells a person's query as the synthesised ones are spelt, so that the agent learns a single style."""

from collections.abc import Iterator

from sqlglot import exp

from practicum.environments.sql.answers import same_answer
from practicum.environments.sql.completion import own_columns, parse, written_tables
from practicum.environments.sql.desk import Desk
from practicum.environments.sql.schema import Schema, lower_code

_MAX_TABLES = 5


def shortened(query: str, ordered: bool, desk: Desk) -> str:
    """The first respelling that gives the same results on the data and its copy; else the query itself."""
    for candidate in dict.fromkeys(_respellings(query, desk.schema)):
        results = [(desk.sandbox.run(query, on), desk.run(candidate, on)) for on in (False, True)]
        if all(not ours.error and same_answer(theirs.rows, ours.rows, ordered) for theirs, ours in results):
            return candidate
    return query


def _respellings(query: str, schema: Schema) -> Iterator[str]:
    """With its joins implied, from each of its tables in turn. Then with them written."""
    for base in [*range(_MAX_TABLES), None]:
        if not (tree := parse(query, schema.dialect)):
            return
        for select in list(tree.find_all(exp.Select)):
            tables = written_tables(select, schema)
            if not tables or len({table.name for table in tables.values()}) < len(tables):
                continue
            for column in own_columns(select):
                owners = [tables[column.table.lower()]] if column.table.lower() in tables else tables.values()
                found = next(((table, own) for table in owners if (own := table.find(column.name))), None)
                if found and (not column.table or column.table.lower() in tables):
                    column.replace(exp.to_column(schema.spell(*found), dialect=schema.dialect))
                elif not column.table and column.this.args.get("quoted"):  # SQLite reads it as text
                    column.replace(exp.Literal.string(column.name))
            for source in (source for source in select.find_all(exp.Table) if source.parent_select is select):
                source.set("alias", None)
            if base is not None:
                select.set("joins", None)
                select.from_(list(tables.values())[base % len(tables)].sql, dialect=schema.dialect, copy=False)
        yield lower_code(tree.sql(schema.dialect)).replace(" <> ", " != ")
