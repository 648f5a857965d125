"""Copies the user's data into a database of our own, which is all that later stages open."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from practicum.environments.sql.engines import Connection, EngineError, connect, connect_duckdb, connect_sqlite
from practicum.environments.sql.files import SUFFIXES, data_files, load_file
from practicum.environments.sql.joins import find_joins
from practicum.environments.sql.perturb import write_perturbed
from practicum.environments.sql.schema import Column, Database, Dialect, Join, Kind, Schema, Table, literal, quote
from practicum.errors import PracticumError


@dataclass
class _Declared:
    """The tables of a source and the keys that it declares."""

    primary_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    joins: list[Join] = field(default_factory=list)


def source_kind(source: Path) -> str:
    """`files`, `sqlite` or `duckdb`. Quick, so that a wrong path is refused before any stage runs."""
    if not source.exists():
        raise PracticumError(f"data.path is {source}, which does not exist. Correct it in params.yaml.")
    if source.is_dir() or source.suffix.lower() in SUFFIXES:
        data_files(source)
        return "files"
    with source.open("rb") as file:
        header = file.read(16)
    if header == b"SQLite format 3\0":
        return "sqlite"
    if header[8:12] == b"DUCK":
        return "duckdb"
    raise PracticumError(f"{source} is not a SQLite, DuckDB, CSV or Parquet file. Set data.path to one, or a folder.")


def take_snapshot(source: Path, folder: Path) -> Database:
    kind = source_kind(source)
    dialect: Dialect = "sqlite" if kind == "sqlite" else "duckdb"
    database = Database(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for file in (database.original, database.perturbed):
        file.unlink(missing_ok=True)
    try:
        copy = {"files": _copy_files, "sqlite": _copy_sqlite, "duckdb": _copy_duckdb}[kind]
        declared = copy(source, database.original)
        with closing(connect(dialect, database.original, read_only=True)) as connection:
            tables = tuple(_describe(connection, dialect, *entry) for entry in sorted(declared.primary_keys.items()))
            if not any(table.rows for table in tables):
                raise PracticumError(f"{source} has no table with any rows. Set data.path to data that has some.")
            schema = Schema(dialect=dialect, tables=tables, joins=find_joins(connection, tables, declared.joins))
        write_perturbed(database, schema)
    except EngineError as error:
        raise PracticumError(
            f"Cannot use {source}: {error}\nClose programs that write to it, and check that it opens in {dialect}."
        ) from None
    database.schema_file.write_text(schema.model_dump_json(indent=1), encoding="utf-8")
    return database


def _copy_files(source: Path, target: Path) -> _Declared:
    files = data_files(source)
    with connect_duckdb(target) as connection:
        for table, file in files.items():
            load_file(connection, table, file)
    return _Declared(dict.fromkeys(files, ()))


def _copy_sqlite(source: Path, target: Path) -> _Declared:
    declared = _Declared()
    with closing(connect_sqlite(source, read_only=True)) as original, closing(connect_sqlite(target)) as copy:
        original.backup(copy)
        copy.execute("pragma journal_mode = delete")  # a WAL database grows side files even when only read
        listed = (
            "select name from pragma_table_list where schema = 'main' and type = 'table' and name not glob 'sqlite_*'"
        )
        for (table,) in copy.execute(listed).fetchall():
            key = copy.execute("select name from pragma_table_info(?) where pk order by pk", [table])
            declared.primary_keys[table] = tuple(name for (name,) in key)
            links = 'select "from", "table", "to" from pragma_foreign_key_list(?) group by id having count(*) = 1'
            for column, parent, to in copy.execute(links, [table]):
                declared.joins.append(Join(child=table, column=column, parent=parent, key=to or ""))
    return declared


def _copy_duckdb(source: Path, target: Path) -> _Declared:
    declared = _Declared()
    with connect_duckdb(target) as copy:
        copy.execute(f"attach {literal(source)} as source (read_only)")
        listed = "select schema_name, table_name from duckdb_tables() where database_name = 'source' order by all"
        for namespace, table in copy.execute(listed).fetchall():
            name = table if namespace == "main" else f"{namespace}_{table}"
            copy.execute(f"create table {quote(name)} as from source.{quote(namespace)}.{quote(table)}")
            declared.primary_keys[name] = ()
            constraints = copy.execute(
                "select constraint_type, constraint_column_names, referenced_table, referenced_column_names "
                "from duckdb_constraints() where database_name = 'source' and schema_name = ? and table_name = ?",
                [namespace, table],
            )
            for kind, columns, parent, keys in constraints.fetchall():
                if kind == "PRIMARY KEY":
                    declared.primary_keys[name] = tuple(columns)
                elif kind == "FOREIGN KEY" and len(columns) == 1:
                    parent = name.removesuffix(table) + parent
                    declared.joins.append(Join(child=name, column=columns[0], parent=parent, key=keys[0]))
    return declared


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
    return Table(name=table, sql=_spell(connection, table), rows=rows, columns=tuple(columns), primary_key=primary_key)


def _duckdb_kinds(connection: Connection, table: str) -> Iterator[tuple[str, Kind]]:
    patterns: dict[Kind, str] = {
        "integer": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?",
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
                return name
        except EngineError:
            pass
    return quote(name)
