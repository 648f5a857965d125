"""The ways to ask for columns, counts and orders, whatever the rows."""

from collections.abc import Sequence

from practicum.environments.sql.english import plural
from practicum.synthesis.query import Condition
from practicum.synthesis.scope import Field, Scope

SHOW = "[[Show|Show|List|List|Find|Find|Return|Give|Give me|Tell me|Display|Get|Please show]]"
HIGH = "[[highest|highest|largest|greatest|maximum|biggest|most|top]]"
LOW = "[[lowest|lowest|smallest|minimum|least]]"
DIFFERENT = "[[different|different|distinct|distinct|unique]]"


def series(scope: Scope, items: Sequence[str]) -> str:
    *first, last = items
    return f"{', '.join(first)}{scope.say('[[,|]]') * (len(first) > 1)} and {last}" if first else last


def columns(scope: Scope, fields: Sequence[Field], several_rows: bool = False) -> str:
    phrases = [field.phrase for field in fields]
    if len(fields) > 1 and [field.attribute.phrase for field in fields[:2]] == ["first name", "last name"]:
        phrases[:2] = [scope.say("[[first and last name|full name|first name, last name]]")]
    if several_rows and scope.chance(0.65):
        phrases = [plural(phrase) for phrase in phrases]
    return series(scope, phrases)


def ask(scope: Scope, thing: str, several: bool = False) -> str:
    verb = "are" if several and scope.chance(0.9) else "is"
    return scope.say(f"What {verb} {thing}?", f"{SHOW} {thing}.")


def first_lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def then_show(scope: Scope, question: str, wanted: str, one: bool) -> str:
    """Two requests in one question."""
    return f"{question} " + scope.say(f"{SHOW} [[the|{'its' if one else 'their'}]] {wanted}.")


def ask_for(
    scope: Scope, fields: Sequence[Field], where: Sequence[Condition], one: bool = False, tail: str = "", lead: str = ""
) -> str:
    """For these columns of the rows that pass. `lead` goes before the columns, and `tail` ends the sentence."""
    wanted, sentence = lead + columns(scope, fields, not one), scope.sentence(where, one)
    several, named = len(fields) > 1 or not one, len(fields) == 1 and fields[0].attribute is scope.entity.label
    if named and not any(part.form == "name" for part in where) and scope.chance(0.3):
        if sentence and not lead and scope.chance(0.6):
            return scope.say(f"[[Which|Which|What]] {sentence}{tail}?")
        return ask(scope, f"the {lead}{scope.rows(where, one)}{tail}", several)
    if sentence and not tail and scope.chance(0.14):
        return then_show(scope, f"Which {sentence}?", wanted, one)
    if len(where) == 1 and (owner := _owner(where[0])) and not (tail or lead or one) and scope.chance(0.25):
        things = scope.many if named else f"{wanted} of the {scope.many}"
        verb = scope.say("[[have|have|use|offer|include]]")
        return scope.say(
            f"[[Which|What]] {things} does {owner} {verb}?", ask(scope, f"the {things} that {owner} has", True)
        )
    if where and scope.chance(0.07):
        return f"For {scope.the(where, one)}, {first_lower(ask(scope, f'the {wanted}{tail}', several))}"
    if all(part.form not in ("before", "name") for part in where) and scope.one not in wanted and scope.chance(0.12):
        rest = scope.rows(where).removeprefix(scope.many).replace("whose", "with the") if where else ""
        return ask(scope, scope.say(f"[[the|all|all the]] {scope.one} {wanted}{rest}{tail}"), several)
    rows = scope.the(where, one)
    if not where and scope.chance(0.2):
        rows = scope.say(f"[[each|every]] {scope.one}")
    if one and " " not in rows.strip("'\"") and scope.chance(0.2):
        return ask(scope, f"{rows}'s {wanted}", several)
    if one and len(fields) == 1 and not fields[0].attribute.measure and scope.chance(0.25):
        return scope.say(f"[[Which|What]] {wanted} [[is {rows} in|does {rows} have|is used by {rows}]]?")
    if one and len(fields) == 1 and (forms := fields[0].attribute.adjectives) and forms.plain and scope.chance(0.3):
        return f"How {forms.plain} is {rows}?"
    return ask(scope, scope.say(f"the {wanted} [[of|of|of|of|for]] {rows}{tail}"), several)


def ask_count(scope: Scope, where: Sequence[Condition]) -> str:
    if (sentence := scope.sentence(where)) and scope.chance(0.55):
        return f"How many {sentence}?"
    if len(where) == 1 and where[0].form == "be" and scope.chance(0.4):
        owner = _owner(where[0])
        return f"How many {scope.many} " + (f"does {owner} have?" if owner else f"are there {where[0].phrase}?")
    rows = scope.rows(where)
    return scope.say(
        *[f"How many {rows} [[are there|are there|do we have|exist|are listed|are there in total]]?"] * 2,
        f"Count the [[number of |number of |]]{rows}.",
        *[ask(scope, scope.say(f"the [[number|number|total number|count]] of {rows}"))] * 2,
    )


def _owner(condition: Condition) -> str | None:
    """What the rows belong to, in a phrase such as "of the team Ajax"."""
    link, _, owner = condition.phrase.partition(" ")
    return (
        owner if condition.form == "be" and condition.kind == "equals" and link in ("of", "for", "in", "at") else None
    )


def in_order(scope: Scope, phrase: str, descending: bool, field: Field | None = None) -> str:
    """The end of a sentence, with the space or comma before it."""
    way = "descending" if descending else "ascending"
    ends = ("high", "low") if descending else ("low", "high")
    options = [f" in {way} order [[of|of|by]] [[|the |their ]]{phrase}"] * 3
    options += [f"[[,|]] [[sorted|ordered]] by {phrase} [[{way}|in {way} order|in {way} order]]"] * 2
    if field and not field.attribute.sortable:
        letters = scope.say("[[reverse|descending]] alphabetical") if descending else "alphabetical"
        own = f" of {phrase}" if phrase else ""
        options = (
            options * bool(phrase) + [f" in {letters} order{own}", f", [[sorted|ordered]] in {letters} order{own}"] * 2
        )
        options += [f", [[sorted|ordered]] alphabetically{own.replace(' of', ' by', 1)}"] * (not descending)
        return scope.say(*options)
    options += [f", [[sorted|ordered]] by {phrase} from [[{ends[0]} to {ends[1]}|{ends[0]}est to {ends[1]}est]]"]
    options += [f"[[,|]] [[sorted by|ordered by|in order of]] [[|their ]]{phrase}"] * 2 * (not descending)
    if field and field.attribute.adjectives:
        high, low = (words.split("/")[0] for words in field.attribute.adjectives.superlative)
        first, last = (high, low) if descending else (low, high)
        options += [f", [[sorted |ordered |]]from [[the |]]{first} to {last}"] * 2
    return scope.say(*options)


def direction(scope: Scope, descending: bool, field: Field | None = None) -> str:
    """SQLite would put missing values first."""
    missing = field and field.attribute.column.missing and scope.desk.schema.dialect == "sqlite"
    return "desc" if descending else "asc nulls last" if missing else "asc"
