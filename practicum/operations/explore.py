"""The project's problems and episodes as DuckDB views."""

from pathlib import Path

import duckdb

from practicum.errors import PracticumError
from practicum.project import layout

_EPISODES = """
select * exclude (calls, prompt, tools, rewards), (rewards ->> 'correct')::double as correct, len(calls) as turns,
    list_sum([len(c.tokens) for c in calls]) as tokens, list_sum([c.tool_errors for c in calls]) as tool_errors,
    flatten([c.message ->> '$.tool_calls[*].function.arguments.query' for c in calls]) as queries,
    (prompt -> '$[*]') || flatten([[c.message::json] || (c.observation -> '$[*]') for c in calls]) as messages
from {}"""
_PROBLEMS = "select *, reference ->> 'sql' as sql from {}"
_MODEL = "(select * exclude (filename), parse_filename(parse_dirpath(filename)) as model from {})"
_VIEWS = {
    "problems": (layout.PROBLEMS, _PROBLEMS),
    "questions": (
        layout.EVALUATION / "*" / "questions.parquet",
        "select distinct *, reference ->> 'sql' as sql from {}",
    ),
    "episodes": (layout.COLLECTED, _EPISODES),
    "curated": (layout.CURATED / "episodes.parquet", _EPISODES),
    "dropped": (layout.CURATED / "dropped.parquet", "from {}"),
    "evaluations": (layout.EVALUATION / "*" / "greedy.parquet", _EPISODES.format(_MODEL)),
}


def explore(query: str, most_rows: int | None) -> tuple[list[str], list[tuple]]:
    present = [name for name, (pattern, _) in _VIEWS.items() if any(Path().glob(str(pattern)))]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("set enable_progress_bar = false")
        try:
            for name in present:
                pattern, view = _VIEWS[name]
                source = f"read_parquet('{pattern}', filename = {name == 'evaluations'})"
                connection.execute(f"create view {name} as {view.format(source)}")
            if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise PracticumError("Give one SELECT statement.")
            cursor = connection.execute(query)
            return [column[0] for column in cursor.description], cursor.fetchmany(
                most_rows
            ) if most_rows else cursor.fetchall()
        except duckdb.Error as error:
            views = f"The tables: {', '.join(present)}." if present else "There are no tables yet: run `dvc repro`."
            raise PracticumError(f"{str(error).partition('LINE 1')[0].strip()}\n{views}") from None
