"""Loads CSV and Parquet files into DuckDB tables."""

import csv
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb

from practicum.environments.sql.schema import literal, quote
from practicum.errors import PracticumError

SUFFIXES = (".csv", ".tsv", ".parquet")
_MISSING_MARKERS = "nullstr = ['', 'NA', 'N/A', 'NULL', 'null'], allow_quoted_nulls = false"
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
        cause = " ".join(str(error).splitlines()[:3])
        raise PracticumError(
            f"Cannot read {file}: {cause}\nSave it as UTF-8, with a header and rows of one length."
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
    blank = " and ".join(f"{quote(name)} is null" for name in types)  # spreadsheets save an empty row as separators
    connection.execute(f"delete from {quote(table)} where {blank}")
    if re.search(r"(^| )%[dm].%[dm]", formats):
        dates = [name for name, kind in types.items() if kind.startswith(("DATE", "TIMESTAMP"))]
        _refuse_ambiguous_dates(connection, table, dates, file)


def _refuse_ambiguous_dates(connection: duckdb.DuckDBPyConnection, table: str, dates: list[str], file: Path) -> None:
    days = ", ".join(f"max(day({quote(name)}))" for name in dates)
    if dates and connection.execute(f"select greatest({days}) <= 12 from {quote(table)}").fetchall()[0][0]:
        raise PracticumError(
            f"{file}: the dates in {', '.join(dates)} could be day-first or month-first. Write them as YYYY-MM-DD."
        )
