"""Reads a file of records, whatever its form. Keys come in lower case."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from practicum.environments.sql.grids import EXCEL_SUFFIXES, TEXT_SUFFIXES, naming_file, read_grids
from practicum.errors import PracticumError

_MAX_MEGABYTES = 500
ROW_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", *TEXT_SUFFIXES, *EXCEL_SUFFIXES)
Row = dict[str, Any]


class Unusable(Exception):
    """Why one row is set aside."""


def read_rows(file: Path, keys_as_written: bool = False) -> Iterator[tuple[str, Row | Unusable]]:
    """Each with its place in the file."""
    suffix = file.suffix.lower()
    with naming_file(file):
        if file.stat().st_size > _MAX_MEGABYTES * 10**6:
            raise PracticumError(f"{file} is over {_MAX_MEGABYTES} MB. Split it.")
        if suffix in (".json", ".jsonl", ".ndjson"):
            rows = _json_rows(file)
        elif suffix == ".parquet":
            rows = _numbered(pq.read_table(file).to_pylist())
        elif suffix in TEXT_SUFFIXES + EXCEL_SUFFIXES:
            cells = [row for grid in read_grids(file) for row in grid.rows.read_all().to_pylist()]
            rows = ((place, row) for place, row in _numbered(cells) if any(map(str.strip, row.values())))
        else:
            raise PracticumError(f"{file} is not a CSV, TSV, Excel, Parquet, JSON or JSON Lines file.")
        for place, row in rows:
            if isinstance(row, dict) and not keys_as_written:
                row = {key.strip().lower().replace(" ", "_"): value for key, value in row.items()}
            elif isinstance(row, list):
                row = {"messages": row}
            yield place, row if isinstance(row, dict | Unusable) else Unusable("it is not a JSON object")


def _numbered(rows: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _json_rows(file: Path) -> Iterator[tuple[str, Any]]:
    """One JSON document, or one on each line, whatever the file's name says."""
    text = file.read_text(encoding="utf-8-sig")
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        first = text.lstrip().partition("\n")[0].strip()
        if file.suffix.lower() == ".json" and not (first.startswith("{") and first.endswith("}")):
            raise PracticumError(f"Cannot read {file} as JSON: {error}") from None
    else:
        wrapped = isinstance(whole, dict) and [whole[key] for key in ("data", "questions", "rows") if key in whole]
        whole = wrapped[0] if wrapped else whole
        yield from _numbered(whole) if isinstance(whole, list) else [("line 1", whole)]
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield f"line {number}", json.loads(line)
        except (ValueError, RecursionError) as error:
            yield f"line {number}", Unusable(f"it is not JSON: {getattr(error, 'msg', 'it nests too deeply')}")
