"""Questions whose answer is computed over rows: totals, and groups to describe, rank or filter."""

from dataclasses import dataclass

from practicum.environments.sql.english import plural, singular
from practicum.synthesis import conditions, related
from practicum.synthesis.phrases import round_number
from practicum.synthesis.query import Condition
from practicum.synthesis.scope import Draft, Field, Scope, Unsuitable
from practicum.synthesis.sentences import (
    HIGH,
    LOW,
    SHOW,
    ask,
    ask_count,
    columns,
    first_lower,
    in_order,
    series,
    then_show,
)

_FUNCTIONS = {
    "avg": "[[average|average|average|mean]]",
    "sum": "[[total|total|total|sum of|combined]]",
    "max": "[[maximum|maximum|highest|largest|greatest|max]]",
    "min": "[[minimum|minimum|lowest|smallest|min]]",
}
_MAX_GROUPS = 1000


@dataclass
class _Groups:
    sql: str
    fields: list[Field]  # shown for each
    one: str
    owner: Scope | None = None  # if they are the rows of a related table

    @property
    def select(self) -> list[str]:
        return [field.sql for field in self.fields]

    @property
    def self_evident(self) -> bool:
        """Whether "which one" needs no word on what to show."""
        return not self.owner or [field.attribute for field in self.fields] == [self.owner.entity.label]


def aggregated(scope: Scope, where: list[Condition], functions: tuple[str, ...] = (*_FUNCTIONS,)) -> Draft:
    select, wanted = _measures(scope, functions)
    rows = scope.say(f"[[of|of|of|for|across|among|in]] {scope.the(where)}")
    question = ask(scope, f"the {wanted} {rows}", len(select) > 1)
    if scope.chance(0.08):
        select, question = ["count(*)", *select], f"{ask_count(scope, where)[:-1]}, and what is their {wanted}?"
    elif where and scope.chance(0.1):
        question = scope.say(f"[[For|Among]] {scope.the(where)}, {first_lower(ask(scope, f'the {wanted}'))}")
    elif len(select) == 1 and select[0].startswith("sum") and scope.chance(0.5):
        things = wanted.removeprefix("sum of ").partition(" ")[2].removeprefix("number of ")
        things = "people" if things == "population" else things
        if things == "people" or singular(things) != things:
            question = scope.say(f"How many {things} [[are there in|live in|are in]] {scope.the(where)}[[| in total]]?")
            question = question if things == "people" else question.replace("live in", "are there in")
    return question, scope.query(select, where)


def aggregate(scope: Scope) -> Draft:
    return aggregated(scope, conditions.some(scope, 4, 5, 1.3))


def grouping(scope: Scope) -> Draft:
    groups, where = _groups(scope), conditions.some(scope, 6, 1)
    each, tail, order = scope.say(f"[[each|each|each|every|each different]] {groups.one}"), "", {}
    if scope.chance(0.6) or not any(attribute.amount for attribute in scope.entity.attributes):
        select, rows = ["count(*)"], scope.rows(where)
        wanted = scope.say(f"[[number|number|number|count|total number]] of {rows}")
        direct = [f"How many {rows} [[are there for|are in|are there in|are from|belong to]] {each}?"] * 2
        direct += [f"How many {rows} does {each} have?", f"For {each}, how many {rows} are there?"]
        direct += [f"Count the [[number of |]]{rows} [[for|in|of]] {each}."]
    else:
        select, wanted = _measures(scope, (*_FUNCTIONS,))
        if scope.chance(0.18):
            select, rows = ["count(*)", *select], scope.rows(where)
            both = f"How many {rows} are there [[in|for]] {each}[[,|]] and what is [[their|the]] {wanted}?"
            wanted = scope.say(f"[[number of {rows} and their {wanted}|{wanted} and number of {rows}]]")
            direct = [both]
        else:
            wanted, direct = wanted + (f" of {scope.rows(where)}" if where or scope.chance(0.6) else ""), []
        direct += [ask(scope, scope.say(f"the {wanted} [[for|with|of|in]] different {plural(groups.one)}"))]
    shown = columns(scope, groups.fields, True)
    if len(select) == 1 and scope.chance(0.08):
        descending = scope.chance(0.6)
        tail, direct = in_order(scope, wanted.partition(" of ")[0], descending), []
        order = {"rank_by": select[0], "direction": "desc" if descending else "asc"}
    direct += [
        ask(scope, scope.say(f"the {wanted} [[for {each}|in {each}|of {each}|per {groups.one}|by {groups.one}]]{tail}"))
    ] * 2
    direct += [f"For {each}, {first_lower(ask(scope, f'the {wanted}{tail}'))}"]
    named = scope.say(f"[[|different |different ]]{shown}[[| of {scope.many}]]")
    if groups.owner:
        named = scope.say(f"[[{shown} of {each}|{shown} of {plural(groups.one)}|{groups.one} {shown}]]")
    options = [
        ask(
            scope,
            scope.say(f"the {named} and the [[|corresponding ]]{wanted}[[|| for each| in each| they have]]{tail}"),
            True,
        ),
        ask(scope, scope.say(f"the {named}[[, and| along with| and]] the {wanted} [[for|in|of]] each{tail}"), True),
        f"For {each}, {first_lower(ask(scope, f'the {shown} and the {wanted}{tail}', True))}",
    ]
    if not tail:
        options.append(then_show(scope, scope.say(*direct), f"{shown} and the {wanted.partition(' of ')[0]}", False))
    question = scope.say(*options, *direct * groups.self_evident)
    select = groups.select + select
    return question, scope.query(select, where, group=groups.sql, **order)


def frequency(scope: Scope) -> Draft:
    """The group with the most rows, or with the highest total."""
    groups = _groups(scope)
    where = conditions.some(scope, 7, 1) if groups.owner else related.anywhere(scope, 0.4, 6, 1)
    descending, limit, rows = scope.chance(0.78), scope.pick([1, 3], [14, 1]), scope.rows(where)
    if by_count := scope.chance(0.8) or not any(attribute.amount for attribute in scope.entity.attributes):
        most = "[[most|most|most number of|largest number of|greatest number of|highest number of]]"
        least = "[[fewest|least|least number of|smallest number of|lowest number of]]"
        rank_by, extreme = "count(*)", scope.say(f"the {most if descending else least} {rows}")
    else:
        field, function = scope.field(lambda a: a.amount), scope.pick(["avg", "sum"])
        rank_by = f"{function}({field.sql})"
        extreme = scope.say(f"the {HIGH if descending else LOW} {_FUNCTIONS[function]} {field.phrase}")
        extreme += f" of {rows}" if where or scope.chance(0.4) else ""
    has = scope.say("[[has|has|has|had|is used by|is shared by|is involved in|appears in]]" if by_count else "has")
    shown, select = columns(scope, groups.fields), groups.select
    if limit > 1:
        top = scope.say(f"the [[top |]][[3|three]] {plural(groups.one)} [[with|that have]] {extreme}")
        question = ask(scope, top if groups.self_evident else f"the {shown} of {top}", several=True)
    else:
        best = scope.say(f"the {groups.one} [[with|with|that {has}|that {has}|having]] {extreme}")
        which = scope.say(f"[[Which|Which|What]] {groups.one} {has} {extreme}?")
        options = [which, which, ask(scope, best)] * groups.self_evident
        if groups.owner:
            options += [ask(scope, f"the {shown} of {best}", len(select) > 1)] * 4 + [
                then_show(scope, which, shown, True)
            ]
        if by_count and groups.self_evident:
            common = f"{'most' if descending else 'least'} [[common|common|frequent|popular|frequently used]]"
            options += [
                ask(scope, scope.say(f"the {common} {groups.one} [[of|among|across|for]] {scope.the(where)}"))
            ] * 3
            options += [f"Which {groups.one} is [[the |]]{common} among {rows}?"]
            options += [f"Which {groups.one} do [[the |]]most {rows} [[have|come from|use]]?"] * descending
        question = scope.say(*options)
        if by_count and scope.chance(0.08):
            question += scope.say(f" [[Also give|Also show|And what is]] the number of {scope.many}.")
            select = [*select, rank_by]
    ranked = {"rank_by": rank_by, "direction": "desc" if descending else "asc", "limit": limit}
    return question, scope.query(select, where, group=groups.sql, **ranked)


def having(scope: Scope) -> Draft:
    groups, where = _groups(scope), conditions.some(scope, 7, 1)
    if scope.chance(0.8) or not any(attribute.amount for attribute in scope.entity.attributes):
        size = scope.pick([1, 2, 2, 2, 3, 3, 4, 5, 10, round_number(scope.entity.table.rows // 12 + 1, 1)])
        operator, words = scope.pick(
            [(">", "[[more than|more than|over]] {}"), (">=", "[[at least {}|at least {}|{} or more]]")] * 4
            + [("<", "[[fewer|less]] than {}"), ("=", "[[exactly|only]] {}"), ("<=", "at most {}")]
        )
        size += operator in (">=", "<") and size == 1
        test = f"count(*) {operator} {size}"
        enough = f"{scope.say(words).format(conditions.spoken(scope, size, 0.55))} {scope.rows(where, size == 1)}"
    else:
        field, function = scope.field(lambda a: a.amount), scope.pick(["avg", "avg", "sum"])
        bound, operator = round_number(float(scope.pick(field.attribute.values))), scope.pick(">><")
        test, side = f"{function}({field.sql}) {operator} {bound}", "[[above|greater than|more than|over]]"
        side = side if operator == ">" else "[[below|less than]]"
        enough = scope.say("[[an average|average]]" if function == "avg" else "a total")
        enough = scope.say(f"{enough} {field.phrase} {side} {bound}") + (f" among {scope.rows(where)}" if where else "")
    many, shown = plural(groups.one), columns(scope, groups.fields, True)
    passing = scope.say(f"[[the |]]{many} [[with|with|that have|that have|having|which have|shared by]] {enough}")
    passing = passing if test.startswith("count") else passing.replace("shared by", "with")
    which = f"Which {many} have {enough}?"
    options = [which, ask(scope, passing, True), scope.say(f"{SHOW} {passing}.")] * groups.self_evident
    if groups.owner:
        options += [ask(scope, f"the {shown} of {passing}", True)] * 4 + [then_show(scope, which, shown, False)]
    question, select = scope.say(*options), groups.select
    if test.startswith("count") and scope.chance(0.1):
        question += scope.say(f" [[Also give|Also show|List them with]] the number of {scope.many}.")
        select = [*select, "count(*)"]
    return question, scope.query(select, where, group=groups.sql, having=test)


def double_counting(scope: Scope) -> Draft:
    """A total over rows that each match several rows of another table."""
    if scope.chance(0.4):
        return aggregated(scope, [related.has_rows(scope, negated=False)], ("sum", "sum", "avg"))
    far = scope.reach(lambda relation: relation.to_many)
    return aggregated(scope, [related.through(scope, far)], ("sum", "sum", "avg"))


def _groups(scope: Scope) -> _Groups:
    """By one of the table's own columns, or by the rows of a table that it refers to or is linked with."""
    if scope.entity.relations and scope.chance(0.5):
        owner = scope.reach(lambda relation: relation.route[-1].upward and len(relation.route) <= 2)
        key = owner.entity.table.column(scope.relation.route[-1].join.key)
        if scope.chance(0.2):
            field = owner.field(lambda a: a.categorical and not a.key)
            unique = field.sql == field.attribute.column.sql  # no other table has such a column
            return _Groups(
                field.sql, [field], field.phrase if unique and scope.chance(0.6) else f"{owner.one} {field.phrase}"
            )
        if owner.entity.table.rows > 10 * _MAX_GROUPS:
            raise Unsuitable
        return _Groups(scope.desk.schema.spell(owner.entity.table, key), owner.fields(5, 3, 1), owner.one, owner)
    field = scope.field(lambda a: a.categorical and a.column.distinct <= _MAX_GROUPS)
    return _Groups(field.sql, [field], field.phrase)


def _measures(scope: Scope, functions: tuple[str, ...]) -> tuple[list[str], str]:
    """One or more functions of one column, or one each of two."""
    field = scope.field(lambda a: a.amount)
    odds = [2 if name == "avg" else 1 for name in functions]
    chosen = list(dict.fromkeys(scope.pick(functions, odds) for _ in range(scope.pick([1, 2, 3], [7, 3, 0.8]))))
    names = [scope.say(_FUNCTIONS[name]) for name in chosen]
    if (forms := field.attribute.adjectives) and chosen in (["max"], ["min"]) and scope.chance(0.25):
        names = [forms.superlative[chosen == ["min"]].split("/")[0]]
    if len(chosen) == 2 and scope.chance(0.35):
        other = scope.field(lambda a: a.amount)
        words = scope.say(f"{names[0]} {field.phrase} and [[the |]]{names[1]} {other.phrase}")
        return [f"{chosen[0]}({field.sql})", f"{chosen[1]}({other.sql})"], words
    return [f"{name}({field.sql})" for name in chosen], f"{series(scope, names)} {field.phrase}"
