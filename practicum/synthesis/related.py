"""Filters on a row by the rows of other tables that it is joined to."""

from dataclasses import replace

from practicum.synthesis import conditions
from practicum.synthesis.phrases import one_of
from practicum.synthesis.query import Condition
from practicum.synthesis.scope import Scope, Unsuitable, article

_LINKS = "[[in|in|of|of|for|from|at|by|on|with|associated with|belonging to|linked to|involved in|used by|assigned to]]"
_VERBS = (("had", "have"), ("used", "use"), ("took part in", "take part in"), ("received", "receive"), ("got", "get"))


def through(scope: Scope, far: Scope, condition: Condition | None = None, with_own: bool = False) -> Condition:
    """A filter on `far`, the scope that was last reached, worded as one on this scope's rows."""
    own = condition or _telling(far)
    if own.form != "name" and own.kind != "scalar_subquery" and _unmistakable(scope, far, own) and scope.chance(0.3):
        return own  # the other table goes unnamed
    where = [own, conditions.simple(far)] if with_own else [own]
    sql = " and ".join(f"({part.sql})" if with_own and part.kind == "either" else part.sql for part in where)
    single = own.form == "name" or scope.chance(0.55)
    rows = far.the(where, one=True) if own.form == "name" else far.rows(where, single)
    if single and own.form != "name":
        rows = scope.say(article(rows), article(rows), f"[[the|the|some|any]] {rows}")
    joined = replace(own, sql=sql, kind=own.kind if not with_own else "both")
    if scope.relation.to_many and scope.chance(0.6):
        if scope.chance(0.3):
            relative = "who" if scope.entity.personal else "that"
            return replace(joined, phrase=f"{relative} {scope.pick(_VERBS)[0]} {rows}", form="after")
        return replace(joined, phrase=rows, form="have")
    return replace(joined, phrase=f"{scope.say(_LINKS)} {rows}", form="be")


def anywhere(scope: Scope, share: float, *odds: float) -> list[Condition]:
    """Filters with these odds. In that share of the cases, the first is on a related table."""
    where = conditions.some(scope, *odds)
    if where and scope.entity.relations and scope.chance(share):
        where[0] = through(scope, scope.reach(lambda relation: True))
    return where


def has_rows(scope: Scope, negated: bool) -> Condition:
    """That some, or no, rows of another table refer to this one."""
    options = [r for r in scope.entity.relations if not r.route[0].upward and not r.role and len(r.route) <= 2]
    relation = scope.pick(options, [option.target.interest for option in options])
    step, schema = relation.route[0], scope.desk.schema
    child, far = schema.table(step.join.child), Scope(relation.target, scope.desk, scope.rng)
    where = [_telling(far)] if scope.chance(0.45) else []
    reference, key = child.column(step.join.column), scope.entity.table.column(step.join.key)
    filters = [part.sql if part.kind != "either" else f"({part.sql})" for part in where]
    if negated and reference.missing:  # one NULL would make NOT IN false for every row
        filters.append(f"{schema.spell(child, reference)} is not null")
    inner = (
        f"select {schema.spell(child, reference)} from {child.sql}{' where ' * bool(filters)}{' and '.join(filters)}"
    )
    sql = f"{schema.spell(scope.entity.table, key)} {'not ' * negated}in ({inner})"
    one, many, (past, verb) = far.rows(where, one=True), far.rows(where), scope.pick(_VERBS)
    relative = "who" if scope.entity.personal else scope.say("[[that|which]]")
    if where and where[0].form == "name":
        forms = [(f"{'not ' * negated}{scope.say(_LINKS)} {far.the(where, one=True)}", "be")]
        forms += [(f"{relative} {'do not have' if negated else 'have'} {far.the(where, one=True)}", "after")] * 2
    elif negated:
        forms = [(f"no [[{one}|{many}]]", "have"), (f"not {_LINKS} any {one}", "be")]
        forms += [(f"without [[any {one}|any {many}|{many}|{article(one)}]]", "after")]
        forms += [(f"{relative} [[do not|did not|don't]] [[have|{verb}]] [[any {many}|{article(one)}]]", "after")] * 2
        forms += [(f"{relative} [[never|have never|have not]] {past} [[any {one}|{article(one)}]]", "after")]
    else:
        forms = [(f"[[some {many}|at least one {one}|any {one}|{many}|{article(one)}]]", "have")] * 2
        forms += [(f"{relative} [[|have ]]{past} [[some {many}|{article(one)}]]", "after")]
    return Condition("has_none" if negated else "has_some", sql, *one_of(scope, forms), weight=2)


def _telling(far: Scope) -> Condition:
    """People mostly pick out related rows by name."""
    if (label := far.entity.label) and label.values and far.chance(0.4):
        return conditions.equals(far, far.use(label))
    condition = conditions.simple(far)
    if any(attribute.key and condition.sql.startswith(f"{attribute.sql} ") for attribute in far.entity.attributes):
        raise Unsuitable  # the referring column would do, with no join
    return condition


def _unmistakable(scope: Scope, far: Scope, condition: Condition) -> bool:
    used = next((a for a in far.entity.attributes if condition.sql.startswith(f"{a.sql} ")), None)
    own = {phrase for attribute in scope.entity.attributes for phrase in attribute.wordings}
    return bool(used and own.isdisjoint(used.wordings) and not scope.relation.role and not used.adjectives)
