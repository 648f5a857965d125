"""Finds many-to-one joins: those that the database declares, and those that its names and values show."""

from collections.abc import Iterator, Sequence

from practicum.environments.sql.engines import Connection
from practicum.environments.sql.english import singular, words
from practicum.environments.sql.schema import Column, Join, Table

_MIN_CONTAINED = 0.75  # real data has dangling references


def find_joins(connection: Connection, tables: Sequence[Table], declared: Sequence[Join]) -> tuple[Join, ...]:
    joins = _with_inferred(connection, tables, list(_resolved(tables, declared)))
    return tuple(sorted(set(joins), key=lambda join: (join.child, join.column, join.parent)))


def _resolved(tables: Sequence[Table], declared: Sequence[Join]) -> Iterator[Join]:
    """SQLite lets a foreign key use another letter case, omit the parent's key, or name what is not there."""
    by_name = {table.name.lower(): table for table in tables}
    for join in declared:
        child, parent = by_name[join.child.lower()], by_name.get(join.parent.lower())
        if parent:
            wanted = join.key or "".join(parent.primary_key)
            for key in (key for key in parent.columns if key.name.lower() == wanted.lower() and key.unique):
                for column in (column for column in child.columns if column.name.lower() == join.column.lower()):
                    yield Join(child=child.name, column=column.name, parent=parent.name, key=key.name)


def _with_inferred(connection: Connection, tables: Sequence[Table], declared: list[Join]) -> list[Join]:
    keys = [(table, key) for table in tables for key in table.columns if key.unique and key.kind in ("integer", "text")]
    joins, linked = list(declared), {frozenset((join.child, join.parent)) for join in declared}
    taken = {(join.child, join.column) for join in declared}
    for child in tables:
        for column in (column for column in child.columns if (child.name, column.name) not in taken):
            candidates = []
            for parent, key in keys:
                named = _named_after(column, parent, key)
                # Small integers lie inside almost any id column, so for them the name must agree too.
                plausible = named or (column.kind == "text" and not column.unique and not declared)
                plausible &= frozenset((child.name, parent.name)) not in linked
                sized = 2 <= column.distinct <= key.distinct / _MIN_CONTAINED
                reverse = Join(child=parent.name, column=key.name, parent=child.name, key=column.name)
                if parent is not child and column.kind == key.kind and plausible and sized and reverse not in joins:
                    contained = _contained(connection, child, column, parent, key)
                    if contained >= _MIN_CONTAINED:
                        candidates.append((named, contained, parent.name, key.name))
            if candidates:
                *_, parent_name, key_name = max(candidates)
                joins.append(Join(child=child.name, column=column.name, parent=parent_name, key=key_name))
    return joins


def _named_after(column: Column, parent: Table, key: Column) -> bool:
    name, key_name, noun = ("".join(words(item.name)) for item in (column, key, parent))
    if name in (singular(noun), singular(noun) + key_name, noun + key_name):
        return key is parent.columns[0] or name.endswith(key_name)
    # A shared name counts for the table that it identifies, not for two tables that each have an `id`.
    identifies = key is parent.columns[0] or key_name.startswith(singular(noun))
    return name == key_name and identifies and name not in ("id", "index", "key", "no", "number", "rank", "column0")


def _contained(connection: Connection, child: Table, column: Column, parent: Table, key: Column) -> float:
    shared = f"select {column.sql} from {child.sql} intersect select {key.sql} from {parent.sql}"
    ((count,),) = connection.execute(f"select count(*) from ({shared})").fetchall()
    return float(count / column.distinct)
