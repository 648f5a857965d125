"""Tells what kind of data a path holds, and copies its tables without what the notes exclude."""

from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from practicum.environments.sql.engines import connect_duckdb, connect_sqlite
from practicum.environments.sql.files import SUFFIXES, data_files, load_files
from practicum.environments.sql.notes import Notes
from practicum.environments.sql.schema import Join, literal, quote
from practicum.errors import PracticumError

KEYS_FILE = "declared.keys"  # beside the files of a PostgreSQL snapshot
_DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".duckdb")
_SQLITE_TABLES = (
    "select name from pragma_table_list where schema = 'main' and type = 'table' and name not glob 'sqlite_*'"
)


class Declared(BaseModel):
    """The tables of a source and the keys that it declares."""

    primary_keys: dict[str, tuple[str, ...]] = {}
    joins: list[Join] = []
    excluded: list[str] = []  # on the server, so not among the files
    recipe: str = ""


def sources_in(path: Path) -> dict[str, Path]:
    """By name. A lone database has the empty name; a folder of several holds NAME.sqlite or NAME/NAME.sqlite."""
    if not path.exists():
        raise PracticumError(f"data.path is {path}, which does not exist. Correct it in params.yaml.")
    if not path.is_dir() or data_files(path):
        if others := [file.name for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in _DATABASE_SUFFIXES]:
            raise PracticumError(f"{path} holds data files and also {others[0]}. Name that file, or move it away.")
        return {"": path}
    found: dict[str, Path] = {}
    for file in sorted([*path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]):
        if file.suffix.lower() in _DATABASE_SUFFIXES:
            name = file.stem if file.parent == path else file.parent.name
            if found.setdefault(name, file) != file:
                raise PracticumError(f"{found[name]} and {file} would both be the database {name}. Move one away.")
    return found if len(found) > 1 else {"": next(iter(found.values()), path)}


def source_kind(source: Path) -> str:
    """`files`, `sqlite` or `duckdb`. Quick, so that a wrong path is refused before any stage runs."""
    if source.is_dir() and not data_files(source):
        raise PracticumError(f"{source} holds no CSV, TSV, Excel, Parquet or JSON Lines file, and no database.")
    if source.is_dir() or source.suffix.lower() in SUFFIXES:
        return "files"
    with source.open("rb") as file:
        header = file.read(16)
    if header == b"SQLite format 3\0":
        return "sqlite"
    if header[8:12] == b"DUCK":
        return "duckdb"
    raise PracticumError(
        f"{source} is not a SQLite, DuckDB, CSV, Excel, Parquet or JSON Lines file. Set data.path to one, or a folder."
    )


def copy_source(source: Path, target: Path, notes: Notes) -> Declared:
    target.unlink(missing_ok=True)
    declared = {"files": _copy_files, "sqlite": _copy_sqlite, "duckdb": _copy_duckdb}[source_kind(source)](
        source, target, notes
    )
    declared.joins = [join for join in declared.joins if join.child in declared.primary_keys]
    return declared


def _copy_files(source: Path, target: Path, notes: Notes) -> Declared:
    with connect_duckdb(target) as connection:
        tables = load_files(connection, source, notes.keeps)
    keys = source / KEYS_FILE
    declared = Declared.model_validate_json(keys.read_bytes()) if keys.is_file() else Declared()
    notes.count_as_found(declared.excluded)
    return Declared(primary_keys={name: declared.primary_keys.get(name, ()) for name in tables}, joins=declared.joins)


def _copy_sqlite(source: Path, target: Path, notes: Notes) -> Declared:
    declared = Declared()
    with closing(connect_sqlite(source, read_only=True)) as original, closing(connect_sqlite(target)) as copy:
        if notes.exclude:  # a whole copy would keep what is excluded, in its indexes, views and free pages
            copy.execute("attach ? as source", [f"{source.resolve().as_uri()}?mode=ro"])
        else:
            original.backup(copy)
            copy.execute("pragma journal_mode = delete")  # a WAL database grows side files even when only read
        for (table,) in original.execute(_SQLITE_TABLES).fetchall():
            columns = [name for (name,) in original.execute("select name from pragma_table_xinfo(?)", [table])]
            if not (kept := _kept(notes, table, columns)):
                continue
            if notes.exclude:
                copy.execute(f"create table main.{quote(table)} as select {kept} from source.{quote(table)}")
            key = original.execute("select name from pragma_table_info(?) where pk order by pk", [table])
            declared.primary_keys[table] = tuple(name for (name,) in key)
            links = 'select "from", "table", "to" from pragma_foreign_key_list(?) group by id having count(*) = 1'
            for column, parent, to in original.execute(links, [table]):
                declared.joins.append(Join(child=table, column=column, parent=parent, key=to or ""))
    return declared


def _copy_duckdb(source: Path, target: Path, notes: Notes) -> Declared:
    declared = Declared()
    with connect_duckdb(target) as copy:
        copy.execute(f"attach {literal(source)} as source (read_only)")
        listed = "select schema_name, table_name from duckdb_tables() where database_name = 'source' order by all"
        for namespace, table in copy.execute(listed).fetchall():
            name = table if namespace == "main" else f"{namespace}_{table}"
            origin = f"source.{quote(namespace)}.{quote(table)}"
            if not (kept := _kept(notes, name, copy.sql(f"from {origin}").columns)):
                continue
            copy.execute(f"create table {quote(name)} as select {kept} from {origin}")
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


def _kept(notes: Notes, table: str, columns: list[str]) -> str:
    return ", ".join(quote(name) for name in columns if notes.keeps(table, name)) * notes.keeps(table)
