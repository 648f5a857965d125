"""Finds many-to-one joins: those that the database declares, and those that its names and values show."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from practicum.environments.sql.engines import Connection
from practicum.environments.sql.english import singular, words
from practicum.environments.sql.schema import Column, Join, Table

_MIN_CONTAINED = 0.75  # real data has dangling references
_MAX_HELD_VALUES = 5000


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
    overlaps = _Overlaps(connection)
    taken = {(join.child, join.column) for join in declared}
    for child in tables:
        for column in (column for column in child.columns if (child.name, column.name) not in taken):
            candidates = []
            for parent, key in (pair for pair in keys if pair[1].kind == column.kind and pair[0] is not child):
                named = _named_after(column, parent, key)
                # Small integers lie inside almost any id column, so for them the name must agree too.
                plausible = named or (column.kind == "text" and not column.unique and not declared)
                plausible &= frozenset((child.name, parent.name)) not in linked
                sized = 2 <= column.distinct <= key.distinct / _MIN_CONTAINED
                if (
                    plausible
                    and sized
                    and (contained := overlaps.contained(child, column, parent, key)) >= _MIN_CONTAINED
                ):
                    reverse = Join(child=parent.name, column=key.name, parent=child.name, key=column.name)
                    if reverse not in joins:
                        candidates.append((named, contained, parent.name, key.name))
            if candidates:
                *_, parent_name, key_name = max(candidates)
                joins.append(Join(child=child.name, column=column.name, parent=parent_name, key=key_name))
    return joins


def _named_after(column: Column, parent: Table, key: Column) -> bool:
    name, key_name, (noun, one) = _squashed(column.name)[0], _squashed(key.name)[0], _squashed(parent.name)
    if name in (one, one + key_name, noun + key_name):
        return key is parent.columns[0] or name.endswith(key_name)
    # A shared name counts for the table that it identifies, not for two tables that each have an `id`.
    identifies = key is parent.columns[0] or key_name.startswith(one)
    return name == key_name and identifies and name not in ("id", "index", "key", "no", "number", "rank", "column0")


@cache
def _squashed(name: str) -> tuple[str, str]:
    """Without its separators, and that in the singular."""
    return (whole := "".join(words(name))), singular(whole)


class _Overlaps:
    """Every column is compared with every key, so short columns are read once and compared here."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._values = connection, lru_cache(maxsize=2048)(self._read)

    def contained(self, child: Table, column: Column, parent: Table, key: Column) -> float:
        ours, theirs = f"select distinct {column.sql} from {child.sql}", f"select {key.sql} from {parent.sql}"
        if key.distinct <= _MAX_HELD_VALUES:
            return len(self._values(ours) & self._values(theirs)) / column.distinct
        ((count,),) = self._connection.execute(f"select count(*) from ({ours} intersect {theirs})").fetchall()
        return float(count / column.distinct)

    def _read(self, query: str) -> set:
        return {value for (value,) in self._connection.execute(query).fetchall()}
