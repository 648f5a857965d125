"""The kinds of question. Each builds a query and its wording together, from whatever table it is given."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from practicum.synthesis import conditions
from practicum.synthesis.catalog import Attribute, Link
from practicum.synthesis.query import Condition, Query
from practicum.synthesis.scope import Field, Scope

Draft = tuple[str, Query]

_AGGREGATES = {
    "avg": ("average", "mean"),
    "sum": ("total", "sum of the"),
    "max": ("highest", "largest", "maximum"),
    "min": ("lowest", "smallest", "minimum"),
}
_NUMBER_WORDS = {1: "one", 2: "two", 3: "three", 5: "five"}
_MAX_LISTED_TABLE_ROWS = 10_000  # in a larger table few filters leave a short list


def lookup(scope: Scope) -> Draft:
    key = conditions.equals(scope, scope.field(lambda a: a.names_a_row))
    fields = [scope.field(lambda a: True) for _ in range(scope.pick([1, 1, 2]))]
    wanted = " and ".join(field.phrase for field in fields)
    question = _ask(scope, f"the {wanted} of the {scope.rows([key], one=True)}", plural=len(fields) > 1)
    return question, scope.query([field.sql for field in fields], [key])


def filtering(scope: Scope) -> Draft:
    return _count_or_list(scope, conditions.some(scope, 0, 2, 2, 2))


def aggregate(scope: Scope) -> Draft:
    return _aggregated(scope, conditions.some(scope, 1, 4, 4, 1))


def grouping(scope: Scope, through: Link | None = None) -> Draft:
    group = scope.field(lambda a: a.groupable or (through and a.names_a_row), through)
    where = conditions.some(scope, 2, 3, 1)
    if scope.rng.random() < 0.25:
        size = conditions.round_number(
            int(scope.entity.table.rows / group.attribute.column.distinct * scope.rng.random())
        )
        question = scope.say(
            f"Which {group.phrase} values have more than {size} {scope.rows(where)}?",
            f"List each {group.phrase} that has over {size} {scope.rows(where)}.",
        )
        return question, scope.query([group.sql], where, group=group.sql, having=f"count(*) > {size}")
    sql, words = _statistic(scope, where)
    question = scope.say(
        f"For each {group.phrase}, what is the {words}?",
        f"Show each {group.phrase} with its {words}.",
        f"Per {group.phrase}, give the {words}.",
        f"Break down the {words} by {group.phrase}.",
    )
    return question, scope.query([group.sql, sql], where, group=group.sql)


def ranking(scope: Scope) -> Draft:
    direction = scope.say("desc", "desc", "asc")
    extreme = scope.say(*_AGGREGATES["max" if direction == "desc" else "min"][:2])
    limit = scope.pick([1, 1, 1, 2, 3, 5])
    number = scope.say(str(limit), _NUMBER_WORDS[limit])
    in_order = f", {extreme} first" if limit > 1 else ""
    if scope.rng.random() < 0.5:
        shown, measure = (
            scope.field(lambda a: a.names_a_row or a.column.kind == "text"),
            scope.field(lambda a: a.measure),
        )
        where, rank_by, group = conditions.some(scope, 2, 3, 1), measure.sql, ""
        rows = f"{scope.entity.one} that has" if limit == 1 else f"{number} {scope.entity.many} that have"
        question = _ask(scope, f"the {shown.phrase} of the {rows} the {extreme} {measure.phrase}{in_order}")
        if where:
            question = _among(scope, where, question)
    else:
        shown = scope.field(lambda a: a.categorical and not a.column.missing)
        where, group = conditions.some(scope, 2, 3), shown.sql
        rank_by, words = _statistic(scope, where, ("avg", "sum"))
        which = f"{shown.phrase} has" if limit == 1 else f"{number} {shown.phrase} values have"
        question = f"{scope.say('Which', 'What')} {which} the {extreme} {words}{in_order}?"
    if scope.dialect == "sqlite" and direction == "asc":
        direction += " nulls last"
    return question, scope.query([shown.sql], where, group=group, rank_by=rank_by, direction=direction, limit=limit)


def distinct(scope: Scope) -> Draft:
    return _different(scope, scope.field(lambda a: a.categorical), conditions.some(scope, 1, 4, 2))


def dates(scope: Scope) -> Draft:
    return _count_or_aggregate(scope, [conditions.dated(scope), *conditions.some(scope, 2, 2, 1)])


def missing_values(scope: Scope) -> Draft:
    return _count_or_list(scope, [conditions.missing(scope), *conditions.some(scope, 2, 3, 1)])


def join(scope: Scope) -> Draft:
    link = scope.join(scope.entity.parents)
    if scope.rng.random() < 0.15:
        return grouping(scope, link)
    return _count_or_aggregate(scope, [conditions.simple(scope, link), *conditions.some(scope, 1, 1)])


def two_hops(scope: Scope) -> Draft:
    """From a row to its parent's parent, or from one parent to another through the rows that link them."""
    near = scope.join(scope.entity.parents)
    far = scope.join([*near.parent.parents, *(link for link in scope.entity.parents if link is not near)])
    if far.child is near.parent:
        far = replace(far, role=f"{near.role}'s {far.role}")
        return _count_or_aggregate(scope, [conditions.simple(scope, far)])
    if scope.rng.random() < 0.5:
        return _count(scope, [conditions.simple(scope, near), conditions.simple(scope, far)])
    return _different(scope, scope.field(_is_text, near), [conditions.simple(scope, far)])


def negation(scope: Scope) -> Draft:
    if scope.rng.random() < 0.5:
        return _count_or_list(scope, [conditions.has_child(scope, negated=True)])
    # Whether "is not X" includes missing values is open to argument, so such columns are left out.
    excluded = conditions.differs(scope, scope.field(lambda a: a.categorical and not a.column.missing))
    return _count_or_aggregate(scope, [excluded, *conditions.some(scope, 2, 2, 1)])


def set_operation(scope: Scope) -> Draft:
    field = scope.field(lambda a: a.categorical)
    first, second = conditions.simple(scope), conditions.simple(scope)
    left, right = scope.rows([first]), scope.rows([second])
    operation, among = scope.pick(
        [
            ("intersect", scope.say(f"both among {left} and among {right}", f"among {left} and also among {right}")),
            ("except", scope.say(f"among {left} but never among {right}", f"among {left} but not among {right}")),
            ("union", scope.say(f"either among {left} or among {right}", f"among {left} or else among {right}")),
        ]
    )
    question = scope.say(f"Which {field.phrase} values occur {among}?", f"List each {field.phrase} found {among}.")
    return question, scope.query(
        [field.sql], [first], set_operation=operation, other=scope.query([field.sql], [second])
    )


def subquery(scope: Scope) -> Draft:
    if scope.rng.random() < 0.5:
        return _count_or_list(scope, [conditions.has_child(scope, negated=False)])
    return _count_or_list(scope, [conditions.against_all_rows(scope), *conditions.some(scope, 1, 1)])


CATEGORIES: dict[str, Callable[[Scope], Draft]] = {
    "lookup": lookup,
    "filter": filtering,
    "aggregate": aggregate,
    "grouping": grouping,
    "ranking": ranking,
    "distinct": distinct,
    "dates": dates,
    "missing_values": missing_values,
    "join": join,
    "two_hops": two_hops,
    "negation": negation,
    "set_operation": set_operation,
    "subquery": subquery,
}


def _ask(scope: Scope, thing: str, plural: bool = False) -> str:
    verb = "are" if plural else "is"
    return scope.say(
        f"What {verb} {thing}?", f"Find {thing}.", f"Give me {thing}.", f"Show {thing}.", f"Tell me {thing}."
    )


def _count(scope: Scope, where: Sequence[Condition]) -> Draft:
    rows = scope.rows(where)
    filters = rows.removeprefix(scope.entity.many)
    question = scope.say(
        f"How many {scope.entity.many} are there{filters}?",
        f"Count the {rows}.",
        _ask(scope, f"the number of {rows}"),
        f"Look at the {rows}. How many are there?",
    )
    return question, scope.query(["count(*)"], where)


def _count_or_list(scope: Scope, where: Sequence[Condition]) -> Draft:
    if scope.entity.table.rows > _MAX_LISTED_TABLE_ROWS or scope.rng.random() < 0.5:
        return _count(scope, where)
    label = scope.field(lambda a: a.names_a_row)
    thing = f"the {label.phrase} of {scope.say('all', 'the')} {scope.rows(where)}"
    return scope.say(f"List {thing}.", _ask(scope, thing)), scope.query([label.sql], where)


def _count_or_aggregate(scope: Scope, where: Sequence[Condition]) -> Draft:
    return (_count if scope.rng.random() < 0.55 else _aggregated)(scope, where)


def _aggregated(scope: Scope, where: Sequence[Condition]) -> Draft:
    measures = [_measure(scope, tuple(_AGGREGATES)) for _ in range(scope.pick([1, 1, 1, 1, 2]))]
    wanted, rows, plural = " and ".join(f"the {words}" for _, words in measures), scope.rows(where), len(measures) > 1
    question = scope.say(
        _ask(scope, f"{wanted} {scope.say('of', 'for', 'across')} {rows}", plural),
        _among(scope, where, _ask(scope, wanted, plural)),
    )
    return question, scope.query([sql for sql, _ in measures], where)


def _among(scope: Scope, where: Sequence[Condition], question: str) -> str:
    """Puts the filters before the question."""
    return f"{scope.say('Among', 'For', 'Considering')} {scope.rows(where)}, {question[0].lower()}{question[1:]}"


def _measure(scope: Scope, functions: Sequence[str]) -> tuple[str, str]:
    field, function = scope.field(lambda a: a.amount), scope.pick(functions)
    return f"{function}({field.sql})", f"{scope.say(*_AGGREGATES[function])} {field.phrase}"


def _statistic(scope: Scope, where: Sequence[Condition], functions: Sequence[str] = (*_AGGREGATES,)) -> tuple[str, str]:
    if scope.rng.random() < 0.45:
        return "count(*)", f"{scope.say('number', 'count')} of {scope.rows(where)}"
    sql, words = _measure(scope, functions)
    return sql, f"{words} {scope.say('of', 'for', 'across')} {scope.rows(where)}"


def _different(scope: Scope, field: Field, where: Sequence[Condition]) -> Draft:
    values = f"{scope.say('different', 'distinct', 'unique')} {field.phrase} values"
    rows = scope.rows(where)
    if scope.rng.random() < 0.55:
        question = scope.say(f"How many {values} are there among {rows}?", f"Count the {values} of {rows}.")
        return question, scope.query([f"count(distinct {field.sql})"], where)
    question = scope.say(
        f"List the {values} of {rows}.",
        _ask(scope, f"the {values} among {rows}", plural=True),
        f"List the {field.phrase} of {rows}, without repeats.",
    )
    return question, scope.query([field.sql], where, distinct=True)


def _is_text(attribute: Attribute) -> bool:
    return attribute.column.kind == "text"
