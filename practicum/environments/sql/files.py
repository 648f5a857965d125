"""Loads CSV and Parquet files into DuckDB tables."""

import csv
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb

from practicum.environments.sql.retype import retype
from practicum.environments.sql.schema import literal, quote
from practicum.errors import PracticumError

SUFFIXES = (".csv", ".tsv", ".parquet")
_MISSING_MARKERS = "nullstr = ['', 'NA', 'N/A', 'n/a', 'NULL', 'null'], allow_quoted_nulls = false"
_DECIMAL_COMMA = "decimal_separator = ','"


def data_files(source: Path) -> dict[str, Path]:
    """Table names and their files."""
    tables: dict[str, Path] = {}
    for file in sorted(source.iterdir()) if source.is_dir() else [source]:
        if file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
            if twin := next((other for name, other in tables.items() if name.lower() == file.stem.lower()), None):
                raise PracticumError(f"{twin} and {file} would both be the table {file.stem}. Rename or move one.")
            tables[file.stem] = file
    if not tables:
        raise PracticumError(
            f"{source} holds no CSV or Parquet file. Set data.path to a folder of them, or to a DuckDB or SQLite file."
        )
    return tables


def load_file(connection: duckdb.DuckDBPyConnection, table: str, file: Path) -> None:
    path = literal(re.sub(r"[*?\[]", r"[\g<0>]", str(file)))  # DuckDB reads a path as a glob
    try:
        if file.suffix.lower() == ".parquet":
            connection.execute(f"create table {quote(table)} as from read_parquet({path}, hive_partitioning = false)")
        else:
            _load_csv(connection, table, path, file)
    except (duckdb.Error, csv.Error) as error:
        cause = " ".join(str(error).partition("The search space")[0].splitlines()[:3])
        raise PracticumError(
            f"Cannot read {file}: {cause if file.stat().st_size else 'it is empty.'}\n"
            "A CSV file needs UTF-8, a header, one kind of line end, and as many cells in every line."
        ) from None


def _load_csv(connection: duckdb.DuckDBPyConnection, table: str, path: str, file: Path) -> None:
    def sniff(fields: str, *options: str) -> Any:
        return connection.execute(f"select {fields} from sniff_csv({', '.join([path, *options])})").fetchall()[0]

    delimiter, width = sniff("Delimiter, len(Columns)", "null_padding = true", "comment = ''")
    # Left to itself, DuckDB would also pass over leading rows of data that are shorter than later ones.
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        titles = takewhile(
            lambda row: not any(cell.strip() for cell in row[width > 1 :]), csv.reader(text, delimiter=delimiter)
        )
        skip = sum(1 for _ in titles)
    layout = [f"delim = {literal(delimiter)}", f"skip = {skip}", "header = true", "comment = ''", "sample_size = -1"]
    # `NA` may be Namibia, and `1,5` a list. A convention holds only if it turns a text column into a typed one.
    conventions = [[], [_MISSING_MARKERS]]
    conventions += [[*convention, _DECIMAL_COMMA] for convention in conventions if delimiter == ";"]
    typed = "len([c for c in Columns if c.type != 'VARCHAR']), concat(DateFormat, ' ', TimestampFormat)"
    readings = [(sniff(typed, *layout, *convention), convention) for convention in conventions]
    (_, formats), convention = max(readings, key=lambda reading: reading[0][0])
    options = [path, *layout, *convention]
    reader = f"read_csv({', '.join(options)}, hive_partitioning = false)"
    connection.execute(f"create table {quote(table)} as from {reader}")
    types = {name: kind for name, kind, *_ in connection.execute(f"describe {quote(table)}").fetchall()}
    _remove_padding(connection, table, types)
    _refuse_total_row(connection, table, types, file)
    uses_points = delimiter != ";" or ("DOUBLE" in types.values() and _DECIMAL_COMMA not in convention)
    for name in (name for name, kind in types.items() if kind == "VARCHAR"):
        retype(connection, table, name, "." if uses_points else ",", file)
    if re.search(r"(^| )%[dm].%[dm]", formats):
        dates = [name for name, kind in types.items() if kind.startswith(("DATE", "TIMESTAMP"))]
        _refuse_ambiguous_dates(connection, table, dates, file)


def _remove_padding(connection: duckdb.DuckDBPyConnection, table: str, types: dict[str, str]) -> None:
    """Spreadsheets save empty rows, and empty columns without a name, as bare separators."""
    connection.execute(f"delete from {quote(table)} where {' and '.join(f'{quote(name)} is null' for name in types)}")
    for name in [name for name in types if re.fullmatch(r"column\d+", name)]:
        if connection.execute(f"select count({name}) from {quote(table)}").fetchall() == [(0,)]:
            connection.execute(f"alter table {quote(table)} drop {name}")
            del types[name]


def _refuse_total_row(connection: duckdb.DuckDBPyConnection, table: str, types: dict[str, str], file: Path) -> None:
    first = f"lower(trim(coalesce({', '.join(f'{quote(name)}::text' for name in types)}), ' :'))"
    totals = f"select rowid from {quote(table)} where {first} in ('total', 'totals', 'grand total')"
    if connection.execute(f"select list(rowid) = [(select max(rowid) from {quote(table)})] from ({totals})").fetchall()[
        0
    ][0]:
        raise PracticumError(f"{file} ends in a row of totals, which every sum would count twice. Remove that row.")


def _refuse_ambiguous_dates(connection: duckdb.DuckDBPyConnection, table: str, dates: list[str], file: Path) -> None:
    days = ", ".join(f"max(day({quote(name)}))" for name in dates)
    if dates and connection.execute(f"select greatest({days}) <= 12 from {quote(table)}").fetchall()[0][0]:
        raise PracticumError(
            f"{file}: the dates in {', '.join(dates)} could be day-first or month-first. Write them as YYYY-MM-DD."
        )
