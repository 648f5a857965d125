"""Writes the joins that a query implies, by naming columns of tables that its FROM leaves out.

FROM names the rows that are asked about. Other tables are reached by the one best route. A table with many rows for
each of those, used only to filter, becomes a subquery, so that no row is listed or summed twice.
"""

import logging
from collections.abc import Iterator

import sqlglot
from sqlglot import exp

from practicum.environments.sql.routes import Route, Step, routes_from
from practicum.environments.sql.schema import Schema, Table, lower_code

logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Ambiguous(Exception):
    """Tells the agent what to write instead."""


def parse(query: str, dialect: str) -> exp.Query | None:
    try:
        tree = sqlglot.parse_one(query, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return tree if isinstance(tree, exp.Query) else None


def complete(query: str, schema: Schema) -> str:
    """The query itself if it implies nothing."""
    if not (tree := parse(query, schema.dialect)):
        return query
    before = tree.sql(schema.dialect)
    for select in list(tree.find_all(exp.Select)):
        if tables := written_tables(select, schema):
            _Completion(select, tables, schema).run()
    after = tree.sql(schema.dialect)
    return query if after == before else lower_code(after)


def written_tables(select: exp.Select, schema: Schema) -> dict[str, Table]:
    """By the name that the query gives them. Empty if it reads anything but the schema's tables."""
    sources = [clause.this for clause in (select.args.get("from_"), *(select.args.get("joins") or [])) if clause]
    tables = [isinstance(source, exp.Table) and schema.find(source.name) for source in sources]
    pairs = {source.alias_or_name.lower(): table for source, table in zip(sources, tables, strict=True) if table}
    return pairs if all(tables) else {}


def own_columns(select: exp.Select) -> list[exp.Column]:
    return [column for column in select.find_all(exp.Column) if column.parent_select is select]


class _Completion:
    def __init__(self, select: exp.Select, written: dict[str, Table], schema: Schema) -> None:
        self.select, self.written, self.schema = select, written, schema
        self.routes = routes_from(schema, [table.name for table in written.values()])
        self.names = {table.name: name for name, table in reversed(written.items())}

    def run(self) -> None:
        implied = self._qualify()
        steps = dict.fromkeys(step for table in implied for step in self._route(table, implied))
        self._group_loose_columns()
        self._attach(self.select, list(steps), set(self.names), filters_apart=True)
        self._group_dependent_columns()

    def _qualify(self) -> list[str]:
        """Gives each column its table. Returns the tables that are not written."""
        outer: dict[str, Table] = {}
        around = self.select
        while around := around.parent_select:  # type: ignore[assignment]
            outer |= written_tables(around, self.schema)
        aliases = {column.alias.lower() for column in self.select.expressions}
        columns, implied = own_columns(self.select), []
        for column in columns:
            name = column.table.lower()
            if name not in self.written and name not in outer and (table := self.schema.find(name)):
                if table.name in self.names:  # it has an alias
                    column.set("table", self._identifier(table.name))
                else:
                    implied.append(table.name)
        for column in (column for column in columns if not column.table):
            owners = [table.name for table in self.schema.owners.get(column.name.lower(), [])]
            near = [name for name in dict.fromkeys([*(t.name for t in self.written.values())]) if name in owners]
            if not owners or (column.name.lower() in aliases and (not near or column.find_ancestor(exp.Order))):
                continue
            if not near and any(table.name in owners for table in outer.values()):
                continue
            if not near:
                near = [name for name in implied if name in owners] or [self._nearest(owners, column.name)]
                implied.append(near[0])
            column.set("table", self._identifier(near[0]))
        return list(dict.fromkeys(implied))

    def _nearest(self, owners: list[str], column: str) -> str:
        distances = {name: len(self.routes[name][0]) if name in self.routes else 99 for name in owners}
        nearest = [name for name in owners if distances[name] == min(distances.values())]
        if len(nearest) > 1:
            raise Ambiguous("write " + " or ".join(f"{self.schema.table(name).sql}.{column}" for name in nearest[:3]))
        return nearest[0]

    def _route(self, table: str, mentioned: list[str]) -> Route:
        if table not in self.routes:
            raise Ambiguous(f"nothing joins {self.schema.table(table).sql} to {', '.join(self.written)}")
        # Best are those through tables that the query mentions, and then those from the rows that it is about.
        base = next(iter(self.written.values())).name
        passed = {
            r: (sum(step.target[0] in mentioned for step in r), r[0].source[0] == base) for r in self.routes[table]
        }
        best = [route for route in passed if passed[route] == max(passed.values())]
        if len(best) > 1:
            forks = next(steps for steps in zip(*best, strict=True) if len(set(steps)) > 1)
            raise Ambiguous("write " + " or ".join(join_clause(s, self.schema) for s in list(dict.fromkeys(forks))[:3]))
        return best[0]

    def _attach(self, select: exp.Select, steps: list[Step], present: set[str], filters_apart: bool) -> None:
        """A step comes after the one that leads to its source."""
        for step in steps:
            if step.source[0] not in present or step.target[0] in present:
                continue
            branch = {step.target[0]}
            for later in steps:
                branch |= {later.target[0]} if later.source[0] in branch else set()
            table = exp.Table(this=self._identifier(step.target[0]))
            if step.to_many and filters_apart:
                if filters := self._filters_on(branch):
                    inner = exp.select(self._column(*step.target)).from_(table).where(*filters)
                    self._attach(inner, steps, {step.target[0]}, filters_apart=False)
                    filters[0].replace(exp.In(this=self._column(*step.source), query=inner.subquery(copy=False)))
                    for moved in filters[1:]:
                        moved.replace(exp.true())
                    self._drop_true_conditions()
                    continue
                self._refuse_double_counting(branch)
            select.join(table, on=self._column(*step.source).eq(self._column(*step.target)), copy=False)
            present.add(step.target[0])

    def _conditions(self) -> list[exp.Expr]:
        where = self.select.args.get("where")
        return [] if not where else list(where.this.flatten()) if isinstance(where.this, exp.And) else [where.this]

    def _drop_true_conditions(self) -> None:
        self.select.where(*(part for part in self._conditions() if part != exp.true()), append=False, copy=False)

    def _filters_on(self, branch: set[str]) -> list[exp.Expr]:
        """The conditions about these tables alone, if nothing else in the query uses them."""
        own = own_columns(self.select)
        inside = {id(column) for column in own if self._table_of(column) in branch}
        uses = [({id(c) for c in part.find_all(exp.Column)} & set(map(id, own)), part) for part in self._conditions()]
        filters = [(columns, part) for columns, part in uses if columns and columns <= inside]
        return [part for _, part in filters] if inside == {c for columns, _ in filters for c in columns} else []

    def _refuse_double_counting(self, branch: set[str]) -> None:
        for column in own_columns(self.select):
            summed = isinstance(column.find_ancestor(exp.Sum, exp.Avg, exp.Select), exp.AggFunc)
            if summed and self._table_of(column) not in branch and not self.select.args.get("group"):
                raise Ambiguous(f"joining {min(branch)} would count {column.name} several times; use a subquery")

    def _group_loose_columns(self) -> None:
        """A column beside a count or a total means one for each of its values. SQLite would show any one row's."""
        shown = [part.unalias() for part in self.select.expressions]
        loose = [part.copy() for part in shown if isinstance(part, exp.Column) and not part.is_star]
        totals = (found for part in shown for found in part.find_all(exp.Count, exp.Sum, exp.Avg))
        own = any(total.find_ancestor(exp.Window, exp.Select) is self.select for total in totals)
        if loose and own and not self.select.args.get("group"):
            self.select.group_by(*loose, copy=False)

    def _group_dependent_columns(self) -> None:
        """Grouping by a table's key allows its other columns, as in standard SQL. DuckDB wants them listed."""
        if self.schema.dialect == "duckdb" and (group := self.select.args.get("group")):
            keyed = set(self._keyed_tables(group))
            for column in own_columns(self.select):
                plain = column.find_ancestor(exp.AggFunc, exp.Where, exp.Join, exp.Select) is self.select
                if plain and self._table_of(column) in keyed and column not in group.expressions:
                    group.append("expressions", column.copy())

    def _keyed_tables(self, group: exp.Group) -> Iterator[str]:
        for column in (column for column in group.expressions if isinstance(column, exp.Column)):
            table = self.schema.find(self._table_of(column))
            if table and (key := table.find(column.name)) and key.unique:
                yield table.name

    def _table_of(self, column: exp.Column) -> str:
        table = self.written.get(column.table.lower()) or self.schema.find(column.table)
        return table.name if table else ""

    def _identifier(self, table: str) -> exp.Identifier:
        name = self.names.get(table, table.lower())
        return _parsed(self.schema.table(table).sql) if name == table.lower() else exp.to_identifier(name)

    def _column(self, table: str, column: str) -> exp.Column:
        return exp.Column(this=_parsed(self.schema.table(table).column(column).sql), table=self._identifier(table))


def join_clause(step: Step, schema: Schema) -> str:
    return f"join {schema.table(step.target[0]).sql} on {schema.equation(step.join)}"


def _parsed(spelt: str) -> exp.Identifier:
    quoted = spelt.startswith('"')
    return exp.Identifier(this=spelt[1:-1].replace('""', '"') if quoted else spelt, quoted=quoted)
