"""Prints measurements side by side."""

from typing import Any

Measurement = dict[str, Any]


def print_table(columns: dict[str, Measurement]) -> None:
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [["", *columns], *([name, *(_cell(column.get(name, "")) for column in columns.values())] for name in names)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, bool | str):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
