"""Great Expectations gates. A broken rule fails the stage, and names the rows that broke it."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import great_expectations as gx
import great_expectations.expectations as expect
from great_expectations.data_context.types.base import ProgressBarsConfig

from practicum.curation.rules import EPISODE_TOKENS, IS_LOG
from practicum.errors import PracticumError
from practicum.records import DIFFICULTIES, SPLITS
from practicum.settings import Curate

_MOST_CHARACTERS = 1_000_000
# Data Docs pages fetch their styles, scripts and logo from other hosts. These go without.
_REMOTE_TAG = re.compile(r"<(script|link|img)\b[^>]*(?:src|href)=[\"'](?:https?:)?//[^>]*>(?:\s*</script>)?")
_LOCAL_HEAD = """<head><meta http-equiv="Content-Security-Policy"
content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>html body {font: 15px sans-serif; margin: 2em}
td, th {border-bottom: 1px solid #ccc; padding: .3em 1em; text-align: left}
.modal, .col-lg-2, .collapse:not(.show), [data-toggle], nav, button, footer {display: none}</style>"""


def gate_problems(problems: Path, docs: Path) -> dict[str, int]:
    with duckdb.connect() as connection:
        # A training query may have several wordings, but no query lies in two splits.
        query = """
            select * replace (trim(environment || ' ' || database || ' ' || question) as question),
                len(trim(question)) as characters, (reference ->> 'sql') notnull
                and count(distinct split) over (partition by environment, database, reference ->> 'sql') > 1
                as query_in_two_splits
            from read_parquet(?, file_row_number = true) order by file_row_number"""
        frame = connection.execute(query, [str(problems)]).df()
    rules = [
        *(expect.ExpectColumnValuesToBeUnique(column=name) for name in ("id", "question")),
        *(expect.ExpectColumnValuesToNotBeNull(column=name) for name in ("id", "question", "reference", "category")),
        expect.ExpectColumnValuesToBeBetween(column="characters", min_value=1, max_value=_MOST_CHARACTERS),
        expect.ExpectColumnDistinctValuesToEqualSet(column="split", value_set=list(SPLITS)),
        expect.ExpectColumnValuesToBeInSet(column="difficulty", value_set=list(DIFFICULTIES)),
        expect.ExpectColumnValuesToBeInSet(column="query_in_two_splits", value_set=[False]),
        expect.ExpectColumnValuesToBeInSet(column="novel_but_trained", value_set=[False]),
        expect.ExpectColumnValuesToBeInSet(column="held_out_parent", value_set=[False]),
    ]
    frame["novel_but_trained"] = frame.novel & frame.composition.isin(frame.composition[frame.split == "train"])
    frame["held_out_parent"] = frame.parent.isin(frame.id[frame.split != "train"])
    return _gate("problems", frame, rules, docs)


def gate_curated(episodes: Path, problems: Path, config: Curate, docs: Path) -> dict[str, int]:
    query = f"""
        select e.id, if({IS_LOG}, 'train', split) as split, status,
            coalesce((rewards ->> 'correct')::double, if({IS_LOG}, 1, null)) as correct,
            list_sum([len(c.tokens) for c in calls if c.tool_errors = 0])::int as trained_tokens,
            if({IS_LOG}, 0, {EPISODE_TOKENS})::int as tokens
        from read_parquet(?) e left join read_parquet(?) p on p.id = problem_id"""
    with duckdb.connect() as connection:
        frame = connection.execute(query, [str(episodes), str(problems)]).df()
    rules = [
        expect.ExpectColumnValuesToBeUnique(column="id"),
        *(expect.ExpectColumnValuesToNotBeNull(column=name) for name in ("split", "correct", "trained_tokens")),
        expect.ExpectColumnValuesToBeInSet(column="split", value_set=["train"]),
        expect.ExpectColumnValuesToBeInSet(column="status", value_set=["finished"]),
        expect.ExpectColumnValuesToBeInSet(column="correct", value_set=[0, 1] if config.behaviours else [1]),
        expect.ExpectColumnValuesToBeBetween(column="trained_tokens", min_value=1),
        expect.ExpectColumnValuesToBeBetween(column="tokens", max_value=config.max_episode_tokens),
    ]
    return _gate("curated_episodes", frame, rules, docs)


def _gate(name: str, frame: Any, rules: Sequence[Any], docs: Path) -> dict[str, int]:
    logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    for site in context.get_site_names():
        context.delete_data_docs_site(site)
    store = {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(docs.resolve())}
    site_config: Any = {"class_name": "SiteBuilder", "store_backend": store, "show_how_to_buttons": False}
    context.add_data_docs_site(name, site_config)
    batch = context.data_sources.add_pandas(name).add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
    # Rules about columns all pass on an empty table.
    suite = context.suites.add(gx.ExpectationSuite(name, [expect.ExpectTableRowCountToBeBetween(min_value=1), *rules]))
    validation = context.validation_definitions.add(gx.ValidationDefinition(name=name, data=batch, suite=suite))
    outcome = validation.run(batch_parameters={"dataframe": frame}, result_format="SUMMARY")
    context.build_data_docs()
    for page in docs.rglob("*.html"):
        html = _REMOTE_TAG.sub("", page.read_text(encoding="utf-8")).replace("<head>", _LOCAL_HEAD, 1)
        page.write_text(html, encoding="utf-8")
    if broken := [_explain(result, frame) for result in outcome.results if not result.success]:
        raise PracticumError(
            f"The {name.replace('_', ' ')} failed their gate:\n"
            + "\n".join(broken)
            + f"\nCorrect what made those rows. See {docs / 'index.html'}."
        )
    return {"rules_passed": len(outcome.results), "rows_checked": len(frame)}


def _explain(result: Any, frame: Any) -> str:
    rule, found = result.expectation_config, result.result
    rows = frame.id[found.get("partial_unexpected_index_list") or []].tolist()[:5]
    detail = (
        f"{found['unexpected_count']} rows, such as {', '.join(map(str, rows))}"
        if rows
        else found.get("observed_value")
    )
    return f"  {rule.type} ({rule.kwargs.get('column', 'table')}): {detail}"
