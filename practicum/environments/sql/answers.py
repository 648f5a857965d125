"""When two query results are the same answer.

Rows are a multiset, or a sequence if the question asks for an order. Columns may come in any order and
their names do not count. NULL equals only NULL, NaN only NaN. Integers compare exactly, and other numbers
to one part in a million. Text compares exactly, and never equals a number.
"""

import math
import re
from collections.abc import Sequence
from itertools import islice, product
from typing import Any

Rows = Sequence[Sequence[Any]]
_MAX_COLUMN_ORDERS = 10_000


def same_answer(expected: Rows, actual: Rows, ordered: bool) -> bool:
    if len(expected) != len(actual) or not expected:
        return len(expected) == len(actual)
    if len(expected[0]) != len(actual[0]):
        return False
    columns = [[[value] for value in column] for column in zip(*actual, strict=True)]
    fitting = [
        [index for index, column in enumerate(columns) if _same_rows([[value] for value in wanted], column, ordered)]
        for wanted in zip(*expected, strict=True)
    ]
    orders = (order for order in islice(product(*fitting), _MAX_COLUMN_ORDERS) if len(set(order)) == len(order))
    return any(_same_rows(expected, [[row[index] for index in order] for row in actual], ordered) for order in orders)


def same_written_answer(expected: Sequence[str], actual: Rows) -> bool:
    """For an answer that a person typed: the same cells in any order and case, numbers to the digits given."""
    cells = [value for row in actual for value in row]
    if len(cells) != len(expected):
        return False
    for written in sorted(expected, key=len, reverse=True):  # the most exact first
        if (place := next((at for at, value in enumerate(cells) if _reads_as(written, value)), None)) is None:
            return False
        del cells[place]
    return True


def _reads_as(written: str, value: Any) -> bool:
    if _is_number(value) and (number := re.fullmatch(r"[$€£]?(-?\d{1,3}(?:,\d{3})+|-?\d+)(?:\.(\d+))?", written)):
        slack = 0.5 * 10 ** -len(number[2]) if number[2] else 0
        return abs(float(f"{number[1].replace(',', '')}.{number[2] or 0}") - value) <= slack + 1e-9
    return written.casefold().split() == ("null" if value is None else str(value)).casefold().split()


def same_value(left: Any, right: Any) -> bool:
    if _is_number(left) and _is_number(right) and float in (type(left), type(right)):
        return math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-9) or (math.isnan(left) and math.isnan(right))
    return bool(left == right)


def _same_rows(left: Rows, right: Rows, ordered: bool) -> bool:
    if not ordered:
        left, right = sorted(left, key=_sort_key), sorted(right, key=_sort_key)
    return all(
        same_value(a, b) for one, other in zip(left, right, strict=True) for a, b in zip(one, other, strict=True)
    )


def _sort_key(row: Sequence[Any]) -> tuple[list[str], list[float], list[float]]:
    """Exact values first, then rounded numbers, so that noise in a float cannot pair the wrong rows."""
    numbers = [value for value in row if _is_number(value) and not math.isnan(value)]
    exact = ["" if _is_number(value) and not math.isnan(value) else repr(value) for value in row]
    return exact, [float(f"{number:.5g}") for number in numbers], numbers


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)
