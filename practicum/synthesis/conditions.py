"""Filters on a table's own columns, each as SQL and as words. Values come from the data."""

import calendar
import re

from practicum.environments.sql.english import plural, singular
from practicum.environments.sql.schema import literal
from practicum.synthesis.phrases import Forms, happened, holds, one_of, predicates, round_number, typed_value
from practicum.synthesis.query import Condition, Query
from practicum.synthesis.scope import Field, Scope, Unsuitable, article

_COMPARISONS = {
    ">": "[[above|over|greater than|more than|higher than|larger than|bigger than|exceeding]] {}",
    "<": "[[below|under|less than|lower than|smaller than]] {}",
    ">=": "[[at least {}|at least {}|{} or more|no less than {}|greater than or equal to {}]]",
    "<=": "[[at most {}|{} or less|no more than {}|not higher than {}|less than or equal to {}]]",
}
_COUNTS = {">": "[[more than|over]]", "<": "[[less than|fewer than]]", ">=": "at least", "<=": "at most"}
_TIMES = {
    ">": "[[after|after|later than]]",
    "<": "[[before|before|earlier than|prior to]]",
    ">=": "in or after",
    "=": "in",
}
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SQLITE_DATE_PARTS = {"year": "%Y", "month": "%m"}


def simple(scope: Scope) -> Condition:
    """The everyday filters, in about the proportions that people use them."""
    if scope.entity.terms and scope.chance(0.25):
        term = scope.pick(scope.entity.terms)
        return Condition("either" if " or " in term.sql else "term", term.sql, term.name, "before")
    field = scope.field(lambda a: a.categorical or a.measure or a.flag or (a.names_a_row and a.column.kind == "text"))
    if field.attribute.measure:
        return scope.pick([compares, between, equals, either], [10, 1.2, 2, 0.7 + field.attribute.year])(scope, field)
    return scope.pick([equals, either, matches], [10, 1.3, 1.3])(scope, field)


def some(scope: Scope, *odds: float) -> list[Condition]:
    """Zero, one, two... simple filters, with these odds."""
    filters = [simple(scope) for _ in range(scope.pick(range(len(odds)), odds))]
    if len(filters) == 2 and filters[0].form == filters[1].form != "name" and scope.chance(0.3):
        sql, phrase = (" or ".join(getattr(part, side) for part in filters) for side in ("sql", "phrase"))
        return [Condition("either", sql, phrase, filters[0].form, weight=2)]
    return filters


def equals(scope: Scope, field: Field, value: object = None) -> Condition:
    value = scope.pick(field.attribute.values) if value is None else value
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return Condition("equals", f"{field.sql} = {literal(value)}", *holds(scope, field, [value]))


def either(scope: Scope, field: Field) -> Condition:
    if field.attribute.column.distinct < 3:
        return equals(scope, field)
    if field.attribute.amount and scope.chance(0.5):
        low, high = sorted(two(scope, [_threshold(scope, field) for _ in range(4)]))
        rest = scope.say(f"{_COMPARISONS['>'].format(high)} or {_COMPARISONS['<'].format(low)}")
        sql = f"{field.sql} > {high} or {field.sql} < {low}"
        return Condition("either", sql, *one_of(scope, predicates(field.phrase, rest)))
    values = two(scope, field.attribute.values)
    return Condition("either", " or ".join(f"{field.sql} = {literal(v)}" for v in values), *holds(scope, field, values))


def differs(scope: Scope, field: Field) -> Condition:
    value = scope.pick(field.attribute.values)
    phrase, form = holds(scope, field, [value])
    if form == "be":
        phrase = f"not {phrase}"
    elif form == "have" and scope.chance(0.6):
        phrase, form = scope.say(f"[[that do not have|without|not having]] {phrase}"), "after"
    else:
        shown = typed_value(scope, field, value)
        phrase, form = scope.say(f"whose {field.phrase} is [[not|not|not|other than|anything but]] {shown}"), "after"
    return Condition("differs", f"{field.sql} != {literal(value)}", phrase, form)


def matches(scope: Scope, field: Field) -> Condition:
    """Part of a text value. LIKE ignores case in SQLite and not in DuckDB; each dialect's own reading counts."""
    value = str(scope.pick(field.attribute.values))
    if not (parts := re.findall(r"[A-Za-z]{3,}", value)) or field.attribute.flag:
        return equals(scope, field)
    kind, part = scope.pick(
        [(scope.say("[[word|word|string|phrase]]"), scope.pick(parts))] * 2
        + [("letter", scope.pick(parts[0])), ("substring", value[1:4])]
    )
    verbs, pattern = ("contains", "containing"), f"%{part}%"
    if scope.chance(0.25):
        kind, part = scope.pick([("letter", value[0]), ("substring", value[:3])])
        verbs, pattern = ("starts with", "starting with"), f"{part}%"
    elif scope.chance(0.12):
        kind, part, verbs, pattern = "letter", value[-1], ("ends with", "ending in"), f"%{value[-1]}"
    if not part.isalpha():
        raise Unsuitable
    part = scope.say(f"[[the {kind} |the {kind} |]][['{part}'|\"{part}\"|'{part}'|{part}]]")
    forms: Forms = [
        (f"whose {field.phrase} {verbs[0]} {part}", "after"),
        (f"{article(field.phrase)} {verbs[1]} {part}", "have"),
    ]
    if verbs[0] == "contains":
        forms += [(f"{part} in [[their|its|the]] {field.phrase}", "have")]
        forms += [(f"whose {field.phrase} [[has|includes|is like]] {part}", "after")]
    return Condition("matches", f"{field.sql} like '{pattern}'", *one_of(scope, forms))


def compares(scope: Scope, field: Field, operator: str = "", threshold: float | None = None) -> Condition:
    attribute, name = field.attribute, field.phrase
    operator = operator or scope.pick([">", "<", ">=", "<="], [6, 4, 1, 0 if attribute.year else 0.7])
    threshold = _threshold(scope, field) if threshold is None else threshold
    sql, number = f"{field.sql} {operator} {threshold}", spoken(scope, threshold, 0.15)
    if attribute.year:
        return Condition("compares", sql, *happened(scope, field, f"{_TIMES[operator]} {threshold}"))
    rest = scope.say(_COMPARISONS[operator]).format(number)
    forms = predicates(name, rest) + [(f"{_COUNTS[operator]} {number} {name}", "have")] * 3 * (singular(name) != name)
    if attribute.adjectives and "=" not in operator:
        forms += [(f"{attribute.adjectives.comparative[operator == '<']} than {number}", "be")] * 3
    if counted := re.fullmatch(r"(\w+) (?:capacity|count)|(population)", attribute.phrase):
        forms += [(f"{_COUNTS[operator]} {number} {plural(counted[1]) if counted[1] else 'people'}", "have")] * 2
    if attribute.phrase == "age":
        forms += [(f"{rest} [[years old|years of age]]", "be"), (f"[[aged |]]{rest}", "be")]
    return Condition("compares", sql, *one_of(scope, forms))


def between(scope: Scope, field: Field) -> Condition:
    low, high = sorted(two(scope, [_threshold(scope, field) for _ in range(4)]))
    rest = scope.say(f"[[between {low} and {high}|between {low} and {high}|from {low} to {high}]]")
    words = happened(scope, field, rest) if field.attribute.year else one_of(scope, predicates(field.phrase, rest))
    return Condition("between", f"{field.sql} between {low} and {high}", *words)


def missing(scope: Scope) -> Condition:
    field = scope.field(lambda a: a.column.missing)
    name = field.phrase
    if scope.chance(0.65):
        forms: Forms = [(f"whose {name} is [[missing|unknown|null]]", "after")]
        forms += [(f"no {name}[[| recorded]]", "have"), (f"without {article(name)}", "after")]
        return Condition("missing", f"{field.sql} is null", *one_of(scope, forms))
    forms = [(f"whose {name} is [[known|not missing|not null]]", "after"), (f"a [[recorded|known]] {name}", "have")]
    return Condition("present", f"{field.sql} is not null", *one_of(scope, forms))


def dated(scope: Scope) -> Condition:
    field = scope.field(lambda a: a.column.kind == "date")
    days = sorted({value[:10] for value in field.attribute.values if re.match(r"\d{4}-\d\d-\d\d", value)})
    day = scope.pick(days)
    several_years = days[0][:4] != days[-1][:4]
    kind = scope.say("month", "day", "before", "after", *["year"] * 2 * several_years)
    if kind in ("year", "month"):
        number = day[:4] if kind == "year" else day[5:7]
        sql = f"{kind}({field.sql}) = {int(number)}"
        if scope.desk.schema.dialect == "sqlite":
            sql = f"strftime('{_SQLITE_DATE_PARTS[kind]}', {field.sql}) = '{number}'"
        month = f"{calendar.month_name[int(day[5:7])]}{' of any year' * several_years}"
        words = f"in {number if kind == 'year' else month}"
    else:
        sql = f"date({field.sql}) { {'day': '=', 'before': '<', 'after': '>'}[kind] } '{day}'"
        words = f"{'on' if kind == 'day' else kind} {day}"
    return Condition(kind, sql, *happened(scope, field, words))


def against_other_rows(scope: Scope) -> Condition:
    """Compares a row with the average, or with every row of a kind, or with some of them."""
    field, inner = scope.field(lambda a: a.measure), Scope(scope.entity, scope.desk, scope.rng)
    inner.use(field.attribute)
    operator, name = scope.pick(">><"), field.phrase
    others = [] if scope.chance(0.55) and field.attribute.amount else [simple(inner)]
    if not others:
        function, rival = "avg", scope.say(f"[[average|the average|the average {name}|the overall average]]")
    elif others[0].form == "name":
        function, rival = "max", inner.the(others, one=True)
    else:
        every = scope.chance(0.6)
        function = "max" if every == (operator == ">") else "min"
        rival = scope.say(f"all {inner.rows(others)}" if every else f"[[some|at least one]] {inner.rows(others, True)}")
        if scope.chance(0.35):
            rival = f"the {'maximum' if function == 'max' else 'minimum'} {name} of {inner.rows(others)}"
    forms = predicates(name, scope.say(_COMPARISONS[operator]).format(rival))
    forms.append((f"a {'[[higher|greater]]' if operator == '>' else '[[lower|smaller]]'} {name} than {rival}", "have"))
    if field.attribute.adjectives:
        forms += [(f"{field.attribute.adjectives.comparative[operator == '<']} than {rival}", "be")] * 3
    sql = f"{field.sql} {operator} ({inner.query([f'{function}({field.sql})'], others).sql})"
    return Condition("scalar_subquery", sql, *one_of(scope, forms), weight=2)


def extreme(scope: Scope) -> Condition:
    """Every row that has the highest value, or the lowest."""
    field, function = scope.field(lambda a: a.measure), scope.pick(["max", "max", "min"])
    size = "[[highest|largest|maximum]]" if function == "max" else "[[lowest|smallest|minimum]]"
    sql = f"{field.sql} = ({Query((f'{function}({field.sql})',), scope.entity.table.sql).sql})"
    return Condition("scalar_subquery", sql, scope.say(f"the {size} {field.phrase}"), "have", weight=2)


def spoken(scope: Scope, number: float, share: float) -> str:
    return _NUMBER_WORDS[int(number)] if number in range(1, 11) and scope.chance(share) else str(number)


def two(scope: Scope, values: list) -> list:
    first = scope.pick(values)
    return [first, scope.pick([value for value in values if value != first])]


def _threshold(scope: Scope, field: Field) -> int | float:
    exact = field.attribute.year or field.attribute.column.kind == "text"
    return round_number(float(scope.pick(field.attribute.values)), 12 if exact else scope.pick([1, 2, 2]))
