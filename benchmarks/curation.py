"""A million episodes through the filters and de-duplication, here and with `datasets`' map and filter."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import run
from benchmarks.curation_peer import curate_with_datasets
from benchmarks.flagship import ensure_policy
from benchmarks.harness import ReusePeer, compare, medians, timed
from benchmarks.tables import Measurement
from practicum.curation.rules import curate
from practicum.project import layout
from practicum.settings import Curate, load_settings
from practicum.storage import write_table

_COPIES_OF_A_PROBLEM = """
select * replace (md5(id || copy)[:16] as id, question || ' (' || copy || ')' as question)
from problems, range($copies) as copies(copy) where id in (select problem_id from episodes) and split = 'train'
union all by name select *, 0 as copy from problems where split != 'train'
"""
# Of every hundred copies of an episode, twenty are wrong, ten repeat another and one leaks a held-out question.
_COPIES_OF_AN_EPISODE = """
with marked as (
    select *, hash(id, copy) % 100 as lot, if(lot between 20 and 29, greatest(copy - 1, 0), copy) as of_problem
    from range($first, $stop) as copies(copy), episodes
)
select * exclude (copy, lot, of_problem) replace (
    md5(id || copy)[:16] as id,
    md5(problem_id || of_problem)[:16] as problem_id,
    json_array(prompt -> 0, json_object('role', 'user', 'content', if(
        lot = 30, (select min(question) from problems where split = 'test'),
        (prompt ->> '$[1].content') || ' (' || of_problem || ')'
    )))::text as prompt,
    if(lot < 20, '{"correct": 0.0}', rewards) as rewards
) from marked order by copy, id
"""


def write_inputs(count: int, folder: Path) -> None:
    """Copies of the collected episodes, each with an id, a problem and a question of its own."""
    with duckdb.connect() as connection:
        for name, path in {"episodes": layout.COLLECTED, "problems": layout.PROBLEMS}.items():
            connection.read_parquet(str(path)).create(name)
        copies = -(-count // pq.read_metadata(layout.COLLECTED).num_rows)
        problems = connection.sql(_COPIES_OF_A_PROBLEM, params={"copies": copies}).to_arrow_table()
        write_table(problems.drop_columns("copy"), folder / "problems.parquet")
        tables = (
            connection.sql(
                _COPIES_OF_AN_EPISODE, params={"first": first, "stop": min(first + 24, copies)}
            ).to_arrow_table()
            for first in range(0, copies, 24)
        )
        schema = pq.read_schema(layout.COLLECTED)
        batches = (batch for table in tables for batch in table.cast(schema).combine_chunks().to_batches())
        write_table(pa.RecordBatchReader.from_batches(schema, batches), folder / "episodes.parquet")


def side(function: Any, folder: Path, config: Curate, repeats: int) -> Measurement:
    def once() -> dict[str, float]:
        measured: dict[str, float] = {}
        with tempfile.TemporaryDirectory(dir=folder) as output, timed(measured):
            funnel = function(folder / "episodes.parquet", folder / "problems.parquet", config, Path(output))
        return measured | {name: count for name, count in funnel.items() if count}

    return medians(once() for _ in range(repeats))


def ours(folder: Path, config: Curate, repeats: int) -> Measurement:
    """The floor is the time that Arrow takes to read the file and write it again."""
    measured, file = side(curate, folder, config, repeats), pq.ParquetFile(folder / "episodes.parquet")
    with timed(measured, "floor_seconds"):
        batches = (batch for group in range(file.num_row_groups) for batch in file.read_row_group(group).to_batches())
        write_table(pa.RecordBatchReader.from_batches(file.schema_arrow, batches), folder / "copy.parquet")
    return measured


def main(episodes: int = 1_000_000, repeats: int = 3, reuse_peer: ReusePeer = False) -> None:
    config = load_settings().curate.model_copy(update={"near_duplicate": None})  # the peer has no such step
    ensure_policy()
    with tempfile.TemporaryDirectory(dir=layout.state_folder()) as scratch:
        write_inputs(episodes, folder := Path(scratch))
        peers: dict[str, Any] = {"datasets": partial(side, curate_with_datasets, folder, config, 1)}
        compare("curation", partial(ours, folder, config, repeats), peers, reuse_peer)


if __name__ == "__main__":
    run(main)
