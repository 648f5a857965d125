"""Copies a PostgreSQL database, or a sample with its joins intact, to Parquet files. It only ever reads."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import psycopg

from practicum import settings
from practicum.environments.sql.engines import connect_duckdb
from practicum.environments.sql.notes import Notes
from practicum.environments.sql.schema import Join, literal, quote
from practicum.environments.sql.sources import KEYS_FILE, Declared
from practicum.errors import PassingFault, PracticumError
from practicum.files import replacing
from practicum.hashing import digest

_COLUMNS = """
select n.nspname, c.relname, a.attname, format_type(a.atttypid, a.atttypmod)
from pg_class c join pg_namespace n on n.oid = c.relnamespace join pg_attribute a on a.attrelid = c.oid
where c.relkind in ('r', 'p') and not c.relispartition and a.attnum > 0 and not a.attisdropped
    and n.nspname !~ '^pg_|^information_schema$' and has_schema_privilege(n.oid, 'usage')
    and has_column_privilege(c.oid, a.attnum, 'select')
order by 1, 2, a.attnum"""
_KEYS = """
select k.contype, n.nspname, c.relname,
    array(select attname from pg_attribute where attrelid = c.oid and attnum = any(k.conkey) order by attnum),
    pn.nspname, p.relname, (select attname from pg_attribute where attrelid = p.oid and attnum = k.confkey[1])
from pg_constraint k join pg_class c on c.oid = k.conrelid join pg_namespace n on n.oid = c.relnamespace
    left join pg_class p on p.oid = k.confrelid left join pg_namespace pn on pn.oid = p.relnamespace
where k.contype in ('p', 'f') order by 2, 3, k.conname"""
_TYPES = {
    r"smallint|integer|bigint": "bigint",
    r"real|double precision|numeric(\(.*\))?": "double",
    r"boolean": "boolean",
    r"date": "date",
    r"timestamp(\(\d\))? without time zone": "timestamp",
    r"timestamp(\(\d\))? with time zone": "timestamptz",
}


@dataclass
class Remote:
    """A table on the server, without its excluded columns."""

    sql: str
    types: dict[str, str] = field(default_factory=dict)  # PostgreSQL's

    def local_type(self, column: str) -> str:
        return next((ours for theirs, ours in _TYPES.items() if re.fullmatch(theirs, self.types[column])), "text")

    def value(self, column: str) -> str:
        return quote(column) + "::text" * (self.local_type(column) == "text")


@contextmanager
def reading(url: str) -> Iterator[psycopg.Connection]:
    """One read-only transaction, which sees the data at a single moment. libpq finds the password itself."""
    try:
        connection = psycopg.connect(url, connect_timeout=10)
    except psycopg.Error as error:
        kind = PracticumError if re.search("password|does not exist|invalid", str(error)) else PassingFault
        raise kind(
            f"Cannot connect to {url}: {str(error).splitlines()[0]}\nCheck the server, and its password in PGPASSWORD."
        ) from None
    with connection:
        connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("set local time zone 'UTC'; set local datestyle = iso; set local client_encoding = utf8")
        yield connection


def remote_tables(connection: psycopg.Connection, notes: Notes) -> dict[str, Remote]:
    tables: dict[str, Remote] = {}
    for namespace, table, column, kind in connection.execute(_COLUMNS):
        name, sql = _name(namespace, table), f"{quote(namespace)}.{quote(table)}"
        if all([notes.keeps(name), notes.keeps(name, column)]):
            if (remote := tables.setdefault(name, Remote(sql))).sql != sql:
                raise PracticumError(
                    f"{remote.sql} and {sql} would both be the table {name}. Grant access to one only."
                )
            remote.types[column] = kind
    notes.check_exclusions()
    return tables


def recipe_of(source: settings.Postgres, notes: Notes) -> str:
    """Of all that decides which rows and columns are copied."""
    return digest(source.url, source.sample_rows, notes.exclude, notes.joins if source.sample_rows else [])


def snapshot_recipe(folder: Path) -> str:
    keys = folder / KEYS_FILE
    return Declared.model_validate_json(keys.read_bytes()).recipe if keys.exists() else ""


def download(source: settings.Postgres, notes: Notes, folder: Path) -> None:
    """The same rows give the same files, so an unchanged database reruns no stage."""
    if folder.exists() and any(folder.iterdir()) and not (folder / KEYS_FILE).exists():
        raise PracticumError(f"The snapshot of {source.url} would replace {folder}. Set data.path to a new folder.")
    with (
        reading(source.url) as server,
        replacing(folder) as draft,
        tempfile.TemporaryDirectory(dir=draft.parent) as work,
    ):
        declared = Declared(excluded=notes.exclude, recipe=recipe_of(source, notes))
        tables = remote_tables(server, notes)
        if not tables:
            raise PracticumError(f"{source.url} has no table that this user may read.")
        _find_keys(server, tables, declared)
        draft.mkdir()
        with connect_duckdb(Path(work, "rows.db")) as local:
            try:
                copier = _Copier(server, local, tables, Path(work, "rows.csv"))
                sampled = {name for name in tables if copier.start(name, source.sample_rows)}
                joins = [join for join in [*declared.joins, *_noted_joins(notes, tables)] if join.parent in sampled]
                while any([copier.add_parents(join) for join in joins]):  # noqa: C419 (every join takes its turn)
                    pass
            except (psycopg.Error, duckdb.Error) as error:
                raise PracticumError(f"Cannot copy from {source.url}: {str(error).splitlines()[0]}") from None
            for name in tables:
                if re.search(r"^[.~]|/", name):
                    raise PracticumError(f"The table {name} cannot be saved under its name. Exclude it in the notes.")
                file = draft / f"{name}.parquet"
                local.execute(f"copy (from {quote(name)} order by all) to {literal(file)}")
        (draft / KEYS_FILE).write_text(declared.model_dump_json(indent=1), encoding="utf-8")


class _Copier:
    def __init__(
        self, server: psycopg.Connection, local: duckdb.DuckDBPyConnection, tables: dict[str, Remote], file: Path
    ) -> None:
        self._server, self._local, self._tables, self._file = server, local, tables, file

    def start(self, name: str, most_rows: int | None) -> bool:
        """Returns whether it took only a sample. A row's content decides, so a sample stays put as the table grows."""
        remote, where = self._tables[name], "true"
        columns = ", ".join(f"{quote(column)} {remote.local_type(column)}" for column in remote.types)
        self._local.execute(f"create table {quote(name)} ({columns})")
        if (
            most_rows
            and (rows := self._server.execute(f"select count(*) from {remote.sql}").fetchall()[0][0]) > most_rows
        ):
            content = f"row({', '.join(map(quote, remote.types))})::text"
            where = f"(hashtext({content}) & 2147483647) < {2**31 * most_rows // rows}"
        self._copy(name, where)
        return where != "true"

    def add_parents(self, join: Join) -> int:
        """Fetches the rows that the copied ones refer to. Returns how many."""
        wanted = f"select {quote(join.column)}::text from {quote(join.child)} where {quote(join.column)} notnull"
        missing = self._local.execute(f"{wanted} except select {quote(join.key)}::text from {quote(join.parent)}")
        keys = ", ".join(psycopg.sql.quote(key, self._server) for (key,) in missing.fetchall())
        return self._copy(join.parent, f"{quote(join.key)} in ({keys})", join.key) if keys else 0

    def _copy(self, name: str, where: str, new_by: str = "") -> int:
        remote = self._tables[name]
        query = f"select {', '.join(map(remote.value, remote.types))} from {remote.sql} where {where}"
        order = f"copy ({query}) to stdout (format csv, header, force_quote *, null 'NULL')"
        with self._file.open("wb") as file, self._server.cursor().copy(order) as rows:
            file.writelines(rows)
        columns = ", ".join(f"{literal(column)}: '{remote.local_type(column)}'" for column in remote.types)
        reader = (
            f"read_csv({literal(self._file)}, columns = {{{columns}}}, auto_detect = false, header = true, "
            "quote = '\"', escape = '\"', nullstr = 'NULL', allow_quoted_nulls = false, new_line = '\\n', "
            "max_line_size = 16000000)"
        )
        new = f"where {quote(new_by)} not in (select {quote(new_by)} from {quote(name)} where {quote(new_by)} notnull)"
        return int(
            self._local.execute(f"insert into {quote(name)} from {reader} {new * bool(new_by)}").fetchall()[0][0]
        )


def _name(namespace: str, table: str) -> str:
    return table if namespace == "public" else f"{namespace}_{table}"


def _find_keys(server: psycopg.Connection, tables: dict[str, Remote], declared: Declared) -> None:
    for kind, namespace, table, columns, parent_namespace, parent, key in server.execute(_KEYS):
        if (name := _name(namespace, table)) not in tables or not set(columns) <= tables[name].types.keys():
            continue
        if kind == "p":
            declared.primary_keys[name] = tuple(columns)
        elif len(columns) == 1 and key in tables.get(parent := _name(parent_namespace, parent), Remote("")).types:
            declared.joins.append(Join(child=name, column=columns[0], parent=parent, key=key))


def _noted_joins(notes: Notes, tables: dict[str, Remote]) -> list[Join]:
    return [notes.join(text, {name: list(remote.types) for name, remote in tables.items()}) for text in notes.joins]
