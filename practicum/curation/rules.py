"""Filters episodes with DuckDB. Each dropped episode keeps the first reason that applied to it."""

from pathlib import Path

import duckdb

from practicum.errors import PracticumError
from practicum.records import ARRIVED
from practicum.settings import Curate
from practicum.storage import ROWS_IN_GROUP, check_format, write_json, write_table

EPISODE_TOKENS = "list_sum([len(c.added) + len(c.tokens) for c in calls]) - len(calls[1].added)"
# In order of precedence. `duplicate` and `unbalanced` follow, as they compare the survivors with each other.
_RULES = {
    "fault": "fault is not null",
    "contaminated": "split is distinct from 'train' or file_row_number in (from leaked)",
    "void": "status = 'void'",
    "malformed": "list_bool_or([c.malformed for c in calls])",
    "repetitive": """list_unique([c.message for c in calls]) < len(calls)
        or list_bool_or([len(c.tokens) >= 32 and list_unique(c.tokens) < len(c.tokens) / 5 for c in calls])""",
    "overlong": f"status in ('turn_limit', 'token_limit') or {EPISODE_TOKENS} > $max_tokens",
    "wrong": "(rewards ->> 'correct')::double is distinct from 1",
}
REASONS = (*_RULES, "duplicate", "unbalanced")

_VERDICTS = f"""
create table verdicts as
with held_out as (
    select normal(unnest([question] || (reference ->> '$.*'))) as text from problems where split != 'train'
), said as (
    select file_row_number as position, unnest((prompt ->> '$[*].content')
        || flatten([c.message ->> '$.tool_calls[*].function.arguments.*' for c in calls])) as text
    from episodes
), distinct_texts as materialized (  -- so that a prompt which all episodes share is normalised once
    select text, list(position) as positions from said group by text
), leaked as (
    select unnest(positions) from distinct_texts where normal(text) in (from held_out)
), checked as (
    select file_row_number as position, id, problem_id, origin, category,
        category = '{ARRIVED}' or parent is not null as targeted,  -- a flywheel round's problems are uneven on purpose
        md5_number(problem_id || array_to_string([c.message for c in calls], '')) as content,
        case {" ".join(f"when {condition} then '{reason}'" for reason, condition in _RULES.items())} end as reason
    from episodes left join (select id as problem_id, split, category, parent from problems) using (problem_id)
), distinct_ones as (
    select * replace (coalesce(reason,
        if(row_number() over (partition by reason, content order by id, position) > 1, 'duplicate', null)) as reason)
    from checked
), cap as (
    select ceil(median(size) * $ratio)
    from (select count(*) as size from distinct_ones where reason is null and not targeted group by category)
)
select * exclude (content, targeted) replace (coalesce(reason, if(
    row_number() over (partition by reason, category, targeted order by id, position) > (from cap) and not targeted,
    'unbalanced', null
)) as reason)
from distinct_ones
"""
# A plain scan, unlike a join or a sort, keeps the file's order and holds little of it at a time.
_KEPT = "episodes where get_bit(getvariable('kept'), file_row_number::int) = 1"
_KEPT_BITS = "set variable kept = (select string_agg((reason is null)::int, '' order by position)::bit from verdicts)"
_CHAT = f"""
select id, (prompt -> '$[*]') || flatten([[c.message::json] || (c.observation -> '$[*]') for c in calls]) as messages,
    tools -> '$[*]' as tools
from {_KEPT}
"""


def curate(episodes: Path, problems: Path, config: Curate, folder: Path) -> dict[str, int]:
    """Writes the kept episodes, the same as chat messages, the dropped ones, and the counts that it returns."""
    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "arrow_lossless_conversion": True}
    ) as connection:
        connection.execute("set enable_progress_bar = false")
        for name, path in {"episodes": episodes, "problems": problems}.items():
            check_format(path)
            connection.read_parquet(str(path), file_row_number=True).create_view(name)
        connection.execute(
            r"create macro normal(text) as trim(lower(regexp_replace(text, '\s\s+|[^\S ]', ' ', 'g')), ' ;?.')"
        )
        connection.execute(_VERDICTS, {"max_tokens": config.max_episode_tokens, "ratio": config.max_category_ratio})
        counts = dict(
            connection.execute("select coalesce(reason, 'kept'), count(*) from verdicts group by all").fetchall()
        )
        funnel = {"collected": sum(counts.values())} | {name: counts.get(name, 0) for name in (*REASONS, "kept")}
        connection.execute(_KEPT_BITS)
        outputs = {
            "episodes": f"select * exclude (file_row_number) from {_KEPT}",
            "chat": _CHAT,
            "dropped": "select * exclude (position) from verdicts where reason is not null order by position",
        }
        for name, query in outputs.items():
            write_table(connection.sql(query).to_arrow_reader(ROWS_IN_GROUP), folder / f"{name}.parquet")
    write_json(funnel, folder / "funnel.json")
    if not funnel["kept"]:
        causes = ", ".join(f"{funnel[reason]} {reason}" for reason in REASONS if funnel[reason]) or "none was collected"
        raise PracticumError(
            f"No episode is left after curation ({causes}). Raise collect.references, or for overlong episodes "
            f"collect.max_tokens and curate.max_episode_tokens. {folder / 'dropped.parquet'} has each one's reason."
        )
    return funnel
