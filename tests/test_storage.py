import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from practicum import storage
from practicum.errors import PracticumError
from practicum.records import Origin, balanced_order
from tests.support import DONE, TURNS, problem, says


def test_records_come_back_whole(rollouts, tmp_path):
    problems = [problem(), problem("select 'é'", split="test", novel=True, parent="p")]
    episodes = [rollouts.script(problems[0], [says("oops"), says("select 1"), DONE], TURNS, Origin.EDITED)]
    episodes += rollouts.sample(problems, TURNS, temperature=0.7)
    storage.write_problems(problems, tmp_path / "p.parquet")
    storage.write_episodes(episodes, tmp_path / "e.parquet")
    assert storage.read_problems(tmp_path / "p.parquet") == problems
    assert storage.read_problems(tmp_path / "p.parquet", "test") == problems[1:]
    assert storage.read_episodes(tmp_path / "e.parquet") == episodes


def test_another_format_version_is_refused(tmp_path):
    pq.write_table(pa.table({"id": ["a"]}, metadata={"practicum.format": "2"}), tmp_path / "p.parquet")
    with pytest.raises(PracticumError, match="format version 2"):
        storage.read_problems(tmp_path / "p.parquet")


def test_any_slice_of_a_balanced_order_spans_the_categories():
    problems = [problem(f"select {i}", category="abc"[i % 3]) for i in range(30)]
    order = balanced_order(problems, 1)
    assert all(len({p.category for p in order[i : i + 3]}) == 3 for i in range(28))
    assert order == balanced_order(problems[::-1], 1) != balanced_order(problems, 2)
