"""Reads CSV, TSV and Excel files as tables of text, from their header on."""

import csv
import datetime
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv
from python_calamine import CalamineError, CalamineWorkbook

from practicum.errors import PracticumError

TEXT_SUFFIXES, EXCEL_SUFFIXES = (".csv", ".tsv"), (".xlsx", ".xlsm", ".xls", ".ods")
_CHECKED_CHARACTERS = 20_000_000  # Arrow passes over a stray quote, so Python's strict reader sees this much first
_SNIFFED_LINES = 200
_MAX_EXCEL_MEGABYTES = 200
csv.field_size_limit(2**20)


@dataclass
class Grid:
    name: str
    rows: pa.RecordBatchReader
    delimiter: str = ","


@contextmanager
def naming_file(file: Path) -> Iterator[None]:
    """A grid's rows are read late, so this must surround their use."""
    try:
        yield
    except UnicodeDecodeError:
        raise PracticumError(f"Cannot read {file}: it is not UTF-8. Save it as CSV UTF-8.") from None
    except (OSError, csv.Error, pa.ArrowInvalid, CalamineError) as error:
        raise PracticumError(f"Cannot read {file}: {str(error).splitlines()[0][:200]}") from None


def read_grids(file: Path) -> list[Grid]:
    """One for each sheet that has any cells."""
    if file.suffix.lower() in TEXT_SUFFIXES:
        return [_text_grid(file)]
    if file.stat().st_size > _MAX_EXCEL_MEGABYTES * 10**6:
        raise PracticumError(f"{file} is over {_MAX_EXCEL_MEGABYTES} MB. Save it as CSV.")
    book = CalamineWorkbook.from_path(file)
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
    sheets = {name: cells for name, cells in sheets.items() if cells}
    grids = []
    for name, cells in sheets.items():
        rows = [[_as_text(cell) for cell in row] for row in cells]
        start = _header_place(rows, file)
        columns = [pa.array([row[at] for row in rows[start + 1 :]], pa.string()) for at in range(len(rows[0]))]
        grids.append(Grid(name if len(sheets) > 1 else file.stem, pa.table(columns, _names(rows[start])).to_reader()))
    return grids


def _text_grid(file: Path) -> Grid:
    with file.open(encoding="utf-8-sig", newline="") as text:
        head = text.readlines(_CHECKED_CHARACTERS)
        whole = not text.read(1)
    delimiter = max("\t,;|" if file.suffix.lower() == ".tsv" else ",;\t|", key=lambda each: _regularity(head, each))
    rows, lines, quoting = _strict_rows(head, delimiter, whole, file)
    start = _header_place(rows, file)
    width = len(rows[start])
    for row, line in zip(rows[start:], lines[start:], strict=True):
        if len(row) != width and any(map(str.strip, row)):
            raise PracticumError(
                f"Cannot read {file}: line {line} has {len(row)} cells and the header has {width}. "
                "Quote cells that hold the separator, and remove notes from below the table."
            )
    names = _names(rows[start])
    stream = file.open("rb")
    stream.seek(len("".join(head[: lines[start]]).encode()) + 3 * (stream.read(3) == b"\xef\xbb\xbf"))
    if len(rows) == start + 1:
        stream.close()
        return Grid(file.stem, pa.table([pa.array([], pa.string())] * width, names).to_reader())
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter,
        quote_char=False if "quoting" in quoting else '"',
        escape_char=quoting.get("escapechar", False),
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{delimiter}") else "skip",
    )
    reader = arrow_csv.open_csv(
        stream,
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**22),
        parsing,
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return Grid(file.stem, reader, delimiter)


def _regularity(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """How many lines it cuts into the same number of cells, and that number."""
    rows = csv.reader(io.StringIO("".join(lines[:_SNIFFED_LINES]), newline=""), delimiter=delimiter)
    width, count = max(Counter(len(row) for row in rows if len(row) > 1).items(), key=lambda p: p[::-1], default=(1, 0))
    return count, width


def _strict_rows(head: list[str], delimiter: str, whole: bool, file: Path) -> tuple[list[list[str]], list[int], dict]:
    """The rows, the line on which each ends, and the quoting that read them: doubled, by backslash, or none."""
    styles: list[dict[str, Any]] = [{}, {"escapechar": "\\"}, *[{"quoting": csv.QUOTE_NONE}] * (delimiter == "\t")]
    faults = []
    for style in styles:
        reader, rows, lines = csv.reader(head, delimiter=delimiter, strict=True, **style), [], []
        try:
            for row in reader:
                rows.append(row)
                lines.append(reader.line_num)
        except csv.Error as error:
            if whole or reader.line_num < len(head):
                faults.append(f"line {lines[-1] + 1 if lines else 1} has a stray quote ({error})")
                continue
        return rows, lines, style
    raise PracticumError(f"Cannot read {file}: {faults[0]}. Inside a quoted cell, write a quote twice.")


def _header_place(rows: Sequence[Sequence[str]], file: Path) -> int:
    """Above the header may stand titles, which fill only the first cell, or a few short lines and then an empty one."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in rows[:_SNIFFED_LINES]]
    if not any(filled):
        raise PracticumError(f"Cannot read {file}: it is empty.")
    first, widest = min(chain(*filled)), max(map(len, filled))
    start = next(at for at, cells in enumerate(filled) if cells and (widest == 1 or cells != [first]))
    for at in range(start + 1, min(start + 6, len(filled))):
        if filled[at] and not filled[at - 1] and all(len(above) < len(filled[at]) == widest for above in filled[:at]):
            return at if len(filled[start]) < widest - 1 or len(rows[start]) != len(rows[at]) else start
    return start


def _names(header: Sequence[str]) -> list[str]:
    names: dict[str, str] = {}
    for place, cell in enumerate(header):
        name = plain = " ".join(cell.split()) or f"column{place}"
        for copy in range(2, len(header) + 2):
            if name.lower() not in names:
                break
            name = f"{plain}_{copy}"
        names[name.lower()] = name
    return list(names.values())


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}"  # Excel itself keeps 15 digits
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)
