"""Answers and tables as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from practicum.progress import printable

if TYPE_CHECKING:  # it imports torch
    from practicum.answering import Answer

_MAX_CELL_CHARACTERS = 80
SHOWN_ROWS = 50


def table_text(columns: Sequence[str], rows: Sequence[Sequence[Any]], more: bool = False) -> str:
    cells = [[_cell(value) for value in row] for row in (columns, *rows[:SHOWN_ROWS])]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = [" | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    if more or len(rows) > SHOWN_ROWS:
        lines.append(f"(the first {min(len(rows), SHOWN_ROWS)} of {'over ' * more}{len(rows):,} rows)")
    return "\n".join(lines + ["(no rows)"] * (not rows))


def answer_text(answer: "Answer", steps: bool) -> str:
    parts = [f"Note: {notice}" for notice in answer.notices]
    if answer.no_answer:
        parts.append(f"No answer. {answer.no_answer}")
    elif answer.text:
        parts.append("\n".join(map(printable, answer.text.split("\n"))))
    else:
        parts += [table_text(answer.columns, answer.rows, answer.truncated), f"Query: {printable(answer.query)}"]
    if steps and answer.steps:
        lines = (
            f"{number}. {printable(step['query'])}\n"
            + "\n".join(f"   {printable(line)}" for line in step["result"].split("\n"))
            for number, step in enumerate(answer.steps, 1)
        )
        parts.append("Steps:\n" + "\n".join(lines))
    return "\n\n".join(parts)


def _cell(value: Any) -> str:
    text = "NULL" if value is None else f"{value:.12g}" if isinstance(value, float) else printable(value)
    return text if len(text) <= _MAX_CELL_CHARACTERS else text[: _MAX_CELL_CHARACTERS - 3] + "..."
