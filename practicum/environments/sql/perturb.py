"""A copy of the data with the same schema, keys and kinds of values, on which coincidences break.

Keys stay, so joins still match. Every other column is redrawn by itself from its own values, and
tables that nothing refers to lose rows.
"""

import math
import random
from contextlib import closing

from practicum.environments.sql.engines import connect
from practicum.environments.sql.schema import Column, Database, Schema, Table, literal, quote
from practicum.hashing import seed_of

_MAX_ROWS = 100_000
_PRIME = 2**31 - 1
_ROW = '"practicum row"'


def write_perturbed(database: Database, schema: Schema) -> None:
    sqlite = schema.dialect == "sqlite"
    with closing(connect(schema.dialect, database.perturbed)) as connection:
        connection.execute(f"attach {literal(database.original)} as source" + ("" if sqlite else " (read_only)"))
        for table in schema.tables:
            referenced = schema.referenced_columns(table)
            stride = 1 if referenced else math.ceil(table.rows / _MAX_ROWS) or 1
            numbered = f"select row_number() over () - 1 as {_ROW}, * from source.{quote(table.name)}"
            connection.execute(
                f'create temp table "practicum pool" as select * from ({numbered}) where {_ROW} % {stride} = 0'
            )
            connection.execute(f'update "practicum pool" set {_ROW} = {_ROW} / {stride}')
            if sqlite:
                connection.execute(f'create index "practicum index" on "practicum pool"({_ROW})')
            size = math.ceil(table.rows / stride) or 1
            fixed = referenced | set(table.primary_key)
            columns = ", ".join(
                f"{quote(c.name) if c.name in fixed else _redrawn(table, c, size)} as {quote(c.name)}"
                for c in table.columns
            )
            kept = "true" if referenced else f"{_ROW} % 5 != 2"
            connection.execute(
                f'create table {quote(table.name)} as select {columns} from "practicum pool" as base '
                f"where {kept} order by {_ROW}"
            )
            connection.execute('drop table "practicum pool"')
        if sqlite:
            ends = {end for join in schema.joins for end in ((join.child, join.column), (join.parent, join.key))}
            for number, (name, column) in enumerate(sorted(ends)):
                connection.execute(f'create index main."practicum index {number}" on {quote(name)}({quote(column)})')


def _redrawn(table: Table, column: Column, size: int) -> str:
    rng = random.Random(seed_of(table.name, column.name))
    a, b, c, d = (rng.randrange(1, _PRIME) for _ in range(4))
    row = f"base.{_ROW}"
    if column.unique:  # a permutation keeps it unique
        while math.gcd(a, size) != 1:
            a += 1
        donor = f"({row} * {a} + {b}) % {size}"
    else:
        donor = f"(({row} * {a} + {b}) % {_PRIME}) * (({row} * {c} + {d}) % {_PRIME}) % {_PRIME} % {size}"
    return f'(select {quote(column.name)} from "practicum pool" as donor where donor.{_ROW} = {donor})'
