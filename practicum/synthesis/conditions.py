"""Filters, each as SQL and as words. Values come from the data."""

import calendar
import re

from practicum.environments.sql.schema import literal
from practicum.synthesis.catalog import Link
from practicum.synthesis.query import Condition
from practicum.synthesis.scope import Field, Scope, Unsuitable

_COMPARISONS = {
    ">": ("above {}", "over {}", "greater than {}", "more than {}", "higher than {}", "in excess of {}"),
    "<": ("below {}", "under {}", "less than {}", "lower than {}", "smaller than {}"),
    ">=": ("at least {}", "{} or more", "no less than {}", "not below {}"),
    "<=": ("at most {}", "{} or less", "no more than {}", "not above {}"),
}
_DAY_OPERATORS = {"day": "=", "before": "<", "after": ">"}
_SQLITE_DATE_PARTS = {"year": "%Y", "month": "%m"}


def simple(scope: Scope, through: Link | None = None) -> Condition:
    """The everyday filters, in about the proportions that people use them."""
    field = scope.field(lambda a: a.categorical or a.measure or (through and a.names_a_row), through)
    discrete = field.attribute.categorical or field.attribute.names_a_row
    kinds = [equals, either, matches] if discrete else [compares, between]
    return scope.rng.choices(kinds, [8, 1.5, 1][: len(kinds)])[0](scope, field)


def some(scope: Scope, *weights: float) -> list[Condition]:
    """Zero, one, two... simple filters, with these odds."""
    return [simple(scope) for _ in range(scope.rng.choices(range(len(weights)), weights)[0])]


def equals(scope: Scope, field: Field) -> Condition:
    value = scope.pick(field.attribute.values)
    phrase = _predicate(scope, field, _shown(scope, value))
    return Condition("equals", f"{field.sql} = {literal(value)}", phrase, field.sql)


def either(scope: Scope, field: Field) -> Condition:
    first, second = sorted(_two(scope, field.attribute.values))
    phrase = _predicate(scope, field, f"{_shown(scope, first)} or {_shown(scope, second)}")
    return Condition("either", f"{field.sql} in ({literal(first)}, {literal(second)})", phrase, field.sql)


def matches(scope: Scope, field: Field) -> Condition:
    """Part of a text value. LIKE ignores case in SQLite and not in DuckDB; each dialect's own reading counts."""
    parts = str(scope.pick(field.attribute.values)).split()
    if len(parts) < 2 or not all(part.isalnum() for part in (parts[0], parts[-1])):
        return equals(scope, field)
    verb, part, pattern = scope.pick(
        [
            (scope.say("starts with", "begins with"), parts[0], f"{parts[0]}%"),
            ("ends with", parts[-1], f"%{parts[-1]}"),
            (scope.say("contains", "includes"), parts[-1], f"%{parts[-1]}%"),
        ]
    )
    return Condition("matches", f"{field.sql} like '{pattern}'", f"whose {field.phrase} {verb} '{part}'", field.sql)


def differs(scope: Scope, field: Field) -> Condition:
    value = scope.pick(field.attribute.values)
    phrase = f"whose {field.phrase} is {scope.say('not', 'anything but', 'other than')} {_shown(scope, value)}"
    return Condition("differs", f"{field.sql} != {literal(value)}", phrase, field.sql)


def compares(scope: Scope, field: Field) -> Condition:
    operator = scope.say(">", ">", "<", "<", ">=", "<=")
    threshold = round_number(scope.pick(field.attribute.values))
    phrase = _predicate(scope, field, scope.say(*_COMPARISONS[operator]).format(threshold))
    return Condition("compares", f"{field.sql} {operator} {threshold}", phrase, field.sql)


def between(scope: Scope, field: Field) -> Condition:
    low, high = sorted(_two(scope, [round_number(value) for value in field.attribute.values[::7]]))
    phrase = _predicate(scope, field, scope.say(f"between {low} and {high}", f"from {low} to {high}") + " inclusive")
    return Condition("between", f"{field.sql} between {low} and {high}", phrase, field.sql)


def missing(scope: Scope) -> Condition:
    field = scope.field(lambda a: a.column.missing)
    name = field.phrase
    if scope.rng.random() < 0.65:
        phrase = scope.say(f"whose {name} is missing", f"with no {name} recorded", f"where the {name} is unknown")
        return Condition("missing", f"{field.sql} is null", phrase, field.sql)
    phrase = scope.say(f"whose {name} is known", f"with a recorded {name}", f"where the {name} is not missing")
    return Condition("present", f"{field.sql} is not null", phrase, field.sql)


def dated(scope: Scope) -> Condition:
    field = scope.field(lambda a: a.column.kind == "date")
    days = sorted({value[:10] for value in field.attribute.values if re.match(r"\d{4}-\d\d-\d\d", value)})
    day = scope.pick(days)
    several_years = days[0][:4] != days[-1][:4]
    kind = scope.say("month", "month", "day", "before", "after", *["year"] * several_years)
    if kind in ("year", "month"):
        number = day[:4] if kind == "year" else day[5:7]
        sql = f"{_date_part(scope, field, kind)} = {literal(number if scope.dialect == 'sqlite' else int(number))}"
        month = f"{calendar.month_name[int(day[5:7])]}{' of any year' * several_years}"
        words = f"in {number if kind == 'year' else month}"
    else:
        sql = f"date({field.sql}) {_DAY_OPERATORS[kind]} '{day}'"
        words = f"{'on' if kind == 'day' else kind} {day}"
    return Condition(kind, sql, _predicate(scope, field, words), field.sql)


def _date_part(scope: Scope, field: Field, part: str) -> str:
    if scope.dialect == "sqlite":
        return f"strftime('{_SQLITE_DATE_PARTS[part]}', {field.sql})"
    return f"{part}({field.sql})"


def against_all_rows(scope: Scope) -> Condition:
    field = scope.field(lambda a: a.amount)
    operator, function, words = scope.pick(
        [
            (">", "avg", scope.say("above average", "higher than the overall average")),
            ("<", "avg", scope.say("below average", "lower than the overall average")),
            ("=", "max", "equal to the overall maximum"),
            ("=", "min", "equal to the overall minimum"),
        ]
    )
    sql = f"{field.sql} {operator} (select {function}({field.sql}) from {scope.entity.table.sql})"
    return Condition("scalar_subquery", sql, _predicate(scope, field, words), field.sql, weight=2)


def has_child(scope: Scope, negated: bool) -> Condition:
    link = scope.pick(scope.entity.children)
    inner = Scope(link.child, scope.dialect, scope.rng)
    filters = some(inner, 1, 2) if negated else [simple(inner)]
    if any(condition.column == link.column.sql for condition in filters):
        raise Unsuitable
    child = inner.rows(filters, one=True)
    if link.role != scope.entity.one:
        phrase = f"that are the {link.role} of {'no' if negated else 'at least one'} {child}"
    elif negated:
        phrase = scope.say("that have no", "without any", "with no") + f" {child}"
    else:
        phrase = scope.say("that have at least one", "with at least one", "that have some") + f" {child}"
    if negated and link.column.missing:  # one NULL would make NOT IN false for every row
        filters.append(Condition("present", f"{link.column.sql} is not null", "", link.column.sql))
    sql = f"{link.key.sql} {'not ' * negated}in ({inner.query([link.column.sql], filters).sql})"
    return Condition("has_none" if negated else "has_some", sql, phrase, link.key.sql, weight=2)


def round_number(value: float) -> int | float:
    """Two significant digits, as people choose thresholds. Years keep their four."""
    rounded = float(value if isinstance(value, int) and 1900 <= value <= 2100 else f"{value:.2g}")
    return int(rounded) if rounded.is_integer() else rounded


def _predicate(scope: Scope, field: Field, rest: str) -> str:
    lead = scope.say("whose {} is", "where the {} is", "with {}", "for which the {} is", "having {}")
    return f"{lead.format(field.phrase)} {rest}"


def _shown(scope: Scope, value: object) -> str:
    """Text that could run into the words around it is always quoted."""
    bare = not isinstance(value, str) or (re.fullmatch(r"[A-Z][\w/-]+", value) and scope.rng.random() < 0.6)
    return str(value) if bare else f'"{value}"' if "'" in str(value) else f"'{value}'"


def _two(scope: Scope, values: list[object]) -> list:
    first = scope.pick(values)
    return [first, scope.pick([value for value in values if value != first])]
