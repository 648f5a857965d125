"""What the agent is told: the schema, or the part of a large one that suits the question, and the values in it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from practicum.environments.sql.english import STOP_WORDS, folded, meanings, singular, words
from practicum.environments.sql.schema import Column, Schema, Table
from practicum.environments.sql.values import Value, ValueIndex
from practicum.records import Message

_DIALECT_NAMES = {"duckdb": "DuckDB", "sqlite": "SQLite"}
_SELECTED_TABLES, _SELECTED_COLUMNS = 5, 30


class Prompter:
    def __init__(self, schema: Schema, values: ValueIndex, max_characters: int) -> None:
        self._schema, self._values = schema, values
        self.instructions = self._instructions({table.name: table.columns for table in schema.tables})
        self.selects = len(self.instructions) > max_characters
        self._words = {table.name: _words_of(table, schema) for table in schema.tables} if self.selects else {}
        uses = Counter(word for weights in self._words.values() for word in weights)
        self._rarity = {word: math.log(1 + len(schema.tables) / count) for word, count in uses.items()}

    def messages(self, question: str) -> list[Message]:
        values = self._values.mentioned(question)
        instructions = self._instructions(self._select(question, values)) if self.selects else self.instructions
        hints = f"\nValues: {', '.join(map(self._values.condition, values))}" if values else ""
        return [{"role": "system", "content": instructions}, {"role": "user", "content": question + hints}]

    def _select(self, question: str, values: Sequence[Value]) -> dict[str, Sequence[Column]]:
        asked = {singular(word) for word in folded(question)}
        scores: dict[str, float] = {}
        for name, weights in self._words.items():
            own = {singular(word) for word in words(name)}
            matched = sum(weights[word] * self._rarity[word] for word in sorted(asked & weights.keys()))
            scores[name] = matched + 3 * (own <= asked) + 2 * any(value.table == name for value in values)
        holding = {(value.table, value.column) for value in values}

        def columns(table: Table) -> list[Column]:
            def relevance(column: Column) -> float:
                return len(asked & meanings(f"{column.name} {column.description}")) + (
                    (table.name, column.name) in holding
                )

            best = sorted(table.columns, key=relevance, reverse=True)[:_SELECTED_COLUMNS]
            return [column for column in table.columns if column in best]

        chosen = sorted(scores, key=lambda name: -scores[name])[:_SELECTED_TABLES]
        return {table.name: columns(table) for table in self._schema.tables if table.name in chosen}

    def _instructions(self, shown: Mapping[str, Sequence[Column]]) -> str:
        """Every episode pays for these tokens, so of the types only dates are marked."""
        schema, targets = self._schema, {}
        for join in schema.joins:
            parent = schema.table(join.parent)
            targets[join.child, join.column] = f" -> {parent.sql}"
        lines = [f"Query these {_DIALECT_NAMES[schema.dialect]} tables, then say Done. Your last result is the answer."]
        for name, columns in shown.items():
            spelt = (
                column.sql
                + targets.get((name, column.name), " date" if column.kind == "date" else "")
                + (f" [{column.description}]" if column.description else "")
                for column in columns
            )
            lines.append(f"{schema.table(name).sql}({', '.join(spelt)})")
        lines += [f"{term.name}: {term.sql}" for term in schema.terms if term.table in shown]
        return "\n".join(lines)


def _words_of(table: Table, schema: Schema) -> dict[str, float]:
    """How strongly each word points to the table."""
    terms = [term.name for term in schema.terms if term.table == table.name]
    columns = [f"{column.name} {column.description}" for column in table.columns]
    weights: dict[str, float] = {}
    for weight, found in (
        (0.5, _all(columns, True)),
        (1, _all(columns + terms, False)),
        (1.5, _all([table.name], True)),
        (3, _all([table.name], False)),
    ):
        weights |= dict.fromkeys(found - STOP_WORDS, weight)
    return weights


def _all(names: Collection[str], synonyms: bool) -> set[str]:
    return {word for name in names for word in (meanings(name) if synonyms else map(singular, words(name)))}
