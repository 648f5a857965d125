"""What people might call a table or a column: spelt out, shortened, reordered or by a synonym."""

import re
from dataclasses import dataclass

from practicum.environments.sql.english import ABBREVIATIONS, SYNONYMS, plural, singular, words

Wordings = dict[str, float]  # with their odds; the first is the plain one

_KNOWN = {
    *ABBREVIATIONS,
    *(word for phrase in (*SYNONYMS, *ABBREVIATIONS.values()) for word in phrase.split()),
    *("code", "time", "count", "no", "first", "last", "unit", "base", "full", "home", "web", "site"),
}
_FILLER = re.compile(r"^(?:ref|tbl|dim|fact|is|has|if|other) | (?:code|name|yn|flag|details|value|in \w+|\d)$")
_VAGUE = {"id", "name", "code", "type", "of", "to", "in", "by", "for", "per", "number", "total", "is", "first", "last"}
_MASS_NOUNS = {"data", "equipment", "information", "inventory", "news", "stock", "traffic", "weather"}


@dataclass(frozen=True)
class Adjectives:
    """Those that imply a column. Each tuple holds the words for its high end, then for its low end."""

    comparative: tuple[str, str]
    superlative: tuple[str, str]  # alternatives are separated by a slash
    plain: str = ""  # as in "how old"


_LARGE = Adjectives(("larger", "smaller"), ("largest/biggest", "smallest"), "large")
_RECENT = Adjectives(("later", "earlier"), ("most recent/latest/newest/last", "earliest/first"))
_ADJECTIVES = {
    "birth|born|birthday": Adjectives(("younger", "older"), ("youngest", "oldest")),
    "age": Adjectives(("older", "younger"), ("oldest/eldest", "youngest"), "old"),
    "price|cost|fee|charge": Adjectives(
        ("more expensive", "cheaper"), ("most expensive/costliest", "cheapest/least expensive"), "expensive"
    ),
    "weight": Adjectives(("heavier", "lighter"), ("heaviest", "lightest"), "heavy"),
    "height|altitude|elevation": Adjectives(("taller", "shorter"), ("tallest/highest", "shortest/lowest"), "tall"),
    "length|duration|distance": Adjectives(("longer", "shorter"), ("longest", "shortest"), "long"),
    "area|size|capacity": _LARGE,
    "population": Adjectives(("more populous", "less populous"), ("most populous/most populated", "least populous")),
    "speed|velocity": Adjectives(("faster", "slower"), ("fastest", "slowest"), "fast"),
    "rating|stars|score": Adjectives(("better", "worse"), ("best/top rated", "worst/lowest rated")),
    "salary|wage": Adjectives(("better paid", "worse paid"), ("best paid/highest paid", "lowest paid")),
}


def adjectives_for(phrase: str, temporal: bool) -> Adjectives | None:
    found = next((forms for names, forms in _ADJECTIVES.items() if re.search(rf"\b({names})\b", phrase)), None)
    return found or (_RECENT if temporal else None)


def table_wordings(name: str) -> Wordings:
    """In the singular."""
    plain = singular(re.sub(r"^(?:ref|tbl|dim|fact) ", "", _spelt_out(name, set())))
    if plain.split()[-1] in _MASS_NOUNS:
        return {f"{plain} record": 1}
    plain = "person" if plain == "people" else plain
    wordings: Wordings = {plain: 6}
    _add(wordings, _synonyms(plain), 1)
    if len(parts := plain.split()) > 1:
        _add(wordings, [part for part in (parts[-1], parts[0]) if part not in _VAGUE and len(part) > 3][:1], 4)
    return wordings


def plural_noun(one: str) -> str:
    return "people" if one == "person" else plural(one)


def column_wordings(name: str, table: str, nouns: set[str], description: str) -> Wordings:
    """`nouns` are the words of all the tables' names."""
    whole, owner = _spelt_out(name, nouns), {singular(word) for word in _spelt_out(table, set()).split()}
    if re.fullmatch(rf"{re.escape(table[0].lower())} ?(name|id)", whole):
        whole = whole[1:].strip()
    parts = whole.split()
    while len(parts) > 1 and singular(parts[0]) in owner:
        parts = parts[1:]
    plain = " ".join(parts)
    wordings: Wordings = {plain: 5}
    _add(wordings, [whole], 1.5)
    _add(wordings, [" ".join(words(name))], 0.5)
    _add(wordings, ["name"] if singular(plain) in owner else [], 5)
    trimmed = plain if (shorter := _FILLER.sub("", plain)) in _VAGUE or len(shorter) < 3 else shorter
    _add(wordings, [trimmed], 3)
    _add(wordings, _synonyms(trimmed), 2)
    _add(wordings, _reordered(trimmed), 1.5)
    if len(parts) > 1 and parts[-1] != "id":
        _add(wordings, [part for part in (parts[0], parts[-1]) if part not in _VAGUE and len(part) > 3], 1)
    _add(wordings, [description] if 0 < len(description.split()) <= 6 else [], 5)
    return wordings


def unambiguous(everyones: list[Wordings]) -> list[Wordings]:
    """Each keeps its plain wording, and those that no other has."""
    return [
        {
            phrase: odds
            for place, (phrase, odds) in enumerate(own.items())
            if not place or not any(phrase in other for other in everyones if other is not own)
        }
        for own in everyones
    ]


def _add(wordings: Wordings, phrases: list[str], odds: float) -> None:
    for phrase in phrases:
        wordings[phrase] = wordings.get(phrase, 0) + odds / len(phrases)


def _spelt_out(name: str, nouns: set[str]) -> str:
    return " ".join(ABBREVIATIONS.get(part, part) for word in words(name) for part in _unglued(word, nouns))


def _unglued(word: str, nouns: set[str]) -> list[str]:
    """`clubname` is two words, and `surname` one."""
    known = _KNOWN | nouns
    if word not in known and singular(word) not in known:
        for cut in range(3, len(word) - 1):
            if word[:cut] in known and singular(word[cut:]) in known:
                return [word[:cut], word[cut:]]
    return [word]


def _synonyms(phrase: str) -> list[str]:
    parts = phrase.split()
    return SYNONYMS.get(phrase) or [
        " ".join([*parts[:at], other, *parts[at + 1 :]])
        for at, part in enumerate(parts)
        for other in SYNONYMS.get(part, [])
        if other not in parts and " " not in other
    ]


def _reordered(phrase: str) -> list[str]:
    if counted := re.fullmatch(r"number (?:of )?(.+)|(.+) count", phrase):
        things = plural(counted[1] or counted[2])
        return [f"number of {things}", things]
    if turned := re.fullmatch(r"(.+) of (.+)", phrase):
        return [f"{turned[2]} {turned[1]}"]
    if turned := re.fullmatch(r"(?:date|amount) (\w+)", phrase):
        return [f"{turned[1]} {phrase.split()[0]}"]
    if turned := re.fullmatch(r"(\w{3,}) (date|year|time|type|name|form|level|rate|cost|code|status)", phrase):
        return [f"{turned[2]} of {turned[1]}"] * (turned[1] not in _VAGUE)
    return [f"number of {phrase}"] if singular(phrase) != phrase and phrase not in ("details", "comments") else []
