"""Finds the stored text values that a question mentions, whatever their letter case and despite a slip of spelling."""

import json
import re
from collections import defaultdict
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from practicum.environments.sql.engines import Connection
from practicum.environments.sql.english import DEMONYMS, SEXES, STOP_WORDS, folded, meanings, singular, words
from practicum.environments.sql.schema import Database, Schema, literal

_MAX_IN_COLUMN, _MAX_IN_ALL = 20_000, 200_000
_MAX_CHARACTERS, _MAX_WORDS = 60, 8
_MAX_FOR_A_MENTION, _MAX_FOR_A_QUESTION = 3, 8


class Value(NamedTuple):
    table: str
    column: str
    text: str


def write_values(connection: Connection, database: Database, schema: Schema) -> None:
    columns = [(table, column) for table in schema.tables for column in table.columns if column.kind == "text"]
    values, room = [], _MAX_IN_ALL
    for table, column in sorted(columns, key=lambda pair: pair[1].distinct):
        if column.distinct <= min(_MAX_IN_COLUMN, room):
            room -= column.distinct
            text = f"cast({column.sql} as text)"
            query = f"select distinct {text} from {table.sql} where length({text}) <= {_MAX_CHARACTERS}"
            values.append([table.name, column.name, sorted(row[0] for row in connection.execute(query).fetchall())])
    database.values_file.write_text(json.dumps(values), encoding="utf-8")


class ValueIndex:
    def __init__(self, schema: Schema, columns: list[tuple[str, str, list[str]]]) -> None:
        self._schema = schema
        self._ordinary = STOP_WORDS | {singular(word) for name in schema.names for word in words(name)}
        self._by_key: dict[str, list[Value]] = defaultdict(list)
        for table, column, texts in columns:
            sexes = {"sex", "gender"} & meanings(column)
            for text in texts:
                for spelling in {text, DEMONYMS.get(text, text), SEXES.get(text.lower(), text) if sexes else text}:
                    if re.search(r"[^\W\d]", spelling) and spelling.isprintable() and "\ufffd" not in spelling:
                        self._by_key[" ".join(folded(spelling))].append(Value(table, column, text))
        self._alike: dict[tuple, list[str]] = defaultdict(list)
        for key in sorted(self._by_key):
            self._alike[_shape(key)].append(key)

    def mentioned(self, question: str) -> list[Value]:
        """In the question's order. Longer mentions win over the shorter ones inside them."""
        tokens = list(re.finditer(r"[^\W_]+", question))
        parts, found, taken = [" ".join(folded(token[0])) for token in tokens], {}, set[int]()
        asked = {singular(part) for part in parts}
        for size in range(min(_MAX_WORDS, len(tokens)), 0, -1):
            for start in range(len(tokens) - size + 1):
                span = range(start, start + size)
                if not taken.isdisjoint(span):
                    continue
                begin, end = tokens[start].start(), tokens[span[-1]].end()
                marked = start > 0 and (question[begin].isupper() or question[begin - 1] in "'\"\u2018\u201c")
                marked &= not re.search(r"[.?!]\s+$|\w['\u2019]$", question[:begin])
                if values := self._matches(parts[start : start + size], question[begin:end], marked):
                    taken.update(span)
                    found[start] = sorted(values, key=lambda value: self._rank(value, asked))[:_MAX_FOR_A_MENTION]
        return list(dict.fromkeys(value for start in sorted(found) for value in found[start]))[:_MAX_FOR_A_QUESTION]

    def like(self, text: str) -> list[Value]:
        """The values that `text` is, or is a slip for."""
        key = " ".join(folded(text))
        return self._by_key.get(key) or self._by_key.get(singular(key)) or self._nearest(key)

    def condition(self, value: Value) -> str:
        table = self._schema.table(value.table)
        return f"{self._schema.spell(table, table.column(value.column))} = {literal(value.text)}"

    def _matches(self, parts: list[str], written: str, marked: bool) -> list[Value]:
        """`marked` is capitalised or quoted. Otherwise everyday words and the schema's own are not values."""
        key, ordinary = " ".join(parts), [part in STOP_WORDS or singular(part) in self._ordinary for part in parts]
        if all(part in STOP_WORDS for part in parts) or len(key) < 3:
            return [value for value in self._by_key.get(key, []) if marked and value.text.strip() == written]
        if all(ordinary) and not marked:
            return []
        exact = self._by_key.get(key) or self._by_key.get(singular(key), [])
        return exact or ([] if ordinary[0] or ordinary[-1] or len(parts) > 4 else self._nearest(key))

    def _nearest(self, key: str) -> list[Value]:
        if len(key) < 5:
            return []
        slips = 1 if len(key) < 10 else 2
        best = process.extractOne(key, self._alike.get(_shape(key), []), scorer=OSA.distance, score_cutoff=slips)
        return self._by_key[best[0]] if best else []

    def _rank(self, value: Value, asked: set[str]) -> tuple[int, bool]:
        """First the columns and tables that the question names, then the columns in which it names one row."""
        named = sum(bool(asked & meanings(name)) for name in (value.table, value.column))
        return -named, not self._schema.table(value.table).column(value.column).unique


def _shape(key: str) -> tuple:
    """A slip changes neither the first letter, the number of words nor any digit."""
    return key[:1], key.count(" "), re.sub(r"\D", "", key)
