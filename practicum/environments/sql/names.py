"""Says whether a half-written query uses only names that exist, so that a greedy agent can be held to them."""

import re
import sqlite3
from contextlib import closing
from functools import cache

from sqlglot import Dialect as Grammar

from practicum.environments.sql.engines import connect_duckdb
from practicum.environments.sql.schema import Dialect, Schema

_TEXT = re.compile(r"""'(?:[^']|'')*(?:'|$)|--[^\n]*""")
_NAME = r"""(?:[^\W\d]\w*|"[^"]*"?)"""
_USE = re.compile(rf"(?<![\w.])(?:({_NAME})\.)?({_NAME})?(?<=[\w.\"])(\s*\()?")
_ALIAS = re.compile(rf"\b(?:as|with|recursive)\s+({_NAME})|\b(?:from|join)\s+{_NAME}\s+(?:as\s+)?({_NAME})")
_SHORT_ALIAS = re.compile(r"[a-z]\d?")
_CLAUSE_WORDS = """all and as asc between by case collate cross current day desc distinct else end escape except exists
    false filter first following from full glob group having ilike in inner integer intersect interval is join last left
    like limit month natural not null nulls offset on or order outer over partition preceding qualify real recursive
    right row rows select text then true unbounded union using values when where with year date double"""


class Names:
    def __init__(self, schema: Schema) -> None:
        self._tables = {table.name.lower(): {c.name.lower() for c in table.columns} for table in schema.tables}
        self._columns = set(schema.owners)
        self._plain = {*self._tables, *self._columns, *_CLAUSE_WORDS.split()}
        self._functions = _functions(schema.dialect)

    def allow(self, query: str) -> bool:
        """The last name may be unfinished."""
        code = _TEXT.sub("''", query).lower()
        aliases = {_bare(first or second) for first, second in _ALIAS.findall(code)}
        for use in _USE.finditer(code):
            owner, name, called = _bare(use[1] or ""), _bare(use[2] or ""), use[3]
            rest = code[use.end() :]
            unfinished = not rest and not called and not re.fullmatch(r'".*"', use[2] or "")
            if owner:
                known = self._tables.get(owner) if owner not in aliases else None
                if known is None and owner not in aliases and not _SHORT_ALIAS.fullmatch(owner):
                    return False
                options = known or self._columns | aliases
            elif re.search(r"\b(?:from|join)\s+$", code[: use.start()]) and "extract" not in code:
                options = self._tables.keys() | aliases | {"unnest", "generate_series"}
            else:
                options = self._plain | aliases | (self._functions if called or unfinished else set())
            if unfinished and not owner and _SHORT_ALIAS.fullmatch(name):
                continue
            if name and name not in options and not (unfinished and any(known.startswith(name) for known in options)):
                return False
        return True


def _bare(name: str) -> str:
    return name.strip('"')


@cache
def _functions(dialect: Dialect) -> set[str]:
    common = {name.lower() for name in Grammar.get_or_raise(dialect).parser_class.FUNCTION_PARSERS}
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as sqlite:
            return common | {name for (name,) in sqlite.execute("select name from pragma_function_list")}
    with connect_duckdb() as connection:
        listed = connection.execute("select distinct function_name from duckdb_functions()").fetchall()
    return common | {"coalesce", "if", "ifnull", "date"} | {name for (name,) in listed}
