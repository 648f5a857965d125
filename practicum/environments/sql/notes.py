"""The user's notes on the data: joins to add or drop, descriptions, business terms, and what to leave out."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationInfo, field_validator
from sqlglot import exp

from practicum.environments.sql.completion import parse
from practicum.environments.sql.engines import Connection, EngineError
from practicum.environments.sql.schema import Join, Schema, Table, Term, lower_code
from practicum.errors import PracticumError
from practicum.sections import load_yaml

Names = Mapping[str, Sequence[str]]  # each table's columns


class Notes(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    joins: list[str] = []
    not_joins: list[str] = []
    columns: dict[str, str] = {}
    terms: dict[str, str] = {}
    exclude: list[str] = []
    databases: dict[str, "Notes"] = {}
    _seen: set[str] = PrivateAttr(default_factory=set)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        """An empty section is none, and a lone entry is a list of one."""
        default = cls.model_fields[str(info.field_name)].default
        return default if value is None else [value] if isinstance(value, str) and default == [] else value

    def keeps(self, table: str, column: str | None = None) -> bool:
        names = {name.lower() for name in ([table] if column is None else [f"{table}.{column}", f"*.{column}"])}
        self._seen |= names
        return names.isdisjoint(entry.lower() for entry in self.exclude)

    def count_as_found(self, names: Collection[str]) -> None:
        self._seen |= {name.lower() for name in names}

    def check_exclusions(self) -> None:
        """Call it once `keeps` has been asked about everything. A misspelt entry would let its column through."""
        for entry in (entry for entry in self.exclude if entry.lower() not in self._seen):
            raise _unknown(entry, self._seen)

    def join(self, text: str, names: Names) -> Join:
        left, arrow, right = text.replace("=", "->").partition("->")
        if not arrow:
            raise PracticumError(f"The notes have the join '{text}'. Write it as child.column -> parent.key.")
        (child, column), (parent, key) = _column(left, names), _column(right, names)
        return Join(child=child, column=column, parent=parent, key=key)

    def applied(self, schema: Schema, connection: Connection) -> Schema:
        names = {table.name: [column.name for column in table.columns] for table in schema.tables}
        added, dropped = ({self.join(text, names) for text in texts} for texts in (self.joins, self.not_joins))
        for join in sorted(added, key=str):
            if not schema.table(join.parent).column(join.key).unique:
                raise PracticumError(f"The notes join {join}, whose right side repeats. Put the unique column there.")
        replaced = {(join.child, join.column) for join in added}
        kept = {join for join in schema.joins if (join.child, join.column) not in replaced} - dropped
        descriptions = {_column(name, names): " ".join(text.split()) for name, text in self.columns.items()}
        return Schema(
            dialect=schema.dialect,
            tables=tuple(_described(table, descriptions) for table in schema.tables),
            joins=tuple(sorted(kept | added, key=str)),
            terms=tuple(_term(schema, connection, name, sql) for name, sql in self.terms.items()),
        )


def read_notes(path: Path | None) -> Notes:
    return load_yaml(path, Notes, "docs/your-data.md describes the notes") if path else Notes()


def _unknown(name: str, known: Collection[str]) -> PracticumError:
    meant = difflib.get_close_matches(name.lower(), sorted(known), n=1)
    advice = f"Did you mean {meant[0]}?" if meant else "Write table.column."
    return PracticumError(f"The notes name {name}, which the data lacks or they exclude. {advice}")


def _column(name: str, names: Names) -> tuple[str, str]:
    known = {f"{table}.{column}".lower(): (table, column) for table, columns in names.items() for column in columns}
    if found := known.get(name.strip().replace('"', "").lower()):
        return found
    raise _unknown(name.strip(), known)


def _described(table: Table, descriptions: Mapping[tuple[str, str], str]) -> Table:
    columns = (c.model_copy(update={"description": descriptions.get((table.name, c.name), "")}) for c in table.columns)
    return table.model_copy(update={"columns": tuple(columns)})


def _term(schema: Schema, connection: Connection, name: str, sql: str) -> Term:
    tree = parse(f"select {sql}", schema.dialect)
    if not isinstance(tree, exp.Select) or len(tree.selects) != 1 or tree.find(exp.AggFunc, exp.From):
        raise PracticumError(f"The term '{name}' must be one SQL condition or number about a single row.")
    expression, columns = tree.selects[0].unnest(), list(tree.find_all(exp.Column))
    tables = [
        t for t in schema.tables if all(t.find(c.name) and c.table.lower() in ("", t.name.lower()) for c in columns)
    ]
    if not columns or len(tables) != 1:
        raise PracticumError(f"The term '{name}' must use the columns of one table. Write them as table.column.")
    for column in columns:
        shared = len(schema.owners[column.name.lower()]) > 1
        column.set("table", exp.parse_identifier(tables[0].sql, schema.dialect) if shared else None)
    condition, text = isinstance(expression, exp.Predicate | exp.Connector | exp.Not), expression.sql(schema.dialect)
    try:
        connection.execute(f"select {text if condition else f'abs({text})'} from {tables[0].sql} limit 1").fetchall()
    except EngineError as error:
        raise PracticumError(f"The term '{name}' is no condition or number: {str(error).splitlines()[0]}") from None
    return Term(name=name, table=tables[0].name, sql=lower_code(text), condition=condition)
