"""The user's tables as CSV files, and questions about them with their pandas code."""

import csv
import keyword
import random
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from practicum.environments.sql.engines import connect
from practicum.environments.sql.english import words
from practicum.environments.sql.notes import read_notes
from practicum.environments.sql.schema import Column, Schema, Table, databases_in, quote
from practicum.environments.sql.snapshot import take_snapshots
from practicum.errors import PracticumError
from practicum.settings import Data
from practicum.storage import write_json

FILES, CATALOG = "files", "tables.json"
_SAMPLED_ROWS, _MOST_CELLS, _LONGEST_VALUE = 200, 200_000_000, 30
_SUMMARIES = {
    "mean": ("average", "mean"),
    "sum": ("total", "sum of the"),
    "max": ("highest", "largest", "maximum"),
    "min": ("lowest", "smallest", "minimum"),
    "median": ("median",),
    "std": ("standard deviation of the",),
}
_COMPARISONS = {
    ">": ("above", "over", "greater than", "more than"),
    "<": ("below", "under", "less than"),
    ">=": ("at least", "no less than"),
    "<=": ("at most", "no more than"),
}


def export_tables(data: Data, folder: Path) -> None:
    """Through a snapshot, so that any source is read as the SQL agent reads it, less what the notes exclude."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        take_snapshots(data.path, snapshot := Path(scratch, "snapshot"), read_notes(data.notes), perturbed=False)
        if not (database := databases_in(snapshot).get("")):
            raise PracticumError(f"{data.path} holds several databases. Name one of them.")
        schema, catalog = database.schema(), dict[str, Any]()
        if sum(table.rows * len(table.columns) for table in schema.tables) > _MOST_CELLS:
            raise PracticumError(f"{data.path} has over {_MOST_CELLS:,} cells, which pandas would hold in memory.")
        with closing(connect(schema.dialect, database.original, read_only=True)) as connection:
            for table in (table for table in schema.tables if table.rows):
                name = _variable(table.name, catalog)
                catalog[name] = _export(connection, schema, table, folder / FILES / f"{name}.csv")
    write_json(catalog, folder / CATALOG)


def _export(connection: Any, schema: Schema, table: Table, file: Path) -> dict[str, Any]:
    columns = [column for column in table.columns if column.kind != "other"]
    cursor = connection.execute(f"select {', '.join(quote(c.name) for c in columns)} from {quote(table.name)}")
    every, sample = max(1, table.rows // _SAMPLED_ROWS), []
    with file.open("w", newline="", encoding="utf-8") as stream:
        (writer := csv.writer(stream)).writerow(column.name for column in columns)
        while rows := cursor.fetchmany(100 * every):
            writer.writerows(rows)
            sample += [[v if isinstance(v, int | float | str) else None for v in row] for row in rows[::every]]
    keys = {join.column for join in schema.joins if join.child == table.name} | schema.referenced_columns(table)
    return {
        "rows": table.rows,
        "columns": {column.name: _role(column, column.name in keys) for column in columns},
        "text": [column.name for column in columns if column.kind in ("text", "date")],
        "sample": [[None if value != value or value in (1e999, -1e999) else value for value in row] for row in sample],
    }


def _role(column: Column, is_key: bool) -> str:
    if column.distinct < 2 or column.kind == "date":
        return "other"
    if column.kind == "text":
        return "name" if column.unique else "label"
    return "other" if is_key or words(column.name)[-1:] == ["id"] else "number"


def _variable(name: str, taken: dict[str, Any]) -> str:
    name = re.sub(r"\W+|^(?=\d)", "_", name.lower(), flags=re.ASCII)
    while keyword.iskeyword(name) or name in ("pd", "np", "math", *taken):
        name += "_"
    return name


@dataclass
class Analysis:
    question: str
    code: str
    category: str
    steps: int
    sound: str = ""  # an expression that is false if the answer is empty or tied


class Asker:
    """Writes one question about one table."""

    def __init__(self, name: str, table: dict[str, Any], rng: random.Random) -> None:
        self._name, self._roles, self._rng = name, table["columns"], rng
        self._row = dict(zip(self._roles, rng.choice(table["sample"]), strict=True))
        self._free = [column for column, value in self._row.items() if _fit_to_ask(value)]
        rng.shuffle(self._free)

    def analysis(self) -> Analysis | None:
        kinds = (self._count, self._share, self._distinct, self._commonest, self._top_row, self._top_group)
        try:
            return self._rng.choice((*kinds, self._summary, self._summary, self._spread))()
        except LookupError:  # the table has no such column left
            return None

    def _count(self) -> Analysis:
        rows, mask, steps = self._filter(1, 2)
        return Analysis(
            self._one("How many {} are there?", "Count the {}.").format(rows), f"({mask}).sum()", "count", steps
        )

    def _share(self) -> Analysis:
        rows, mask, steps = self._filter(1, 1)
        question = self._one(
            "What percentage of its table are the {}?", "In percent, what share of all rows are the {}?"
        ).format(rows)
        return Analysis(question, f"({mask}).mean() * 100", "share", steps + 1)

    def _summary(self) -> Analysis:
        column, method = self._take("number"), self._one(*_SUMMARIES)
        rows, kept, steps = self._kept(0, 2)
        form = self._one("What is the {} {} of the {}?", "Find the {} {} among the {}.", "Give the {} {} for {}.")
        question = form.format(self._one(*_SUMMARIES[method]), _said(column), rows)
        code = f"{self._name}{_picked(column)}{kept}"
        return Analysis(question, f"{code}.{method}()", "summary", steps, f"{code}.nunique() > 1")

    def _spread(self) -> Analysis:
        column, (rows, kept, steps) = self._take("number"), self._kept(0, 1)
        form = self._one("What is the range of {} among the {}?", "By how much does {} vary at most among the {}?")
        code = f"x = {self._name}{_picked(column)}{kept}\nx.max() - x.min()"
        return Analysis(form.format(_said(column), rows), code, "spread", steps + 1)

    def _distinct(self) -> Analysis:
        column, (rows, kept, steps) = self._take("label"), self._kept(0, 1)
        form = self._one("How many different {} values do the {} have?", "Count the distinct {} values of the {}.")
        return Analysis(
            form.format(_said(column), rows), f"{self._name}{_picked(column)}{kept}.nunique()", "distinct", steps
        )

    def _commonest(self) -> Analysis:
        column, (rows, kept, steps) = self._take("label"), self._kept(0, 1)
        form = self._one("What is the most common {} among the {}?", "Which {} occurs most often among the {}?")
        modes = f"{self._name}{_picked(column)}{kept}.mode()"
        return Analysis(form.format(_said(column), rows), f"{modes}[0]", "commonest", steps, f"len({modes}) == 1")

    def _top_row(self) -> Analysis:
        shown, column, end = self._take("name", "label"), self._take("number"), self._one("max", "min")
        rows, kept, steps = self._kept(0, 1)
        question = f"Of the {rows}, take the one with the {self._one(*_SUMMARIES[end])} {_said(column)}. "
        values = f"{self._name}{_picked(column)}{kept}"
        code = f"{self._name}{_picked(shown)}[{values}.idx{end}()]"
        sound = f"({values} == {values}.{end}()).sum() == 1"
        return Analysis(f"{question}What is its {_said(shown)}?", code, "top_row", steps + 1, sound)

    def _top_group(self) -> Analysis:
        group, column = self._take("label"), self._take("number")
        end, method, (rows, kept, steps) = self._one("max", "min"), self._one("mean", "sum"), self._kept(0, 1)
        measure = f"{self._one(*_SUMMARIES[end])} {_SUMMARIES[method][0]} {_said(column)}"
        values = f"{self._name}{_picked(column)}{kept}.groupby({self._name}{_picked(group)}).{method}()"
        sound = f"x = {values}\nlen(x) > 1 and (x == x.{end}()).sum() == 1"
        question = f"Which {_said(group)} has the {measure} among the {rows}?"
        return Analysis(question, f"{values}.idx{end}()", "top_group", steps + 2, sound)

    def _kept(self, least: int, most: int) -> tuple[str, str, int]:
        """The column is picked before the rows, which saves copying the others."""
        rows, mask, steps = self._filter(least, most)
        return rows, f"[{mask}]" if mask else "", steps

    def _filter(self, least: int, most: int) -> tuple[str, str, int]:
        """Its wording, its code and its number of conditions. The values come from one row."""
        conditions = list(self._conditions(max(least, self._rng.choice([0, 1, 1, 1, most]))))
        said, code = (" and ".join(text for text, _ in conditions), [code for _, code in conditions])
        rows = f"{_said(self._name)} rows" + (f" {self._one('whose', 'where', 'where the')} {said}" if said else "")
        return rows, code[0] if len(code) == 1 else " & ".join(f"({each})" for each in code), len(code)

    def _conditions(self, count: int) -> Iterator[tuple[str, str]]:
        for _ in range(count):
            value = self._row[column := self._take("label", "number")]
            if self._roles[column] == "label":
                sign, said = ("!=", f'is not "{value}"') if self._rng.random() < 0.15 else ("==", f'is "{value}"')
            else:
                value, sign = round(value, 2) if value % 1 else int(value), self._one(*_COMPARISONS)
                said = f"is {self._one(*_COMPARISONS[sign])} {value}"
            yield f"{_said(column)} {said}", f"{self._name}{_picked(column)} {sign} {value!r}"

    def _take(self, *roles: str) -> str:
        self._free.remove(column := [each for each in self._free if self._roles[each] in roles][0])  # noqa: RUF015
        return column

    def _one(self, *options: str) -> str:
        return self._rng.choice(options)


def _fit_to_ask(value: object) -> bool:
    return value is not None and (
        not isinstance(value, str) or (0 < len(value) <= _LONGEST_VALUE and value.isprintable())
    )


def _said(name: str) -> str:
    return " ".join(words(name)) or name


def _picked(column: str) -> str:
    """Brackets always, as `.name` or `.size` would be the frame's own."""
    return f"[{column!r}]"
