"""Plausible wrong versions of a query, for episodes that show how to recover from an error."""

import random
import re

from practicum.environments.sql.schema import QUOTED, Schema, literal

_TOKEN = re.compile(rf"{QUOTED}|\w+")


def mistakes(query: str, question: str, schema: Schema, rng: random.Random) -> list[str]:
    """In random order. Some may still run: the caller keeps one that does not."""
    tables = sorted(table.sql for table in schema.tables)
    columns = sorted({column.sql for table in schema.tables for column in table.columns})
    wrong = []
    for token in _TOKEN.finditer(query):
        name = token.group()
        if name.startswith("'"):
            text = name[1:-1].replace("''", "'")
            slips = [text.lower(), text.title(), *(word for word in text.split() if word in question)]
            others = [literal(slip) for slip in slips if slip != text] * 4
        elif name in tables:
            others = [rng.choice(tables)]
        elif name in columns:
            others = [rng.choice(columns), f"{rng.choice(tables)}.{name}"][: 1 + (query[token.start() - 1] != ".")]
        else:
            continue
        wrong += [query[: token.start()] + other + query[token.end() :] for other in others]
    omissions = [
        (r" join \S+ on \S+ = \S+", ""),
        (r" group by \S+", ""),
        (r" group by \S+ having ", " where "),
        (r"\b(?:avg|max|min)\((\S+)\) from \S+\)", r"\1)"),
        (r"\)$", ""),
    ]
    wrong += [re.sub(part, rest, query, count=1) for part, rest in omissions] * 2
    rng.shuffle(wrong)
    return [candidate for candidate in wrong if candidate != query]
