"""Copies the user's data into databases of our own, which are all that later stages open."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from practicum.environments.sql.engines import Connection, EngineError, connect
from practicum.environments.sql.joins import find_joins
from practicum.environments.sql.notes import Notes
from practicum.environments.sql.perturb import write_perturbed
from practicum.environments.sql.schema import Column, Database, Dialect, Kind, Schema, Table, quote
from practicum.environments.sql.sources import copy_source, source_kind, sources_in
from practicum.environments.sql.values import write_values
from practicum.errors import PracticumError
from practicum.files import remove, replacing
from practicum.progress import say


class _NoRows(PracticumError):
    pass


def take_snapshots(source: Path, folder: Path, notes: Notes, perturbed: bool = True) -> None:
    """Of one database, or of each in a folder of them."""
    sources = sources_in(source)
    if unknown := sorted(notes.databases.keys() - sources.keys()):
        raise PracticumError(f"The notes have a section for the database {unknown[0]}, which {source} lacks.")
    if "" not in sources and notes.model_dump(exclude={"databases"}, exclude_defaults=True):
        raise PracticumError(f"{source} holds several databases. Put each one's notes under `databases:` and its name.")
    with replacing(folder) as draft:
        for name, path in sources.items():
            try:
                take_snapshot(path, draft / name, notes.databases.get(name, Notes()) if name else notes, perturbed)
            except _NoRows:
                remove(draft / name)
                if not name or (name == [*sources][-1] and not any(draft.iterdir())):
                    raise
                say(f"The database {name} has no rows, so it is left out.")


def take_snapshot(source: Path, folder: Path, notes: Notes | None = None, perturbed: bool = True) -> Database:
    dialect: Dialect = "sqlite" if source_kind(source) == "sqlite" else "duckdb"
    database, notes = Database(folder), notes or Notes()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        declared = copy_source(source, database.original, notes)
        notes.check_exclusions()
        with closing(connect(dialect, database.original, read_only=True)) as connection:
            tables = tuple(_describe(connection, dialect, *entry) for entry in sorted(declared.primary_keys.items()))
            if not any(table.rows for table in tables):
                raise _NoRows(f"{source} has no table with any rows. Set data.path to data that has some.")
            schema = Schema(dialect=dialect, tables=tables, joins=find_joins(connection, tables, declared.joins))
            schema = notes.applied(schema, connection)
            write_values(connection, database, schema)
        if perturbed:
            write_perturbed(database, schema)
    except EngineError as error:
        raise PracticumError(
            f"Cannot use {source}: {error}\nClose programs that write to it, and check that it opens in {dialect}."
        ) from None
    database.schema_file.write_text(schema.model_dump_json(indent=1), encoding="utf-8")
    return database


def _describe(connection: Connection, dialect: Dialect, table: str, primary_key: tuple[str, ...]) -> Table:
    ((rows,),) = connection.execute(f"select count(*) from {quote(table)}").fetchall()
    columns = []
    for name, kind in list((_sqlite_kinds if dialect == "sqlite" else _duckdb_kinds)(connection, table)):
        counts = f"select count(distinct {quote(name)}), count({quote(name)}) from {quote(table)}"
        ((distinct, present),) = connection.execute(counts).fetchall()
        spelt = _spell(connection, name)
        unique = distinct == rows > 0
        columns.append(
            Column(name=name, sql=spelt, kind=kind, distinct=distinct, missing=rows - present, unique=unique)
        )
    primary_key = primary_key if set(primary_key) <= {column.name for column in columns} else ()
    return Table(name=table, sql=_spell(connection, table), rows=rows, columns=tuple(columns), primary_key=primary_key)


def _duckdb_kinds(connection: Connection, table: str) -> Iterator[tuple[str, Kind]]:
    patterns: dict[Kind, str] = {
        "integer": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|BOOLEAN",
        "real": r"FLOAT|DOUBLE|DECIMAL\(.*\)",
        "text": r"VARCHAR|UUID|ENUM\(.*\)",
        "date": r"DATE|TIMESTAMP[A-Z_ ]*",
    }
    for name, declared, *_ in connection.execute(f"describe {quote(table)}").fetchall():
        yield name, next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, declared)), "other")


def _sqlite_kinds(connection: Connection, table: str) -> Iterator[tuple[str, Kind]]:
    """SQLite's declared types bind nothing, so the stored values decide."""
    kinds: dict[tuple[str, ...], Kind] = {
        ("integer",): "integer",
        ("real",): "real",
        ("integer", "real"): "real",
        ("text",): "text",
        ("date",): "date",
    }
    for (name,) in connection.execute("select name from pragma_table_xinfo(?)", [table]).fetchall():
        column = quote(name)
        is_date = f"{column} glob '[12][0-9][0-9][0-9]-[01][0-9]-*' and date({column}) is not null"
        stored = f"select distinct iif({is_date}, 'date', typeof({column})) from {quote(table)} where {column} notnull"
        yield name, kinds.get(tuple(sorted(kind for (kind,) in connection.execute(stored).fetchall())), "other")


def _spell(connection: Connection, name: str) -> str:
    """Leaves a name bare if the engine itself reads it back as that name."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        probe = f"with {quote(name)} as (select 7 as {quote(name)}) select {name}, {name}.{name} from {name}"
        try:
            if connection.execute(probe).fetchall() == [(7, 7)]:
                return name.lower()  # nearer to how questions spell it
        except EngineError:
            pass
    return quote(name)
