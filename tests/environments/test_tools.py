import subprocess
import sys
from pathlib import Path

import pytest

from practicum.environments.base import play
from practicum.environments.messages import Draft, say, use
from practicum.errors import EnvironmentFault, PracticumError
from tests.kinds import GIT, Made, shown, write_repository
from tests.project import free_port, wait_until
from tests.support import shared_data

LAMPS = '''
from typing import Literal

STATE = {"lamps": [{"room": room, "lamp_id": 10 + 3 * n, "level": 0} for n, room in enumerate("abcdefghij")]}

def lamp_in(room: str) -> dict:
    """Find a room's lamp."""
    return {"lamp_id": next(lamp["lamp_id"] for lamp in STATE["lamps"] if lamp["room"] == room)}

def dim(lamp_id: int, level: Literal[0, 1, 2, 3]) -> None:
    """Dim a lamp."""
    next(lamp for lamp in STATE["lamps"] if lamp["lamp_id"] == lamp_id)["level"] = level

def rename(label: str) -> None:
    STATE["label"] = label
'''
COUNTER = """
import os, sys
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server, state = MCPServer("counter"), {"count": 0}

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def total() -> dict:
    return state | {"seen": sorted({"PASSED", "A_SECRET"} & set(os.environ))}

@server.tool()
def add(amount: int) -> str:
    state["count"] += amount if amount != 666 else os._exit(1)
    return "OK"

@server.tool()
def clear() -> str:
    state["count"] = 0
    return "OK"

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
ANY = Draft("Any.", {"seed": 0}).problem("p", "train", "tools")


def calls_of(problem):
    return [turn["tool_calls"][0]["function"] for turn in problem.reference["solution"][:-1]]


def test_a_users_functions_give_chains_along_their_dependencies(here):
    Path("lamps.py").write_text(LAMPS)
    made = Made({"tools": {"kind": "tools", "functions": "lamps.py"}}, 80)
    problems = made.problems()
    chains = [problem for problem in problems if [call["name"] for call in calls_of(problem)] == ["lamp_in", "dim"]]
    with made.open() as environment:
        assert "No call succeeded of: rename" in list(environment.first.describe())[-1]
        for problem in chains:
            lookup, dimming = (call["arguments"] for call in calls_of(problem))
            assert f'the lamp id for room "{lookup["room"]}"' in problem.question
            assert str(dimming["lamp_id"]) not in problem.question
            # Only the final state counts: not the way there, and not what is said.
            detour = [use("dim", **dimming | {"level": 0}), use("dim", **dimming), say("")]
            assert shown(environment, problem, *detour)[1] == {"correct": 1}
            assert shown(environment, problem, *detour[:2], use("rename", label="x"), say("Done"))[1] == {"correct": 0}
    assert len(chains) > 5 and {problem.category.partition("_")[0] for problem in problems} == {
        "task",
        "explored",
        "question",
    }
    assert all(call["arguments"].get("level") != 0 for p in problems if len(calls_of(p)) == 1 for call in calls_of(p))


def test_a_real_server_works_on_a_copy_of_the_data(here):
    write_repository(Path("data"))
    with Made({"tools": GIT}).open() as environment:
        assert [list(tool["function"]["parameters"]["properties"]) for tool in environment.tools][0::2] == [
            ["files"],
            ["branch_name"],
        ]
        switch = use("git_checkout", branch_name="new")
        texts = shown(environment, ANY, use("git_create_branch", branch_name="new", repo_path="/"), switch)[0]
        assert texts == ["Created branch 'new' from 'main'", "Switched to branch 'new'"]
        assert "did not resolve" in shown(environment, ANY, switch)[0][0]
    assert subprocess.check_output(["git", "branch"], cwd="data").split() == [b"*", b"main", b"old"]


def test_a_server_with_a_memory_is_restarted_gets_no_secret_and_may_die(here, monkeypatch):
    Path("counter.py").write_text(COUNTER)
    monkeypatch.setenv("A_SECRET", "hunter2")
    monkeypatch.setenv("PASSED", "yes")
    entry = {"kind": "tools", "mcp": {"server": ["python", "counter.py"], "variables": ["PASSED"]}}
    with Made({"tools": entry}).open() as environment:
        assert shown(environment, ANY, use("add", amount=2), use("total"))[0][1] == '{"count": 2, "seen": ["PASSED"]}'
        with pytest.raises(EnvironmentFault, match="MCP server failed"):
            play(environment, ANY, [use("add", amount=2), use("total"), use("add", amount=666)])
        assert '"count": 3' in shown(environment, ANY, use("add", amount=3), use("total"))[0][1]
    with pytest.raises(PracticumError, match="No module named absent"):
        Made({"tools": {"kind": "tools", "mcp": {"server": ["python", "-m", "absent"]}}}).open()


def test_a_server_with_a_url_needs_a_call_that_resets_it(here):
    Path("counter.py").write_text(COUNTER)
    mcp = {"server": f"http://127.0.0.1:{(port := free_port())}/mcp"}
    with pytest.raises(PracticumError, match="needs `reset` to be a call"):
        Made({"tools": {"kind": "tools", "mcp": mcp}})
    with subprocess.Popen([sys.executable, "counter.py", str(port)], stderr=subprocess.PIPE, text=True) as server:
        try:
            wait_until(lambda: "running on" in server.stderr.readline(), every=0)
            with Made({"tools": {"kind": "tools", "mcp": mcp | {"reset": {"tool": "clear"}}}}).open() as environment:
                for amount in (2, 3):
                    assert (
                        f'"count": {amount}' in shown(environment, ANY, use("add", amount=amount), use("total"))[0][1]
                    )
        finally:
            server.kill()


@pytest.mark.parametrize(
    "name", ["simple_python", "multiple", "parallel", "parallel_multiple", "live_simple", "irrelevance"]
)
def test_bfcls_own_answers_pass_and_changed_ones_do_not(here, name):
    with Made({"tools": {"kind": "tools"}}).open() as environment:
        problems = environment.questions(shared_data(f"bfcl/BFCL_v4_{name}.json"), "questions").problems.values()
        right = [p for p in problems if play(environment, p, p.reference["solution"])[1] == {"correct": 1}]
        assert len(right) >= 0.99 * len(problems) > 190
        for problem in right[:50]:
            calls = problem.reference["solution"][0].get("tool_calls", [])
            extra = use("f", x=1)["tool_calls"]
            assert play(environment, problem, [say("") | {"tool_calls": calls + extra}])[1] == {"correct": 0}
            assert play(environment, problem, [say("") | {"tool_calls": calls[::-1]}])[1] == {"correct": 1}


def test_bfcls_arguments_are_compared_by_its_rules(here):
    allowed = {"city": ["New York"], "days": [2.0], "unit": ["", "C"], "range": [{"low": [1], "high": ["", 9]}]}
    case = Draft("?", {"prompt": [], "tools": [], "calls": [{"f": allowed}]}).problem("p", "test", "tools")
    good = {"city": "new-york", "days": 2, "range": {"low": 1}}
    bad = [{"days": 3}, {"days": "2"}, {"unit": "F"}, {"other": 1}, {"range": {"low": True}}, {"range": {}}]
    with Made({"tools": {"kind": "tools"}}).open() as environment:
        scores = [play(environment, case, [use("f", **good | change)])[1]["correct"] for change in [{}, *bad]]
    assert scores == [1] + [0] * len(bad)
