"""The kinds of question, and how often people ask each. A kind builds a query and its wording together."""

from collections.abc import Callable
from dataclasses import replace

from practicum.environments.sql.english import meanings
from practicum.synthesis import about_groups, about_rows, conditions, related
from practicum.synthesis.catalog import Attribute
from practicum.synthesis.naming import plural_noun
from practicum.synthesis.phrases import round_number
from practicum.synthesis.query import Condition
from practicum.synthesis.scope import Draft, Field, Scope, Unsuitable
from practicum.synthesis.sentences import ask, ask_for

_ABSENT_COLUMNS = """blood type, shoe size, favorite color, tax rate, profit margin, warranty period, loyalty tier,
    carbon footprint, credit limit, password, eye color, insurance premium, humidity, satisfaction score, zodiac sign,
    battery life, barcode, marital status, twitter handle, refund policy, calorie content, dress code, slogan,
    voltage, parking fee, mascot, shelf life, churn risk, horoscope, noise level, wingspan, interest rate"""
_ABSENT_TABLES = """volcano, spaceship, recipe, lawsuit, podcast, glacier, patent, vaccine, coupon, satellite, dinosaur,
    warehouse, poem, subscription, earthquake, painting, mortgage, webinar, lighthouse, beehive"""
_STRANGERS = """Atlantis, Springfield, Zephyr, Marlowe, Northgate, Orion, Kestrel, Avalon, Blue Harbor, Juniper, Ortega,
    Silver Creek, Nakamura, Helios, Redwood, Quinn, Okafor, Lindqvist, Mount Vernon, Delta Nine, amber, premium"""


def join(scope: Scope) -> Draft:
    return _across(scope, scope.reach(lambda relation: len(relation.route) == 1))


def two_hops(scope: Scope) -> Draft:
    return _across(scope, scope.reach(lambda relation: len(relation.route) > 1))


def negation(scope: Scope) -> Draft:
    if scope.entity.relations and scope.chance(0.12):
        return about_rows.unmatched_values(scope)
    if scope.entity.relations and scope.chance(0.7):
        return _anything(scope, [related.has_rows(scope, negated=True)])
    # Whether "is not X" includes missing values is open to argument, so such columns are left out.
    field = scope.field(lambda a: (a.categorical or a.names_a_row) and not (a.column.missing or a.flag or a.key))
    return _anything(scope, [conditions.differs(scope, field), *conditions.some(scope, 5, 1)])


def subquery(scope: Scope) -> Draft:
    if scope.entity.relations and scope.chance(0.15):
        far = scope.reach(lambda relation: True)
        return _anything(scope, [related.through(scope, far, conditions.extreme(far))])
    if scope.entity.relations and scope.chance(0.35):
        return _anything(scope, [related.has_rows(scope, negated=False)])
    return _anything(scope, [conditions.against_other_rows(scope), *conditions.some(scope, 6, 1)])


def dates(scope: Scope) -> Draft:
    return _anything(scope, [conditions.dated(scope), *conditions.some(scope, 3, 1)])


def missing_values(scope: Scope) -> Draft:
    return _anything(scope, [conditions.missing(scope), *conditions.some(scope, 3, 1)])


def empty(scope: Scope) -> Draft:
    """The right answer is that there are none."""
    field = scope.field(lambda a: a.amount or (a.column.kind == "text" and (a.categorical or a.names_a_row)))
    if field.attribute.amount:
        beyond = round_number(2 * abs(max(map(float, field.attribute.values))) + 1, 1)
        where = [conditions.compares(scope, field, ">", beyond)]
    elif field.attribute.flag or field.attribute.measure or scope.desk.values.like(stranger := _one(scope, _STRANGERS)):
        raise Unsuitable
    else:
        where = [conditions.equals(scope, field, stranger)]
    question, query = (about_rows.counted if scope.chance(0.3) else about_rows.listed)(scope, where)
    return question, replace(query, expects="nothing")


def unanswerable(scope: Scope) -> Draft:
    """It asks for a column or a table that the data lacks."""
    schema, absent = (
        scope.desk.schema,
        _one(scope, _ABSENT_TABLES if (table := scope.chance(0.25)) else _ABSENT_COLUMNS),
    )
    names = schema.names
    names += [column.description for owner in schema.tables for column in owner.columns if column.description]
    if any(meanings(absent.split()[0]) & meanings(name) for name in [*names, *(term.name for term in schema.terms)]):
        raise Unsuitable
    where = [] if table else conditions.some(scope, 1, 1)
    if table:
        scope.one, scope.many = absent, plural_noun(absent)
        question = scope.say(about_rows.counted(scope, [])[0], ask(scope, f"the names of all {scope.many}", True))
    else:
        field = Field(Attribute(scope.entity.table.columns[0], "", {absent: 1}, []), absent)
        question = ask_for(scope, [field], where, one=bool(where) and where[0].form == "name")
    return question, replace(scope.query([absent], where), expects="abstention")


# Each with its share of the problems.
CATEGORIES: dict[str, tuple[Callable[[Scope], Draft], int]] = {
    "count": (about_rows.counting, 6),
    "lookup": (about_rows.lookup, 4),
    "list": (about_rows.listing, 4),
    "sort": (about_rows.sorting, 5),
    "filter": (about_rows.filtering, 8),
    "distinct": (about_rows.distinct, 5),
    "aggregate": (about_groups.aggregate, 7),
    "ranking": (about_rows.ranking, 8),
    "grouping": (about_groups.grouping, 8),
    "frequency": (about_groups.frequency, 8),
    "having": (about_groups.having, 5),
    "join": (join, 11),
    "two_hops": (two_hops, 4),
    "side_by_side": (about_rows.side_by_side, 3),
    "negation": (negation, 6),
    "set_operation": (about_rows.set_operation, 4),
    "subquery": (subquery, 4),
    "double_counting": (about_groups.double_counting, 1),
    "dates": (dates, 1),
    "missing_values": (missing_values, 1),
    "empty": (empty, 2),
    "unanswerable": (unanswerable, 2),
}


def _across(scope: Scope, far: Scope) -> Draft:
    if scope.chance(0.15):
        return about_rows.of_related(scope, far)
    return _anything(scope, [related.through(scope, far, with_own=scope.chance(0.1)), *conditions.some(scope, 3, 1)])


def _anything(scope: Scope, where: list[Condition]) -> Draft:
    summable = any(attribute.amount for attribute in scope.entity.attributes)
    kinds = [about_rows.listed, about_rows.counted, about_groups.aggregated]
    return scope.pick(kinds, [6, 2.5, 1.5 * summable])(scope, where)


def _one(scope: Scope, options: str) -> str:
    return " ".join(scope.pick(options.split(",")).split())
