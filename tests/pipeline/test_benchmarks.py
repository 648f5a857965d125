import json

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def benchmark(project, name, *options):
    project.env["PYTHONPATH"] = str(ROOT)
    output = project.run("python", "-m", f"benchmarks.{name}", "--repeats", "1", *options)
    result = json.loads(next(line for line in output.splitlines() if line.startswith('{"ours_s"')))
    assert result["ratio"] == result["peer_s"] / result["ours_s"]
    return result["ours"], result["peers"]["TRL"]


def test_we_and_trl_are_given_the_same_work(project):
    ours, trl = benchmark(project, "sft", "--episodes", "8")
    assert ours["tokens"] == trl["tokens"] and ours["first_loss"] == pytest.approx(trl["first_loss"], rel=0.01)
    ours, trl = benchmark(project, "rl_step", "--problems", "2")
    assert ours["prompt_tokens"] == trl["prompt_tokens"]
