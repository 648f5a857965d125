"""Plausible wrong versions of a query, for episodes that show how to recover from an error."""

import random
import re

from practicum.environments.sql.schema import Schema, words

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+""")


def mistakes(query: str, schema: Schema, rng: random.Random) -> list[str]:
    """In random order. Some may still run: the caller keeps one that does not."""
    tables = {table.sql for table in schema.tables}
    columns = {column.sql: column.name for table in schema.tables for column in table.columns}
    wrong = []
    for token in _TOKEN.finditer(query):
        name = token.group()
        if name in tables:
            others = sorted(tables - {name}) or [name[:-1]]
        elif name in columns:
            parts = words(columns[name])
            others = ["_".join(parts), "".join(parts), parts[-1], parts[0], rng.choice(sorted(columns))]
        else:
            continue
        wrong.append(query[: token.start()] + rng.choice(others) + query[token.end() :])
    if " join " in query:
        wrong += [re.sub(r" join \S+ (using \(\S+\)|on \S+ = \S+)", "", query, count=1)] * 2
    rng.shuffle(wrong)
    return wrong
