"""The ways to say that a column has a value, and to type that value."""

import re
from typing import cast

from practicum.environments.sql.english import DEMONYMS, SEXES
from practicum.synthesis.query import Form
from practicum.synthesis.scope import Field, Scope, Unsuitable, article

Forms = list[tuple[str, str]]  # wordings, each with its `Form`
_PLACE = re.compile(r"country|nation|citizen|city|town|state|region|continent|location|district|county|area|origin")


def round_number(value: float, digits: int = 2) -> int | float:
    """As people choose thresholds."""
    rounded = float(f"{value:.{digits}g}")
    return int(rounded) if rounded.is_integer() else rounded


def holds(scope: Scope, field: Field, values: list) -> tuple[str, Form]:
    """That the column has one of these values. Where the value shows which column is meant, it often goes unsaid."""
    attribute, name, first = field.attribute, field.phrase, str(values[0])
    if attribute.flag:
        quality = re.sub(r"^(is|has|if) | (yn|flag|or not)$", "", attribute.phrase)
        if first.lower()[0] in "yt1":
            return one_of(scope, [(quality, "before"), (quality, "be")])
        return one_of(scope, [(f"non-{quality}", "before"), (f"not {quality}", "be")])
    if re.search("sex|gender", attribute.phrase) and first.lower() in SEXES and len(values) == 1 and scope.chance(0.75):
        return one_of(scope, [(SEXES[first.lower()], "before")] * 3 + [(SEXES[first.lower()], "be")])
    shown = scope.say(f"[[||either ]]{' or '.join(typed_value(scope, field, value) for value in values)}")
    shown = shown.removeprefix("either ") if len(values) == 1 else shown
    if attribute.year:
        return happened(scope, field, f"in [[||the year |year ]]{shown}")
    forms: Forms = [
        *[(f"whose {name} is {shown}", "after")] * 2,
        (f"[[where the|for which the]] {name} is {shown}", "after"),
        (f"[[|the ]]{name} {shown}", "have"),
        (f"[[{article(name)} of {shown}|{shown} as the {name}|the {shown} {name}]]", "have"),
    ]
    if name.endswith(" by"):
        return scope.say(f"{name} {shown}"), "be"
    if isinstance(values[0], str) and not attribute.measure:
        link = "[[in|in|from|from|located in]]" if _PLACE.search(attribute.phrase) else "[[of|in|in|with|for|on]]"
        forms += [(f"{link} [[{name} {shown}|the {name} {shown}|the {shown} {name}]]", "be")] * 2
        if attribute is scope.entity.label:
            return one_of(scope, forms[:4] + [(shown, "name")] * 9)
        holders = [found for found in scope.desk.values.like(first) if found.table == scope.entity.table.name]
        if len(first) > 2 and {found.column for found in holders} == {attribute.column.name}:
            forms += [(f"{link} {shown}", "be")] * 5 + [(shown, "before")] * 2 * attribute.categorical
            forms += [(DEMONYMS[first], "before")] * 3 if first in DEMONYMS and len(values) == 1 else []
            forms += [(shown, "name")] * 3 * attribute.names_a_row
    return one_of(scope, forms)


def happened(scope: Scope, field: Field, when: str) -> tuple[str, Form]:
    forms = predicates(
        field.phrase, when.removeprefix("in ") if field.attribute.year and "or after" not in when else when
    )
    stem = re.sub(r"\b(year|date|time|datetime|of|at|on)\b", "", field.attribute.phrase).split()
    if "birth" in stem:
        forms += [(f"born {when}", "be")] * 6
    elif verb := next((word for word in stem if re.search(r"ed$|^built$|^sent$|^made$|^left$", word)), None):
        forms += [(f"{verb} {when}", "be")] * 6
    elif field.attribute.adjectives:  # it is the table's only time
        verb = f"{stem[0].removesuffix('e')}ed " if stem and len(stem[0]) < 8 else ""
        forms += [(f"[[|{verb}|{verb}|held |made |recorded ]]{when}", "be")] * 5
    return one_of(scope, forms)


def predicates(name: str, rest: str) -> Forms:
    after = f"[[whose|whose|whose|where the|for which the]] {name} is {rest}"
    return [(after, "after"), (f"{name} {rest}", "have"), (f"{article(name)} {rest}", "have")]


def one_of(scope: Scope, forms: Forms) -> tuple[str, Form]:
    phrase, form = scope.pick(forms)
    return scope.say(phrase), cast(Form, form)


def typed_value(scope: Scope, field: Field, value: object) -> str:
    """As someone would type it: perhaps quoted, in another letter case, or with a slip."""
    if not isinstance(value, str) or field.attribute.measure:
        return str(round_number(value, 12) if isinstance(value, float) else value)
    typed, at = value, scope.rng.randrange(1, max(2, len(value) - 1))
    if scope.chance(0.15):
        typed = value.title() if value.islower() or value.isupper() else value.lower()
    elif scope.chance(0.06):
        typed = scope.say(value[:at] + value[at + 1 :], value[:at] + value[at : at + 2][::-1] + value[at + 2 :])
    if len(value) < 4 or {found.text for found in scope.desk.values.like(typed)} != {value}:
        typed = value
    if re.search(r"[][|{}]", typed):
        raise Unsuitable  # it would be read as a choice of wordings
    if re.fullmatch(r"\w+(?:[ -]\w+){0,2}", typed) and len(typed) > 1 and scope.chance(0.65):
        return typed
    return f'"{typed}"' if "'" in typed or scope.chance(0.55) else f"'{typed}'"
