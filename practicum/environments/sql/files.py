"""Loads data files into DuckDB tables, and says what it made of anything unusual."""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb

from practicum.environments.sql.grids import EXCEL_SUFFIXES, TEXT_SUFFIXES, naming_file, read_grids
from practicum.environments.sql.retype import Retyping
from practicum.environments.sql.schema import literal, quote
from practicum.errors import PracticumError
from practicum.progress import say

SUFFIXES = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES, ".parquet", ".jsonl", ".ndjson")
Keeps = Callable[..., bool]  # of a table, or of a table and its column
_TEXT = "scratch.text"


def data_files(source: Path) -> list[Path]:
    """Excel's lock files begin with a tilde."""
    files = sorted(source.glob("[!.~]*")) if source.is_dir() else [source]
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def load_files(connection: duckdb.DuckDBPyConnection, source: Path, keeps: Keeps) -> list[str]:
    """Returns the tables' names."""
    origins: dict[str, tuple[str, Path]] = {}
    ((target,),) = connection.execute("select path from duckdb_databases() where not internal").fetchall()
    with tempfile.TemporaryDirectory(dir=Path(target).parent) as scratch:
        connection.execute(f"attach {literal(Path(scratch, 'text.db'))} as scratch")
        for file in data_files(source):
            try:
                with naming_file(file):
                    for table, query in _tables(connection, file, keeps):
                        if (twin := origins.setdefault(table.lower(), (table, file))[1]) != file:
                            raise PracticumError(f"{twin} and {file} would both be the table {table}. Rename one.")
                        connection.execute(f"create table {quote(table)} as {query}")
            except duckdb.Error as error:
                raise PracticumError(f"Cannot read {file}: {' '.join(str(error).splitlines()[:1])[:300]}") from None
        connection.execute("detach scratch")
    return [table for table, _ in origins.values()]


def _tables(connection: duckdb.DuckDBPyConnection, file: Path, keeps: Keeps) -> Iterator[tuple[str, str]]:
    """Each table's name, and the query that gives its rows."""
    if not file.stat().st_size:
        raise PracticumError(f"Cannot read {file}: it is empty.")
    if file.suffix.lower() not in TEXT_SUFFIXES + EXCEL_SUFFIXES:
        yield from _typed_table(connection, file, keeps)
        return
    for grid in read_grids(file):
        names = [name for name in grid.rows.schema.names if keeps(grid.name, name)]
        if keeps(grid.name) and names:
            place = str(file) if grid.name == file.stem else f"{file}, sheet {grid.name}"
            # Spreadsheets save empty rows as bare separators.
            filled = " or ".join(f"trim({quote(name)}) != ''" for name in grid.rows.schema.names)
            connection.register("grid", grid.rows)
            connection.execute(f"create or replace table {_TEXT} as select {_listed(names)} from grid where {filled}")
            connection.unregister("grid")
            names = [name for name in names if not _is_padding(connection, name)]
            _refuse_other_rows(connection, names, place)
            yield grid.name, _retyped(connection, names, names, place, grid.delimiter)


def _typed_table(connection: duckdb.DuckDBPyConnection, file: Path, keeps: Keeps) -> Iterator[tuple[str, str]]:
    path = literal(re.sub(r"[*?\[]", r"[\g<0>]", str(file)))  # DuckDB reads a path as a glob
    reader = f"read_parquet({path}, hive_partitioning = false)"
    if lines := file.suffix.lower() != ".parquet":
        # Only ISO dates are taken as such: DuckDB would guess at the order of day and month.
        options = "sample_size = -1, dateformat = '%Y-%m-%d', timestampformat = 'iso', field_appearance_threshold = 0"
        reader = (
            f"read_json({path}, format = 'newline_delimited', records = true, {options}, hive_partitioning = false)"
        )
    types = {name: kind for name, kind, *_ in connection.execute(f"describe from {reader}").fetchall()}
    if not keeps(file.stem) or not (names := [name for name in types if keeps(file.stem, name)]):
        return
    if lines and (texts := [name for name in names if types[name] in ("VARCHAR", "JSON")]):
        # A column that mixes numbers and "NA" has the type JSON.
        values = (f"{quote(name)} ->> '$' as " * (types[name] == "JSON") + quote(name) for name in names)
        connection.execute(f"create or replace table {_TEXT} as select {', '.join(values)} from {reader}")
        query = _retyped(connection, names, texts, str(file), ",")
        now = {name: kind for name, kind, *_ in connection.execute(f"describe {query}").fetchall()}
        if changed := [f"{name} as {now[name].lower()}" for name in texts if now[name] != "VARCHAR"]:
            say(f"{file}: read the text in {', '.join(changed)}.")
        yield file.stem, query
    else:
        yield file.stem, f"select {_listed(names)} from {reader}"


def _retyped(connection: duckdb.DuckDBPyConnection, names: list[str], texts: list[str], place: str, mark: str) -> str:
    retyping = Retyping(connection, _TEXT, place, mark)
    values = retyping.expressions(texts)
    if retyping.remarks:
        say(f"{place}: {'; '.join(retyping.remarks)}.")
    return f"select {', '.join(f'{values.get(name, quote(name))} as {quote(name)}' for name in names)} from {_TEXT}"


def _is_padding(connection: duckdb.DuckDBPyConnection, name: str) -> bool:
    """An empty column without a name."""
    used = f"select 1 from {_TEXT} where trim({quote(name)}) != '' limit 1"
    return bool(re.fullmatch(r"column\d+", name)) and not connection.execute(used).fetchall()


def _refuse_other_rows(connection: duckdb.DuckDBPyConnection, names: list[str], place: str) -> None:
    heading = " and ".join(f"trim({quote(name)}) = {literal(name)}" for name in names)
    if len(names) > 1 and connection.execute(f"select 1 from {_TEXT} where {heading} limit 1").fetchall():
        raise PracticumError(f"{place} repeats its header among its rows. Remove the repeats.")
    cells = ", ".join(f"nullif(trim({quote(name)}), '')" for name in names)
    total = f"lower(trim(coalesce({cells}), ' :')) in ('total', 'totals', 'grand total')"
    query = f"select list(rowid) = [(select max(rowid) from {_TEXT})] from {_TEXT} where {total}"
    if connection.execute(query).fetchall()[0][0]:
        raise PracticumError(f"{place} ends in a row of totals, which every sum would count twice. Remove that row.")


def _listed(names: list[str]) -> str:
    return ", ".join(map(quote, names))
