"""Questions whose answer is some of a table's rows."""

import re
from dataclasses import replace
from typing import Any

from practicum.environments.sql.english import plural, singular
from practicum.synthesis import conditions, related
from practicum.synthesis.phrases import round_number
from practicum.synthesis.query import Condition
from practicum.synthesis.scope import Draft, Field, Scope, Unsuitable
from practicum.synthesis.sentences import (
    DIFFERENT,
    HIGH,
    LOW,
    SHOW,
    ask,
    ask_count,
    ask_for,
    columns,
    direction,
    first_lower,
    in_order,
)

_MAX_LISTED_TABLE_ROWS = 10_000  # in a larger table few filters leave a short list


def counting(scope: Scope) -> Draft:
    return counted(scope, conditions.some(scope, 4.5, 4.5, 2))


def lookup(scope: Scope) -> Draft:
    key = conditions.equals(scope, scope.field(lambda a: a.names_a_row, label_odds=8))
    fields = scope.fields(5, 3, 0.6)
    return ask_for(scope, fields, [key], one=True), scope.query([field.sql for field in fields], [key])


def listing(scope: Scope) -> Draft:
    fields = scope.fields(2, 4, 2, 0.3)
    return ask_for(scope, fields, []), scope.query([field.sql for field in fields])


def sorting(scope: Scope) -> Draft:
    where, fields = related.anywhere(scope, 0.4, 5, 1.3), scope.fields(5, 3, 1.3)
    descending, shown = scope.chance(0.5), [field for field in fields if not field.attribute.key]
    by = scope.pick(shown) if shown and scope.chance(0.35) else scope.field(lambda a: a.sortable or scope.chance(0.15))
    unsaid = fields == [by] and not by.attribute.sortable
    descending &= by.attribute.sortable or scope.chance(0.4)
    tail = in_order(scope, "" if unsaid else by.phrase, descending, by)
    unique = fields == [by] and scope.chance(0.2)
    question = ask_for(scope, fields, where, tail=tail, lead=f"{scope.say(DIFFERENT)} " * unique)
    if not unique and scope.chance(0.15):
        question = scope.say(f"{ask_for(scope, fields, where)} [[Sort|Order|List]] [[them|the results]]{tail}.")
        question = question.replace(", sorted", "").replace(", ordered", "")
    select = [field.sql for field in fields]
    order = {"rank_by": by.sql, "direction": direction(scope, descending, by)}
    return question, scope.query(select, where, distinct=unique, **order)


def filtering(scope: Scope) -> Draft:
    return listed(scope, conditions.some(scope, 0, 6, 3.5, 0.3))


def ranking(scope: Scope) -> Draft:
    by = scope.field(lambda a: a.sortable)
    where, fields = related.anywhere(scope, 0.25, 5, 1), scope.fields(6, 3, 0.7)
    descending, limit = scope.chance(0.6), scope.pick([1, 2, 3, 5], [16, 0.5, 2, 1])
    one, number = limit == 1, conditions.spoken(scope, limit, 0.4)
    extreme = f"the {scope.say(HIGH if descending else LOW)} {by.phrase}"
    if by.attribute.year or by.attribute.column.kind == "date":
        extreme = scope.say(f"the {'[[latest|most recent]]' if descending else 'earliest'} {by.phrase}")
    elif singular(by.phrase) != by.phrase and scope.chance(0.6):
        extreme = scope.say(f"the {'most' if descending else '[[fewest|least]]'} {by.phrase}")
    best = Condition("rank", "", extreme, "have")
    if by.attribute.adjectives and scope.chance(0.6):
        best = Condition(
            "rank", "", scope.pick(by.attribute.adjectives.superlative[not descending].split("/")), "before"
        )
    if scope.chance(0.12):
        fields.append(by)
    described = [best, *where] if best.form == "before" else [*where, best]
    if one and scope.entity.relations and not where and scope.chance(0.2):
        parent = scope.reach(lambda relation: not relation.to_many)
        fields = parent.fields(3, 1)
        owner = scope.say(f"the {parent.one} [[of|with|that has]] the {scope.rows(described, one)}")
        question = ask(scope, f"the {columns(scope, fields)} of {owner}", len(fields) > 1)
    elif one:
        question = ask_for(scope, fields, described, one)
    else:
        rows = scope.say(f"the [[top |]]{number} {scope.rows(described)}", f"the top {number} {scope.rows(described)}")
        question = ask(scope, f"the {columns(scope, fields, True)} of {rows}", several=True)
    ranked = {"rank_by": by.sql, "direction": direction(scope, descending, by), "limit": limit}
    return question, scope.query([field.sql for field in fields], where, **ranked)


def distinct(scope: Scope) -> Draft:
    field = scope.field(lambda a: a.categorical or (a.column.kind == "text" and scope.chance(0.3)))
    where, things = related.anywhere(scope, 0.2, 5, 3), plural(field.phrase)
    different, rows = scope.say(DIFFERENT), scope.the(where)
    if scope.chance(0.55):
        counted_fields = [field, scope.field(lambda a: a.categorical)] if scope.chance(0.07) else [field]
        things = " and ".join(plural(each.phrase) for each in counted_fields)
        of = scope.say(f" [[of|for|among|in]] {rows}") if where or scope.chance(0.6) else ""
        question = scope.say(
            f"How many {different} {things} [[are there|are there|are used|exist]]{of}?",
            f"How many [[{different} |{different} |]]{things} do {rows} have?",
            f"Count the number of {different} {things}{of}.",
            ask(scope, f"the number of {different} {things}{of}"),
        )
        return question, scope.query([f"count(distinct {each.sql})" for each in counted_fields], where)
    question = ask_for(scope, [field], where, lead=f"{different} ")
    if not where and scope.chance(0.3):
        question = ask(scope, scope.say(f"[[all|the|all the]] {different} {things}"), several=True)
    return question, scope.query([field.sql], where, distinct=True)


def side_by_side(scope: Scope) -> Draft:
    """Columns of a table beside those of a related one."""
    far = scope.reach(lambda relation: len(relation.route) <= 2)
    ours, theirs = scope.fields(4, 1), far.fields(4, 1)
    if any(field.attribute.key for field in theirs) or scope.entity.table.rows > _MAX_LISTED_TABLE_ROWS:
        raise Unsuitable
    own, other = columns(scope, ours, True), columns(scope, theirs, True)
    tail, order = "", dict[str, Any]()
    if scope.chance(0.15):
        by, descending = scope.pick(ours + theirs), scope.chance(0.5)
        tail = in_order(scope, by.phrase, descending, by)
        order = {"rank_by": by.sql, "direction": direction(scope, descending, by)}
    both = scope.say(
        f"the {own} of [[|the |all ]]{scope.many} and the {other} of [[their|the|the corresponding]] {far.many}",
        f"the {own} of {scope.many} and the {other} of the {far.many} they [[have|belong to|are in|are linked to]]",
        f"[[each|every]] {scope.one}'s {own} [[and|with|along with]] [[its|the]] {far.one} {other}",
        f"the {scope.one} {own} and [[|the |the corresponding ]]{far.one} {other}",
    )
    question = ask(scope, both + tail, several=True)
    if scope.chance(0.15):
        question = (
            f"For each {scope.one}, {first_lower(ask(scope, f'the {own} and the {other} of its {far.one}{tail}'))}"
        )
    return question, scope.query([field.sql for field in ours + theirs], **order)


def of_related(scope: Scope, far: Scope) -> Draft:
    """Columns of a related table, for rows that are picked out here."""
    where, fields = conditions.some(scope, 0, 5, 1), far.fields(4, 1.3)
    if any(field.attribute.key for field in fields):
        raise Unsuitable
    own = {phrase for attribute in scope.entity.attributes for phrase in attribute.wordings}
    fields = [replace(f, phrase=f"{far.one} {f.phrase}") if f.phrase in own | {"name"} else f for f in fields]
    question = ask_for(scope, fields, where, one=where[0].form == "name")
    return question, scope.query([field.sql for field in fields], where)


def set_operation(scope: Scope) -> Draft:
    operation = scope.pick(["intersect", "except", "union"], [6, 3, 1])
    far = scope.reach(lambda relation: relation.to_many) if scope.entity.relations and scope.chance(0.5) else None
    fields = scope.fields(4, 1) if far else [scope.field(lambda a: a.categorical and not a.flag)]
    first, second = _contrasting(far or scope)
    wanted, rows = columns(scope, fields, True), far or scope
    left, right = rows.rows([first]), rows.rows([second])
    if scope.chance(0.35) and first.form == second.form == "be":
        right = second.phrase
    linked = {
        "intersect": f"[[both {left} and|both {left} and|{left} and also|{left} as well as|{left} and]] {right}",
        "except": f"{left} but [[not|no|never]] {right}",
        "union": f"[[either |]]{left} or {right}",
    }[operation]
    if far:
        question = ask_for(scope, fields, [Condition("", "", scope.say(linked), "have")])
    else:
        thing = scope.say(f"the {wanted} [[that have|with|shared by|used by|of]] {linked}")
        question = scope.say(ask(scope, thing, several=True), f"Which {wanted} have {linked}?", f"{SHOW} {thing}.")
    select = [field.sql for field in fields]
    return question, scope.query(select, [first], set_operation=operation, other=scope.query(select, [second]))


def _contrasting(scope: Scope) -> tuple[Condition, Condition]:
    """Two conditions on one column, which no row meets at once."""
    field = scope.field(lambda a: not a.key and (a.categorical or a.measure or a.names_a_row))
    values = conditions.two(scope, field.attribute.values)
    if field.attribute.measure and not (field.attribute.categorical and scope.chance(0.6)):
        low, high = sorted(round_number(float(value), 4 if field.attribute.year else 2) for value in values)
        pair = [conditions.compares(scope, field, ">", high), conditions.compares(scope, field, "<", low)]
        scope.rng.shuffle(pair)
        return pair[0], pair[1]
    return conditions.equals(scope, field, values[0]), conditions.equals(scope, field, values[1])


def unmatched_values(scope: Scope) -> Draft:
    """The values of a column that no row with a related row has."""
    field, some = scope.field(lambda a: a.categorical and not (a.key or a.flag)), related.has_rows(scope, False)
    other = scope.query([field.sql], [some])
    nothing = re.sub(r"^(?:\w+ )*?(?:some|any|an?|at least one) ", "", some.phrase)
    thing = scope.say(f"the {plural(field.phrase)} [[with no|that have no|without any|that do not have any]] {nothing}")
    if some.form != "have" or "where" in some.sql:
        raise Unsuitable
    return ask(scope, thing, several=True), scope.query([field.sql], set_operation="except", other=other)


def counted(scope: Scope, where: list[Condition]) -> Draft:
    return ask_count(scope, where), scope.query(["count(*)"], where)


def listed(scope: Scope, where: list[Condition], fields: list[Field] | None = None) -> Draft:
    if scope.entity.table.rows > _MAX_LISTED_TABLE_ROWS and len(where) < 3:
        return counted(scope, where)
    fields, unique = fields or scope.fields(6, 3, 1), scope.chance(0.07)
    question = ask_for(scope, fields, where, lead=f"{scope.say(DIFFERENT)} " * unique)
    return question, replace(scope.query([field.sql for field in fields], where), distinct=unique)
