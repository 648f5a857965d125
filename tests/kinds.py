"""A small instance of each kind of environment, with the real program or package behind it."""

import json
import os
import random
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uvicorn
from fastapi import FastAPI, WebSocket, WebSocketDisconnect

from practicum.environments.base import play
from practicum.environments.catalog import kinds_of
from practicum.environments.drafting import make_problems, order_for
from practicum.environments.mixture import Mixture
from practicum.policy.chat import Chat
from practicum.policy.model import Speaker
from practicum.project.prepare import check_inputs
from practicum.rollout.episodes import Rollouts
from practicum.settings import Settings, Synthesize
from tests.project import answers, free_port, wait_until
from tests.support import DEFAULTS, ROOT, make_tokenizer, write_shop

TUTORIAL, AGENT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-environment.md").read_text(), re.DOTALL)
GUESSING = """
import gymnasium

class Guessing(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number, self.left = int(self.np_random.integers(1, 9)), 3
        return "Guess my number.", {}

    def step(self, action):
        self.left -= 1
        right = action == str(self.number)
        hint = "higher" if action < str(self.number) else "lower"
        return hint, 1.0 if right else -0.125, right, not self.left, {"is_success": right}
"""
GIT = {
    "kind": "tools",
    "mcp": {
        "server": ["python", "-m", "mcp_server_git"],
        "reset": "files",
        "fixed": {"repo_path": "."},
        "observe": [{"tool": "git_status"}, {"tool": "git_branch", "arguments": {"branch_type": "local"}}],
    },
    "offered": ["git_add", "git_create_branch", "git_checkout"],
    "values": {"files": [f"{name}.txt" for name in "abcdef"], "branch_name": ["dev", "fix", "docs", "old", "next"]},
}


def need(program):
    if not shutil.which(program) and not os.environ.get("CI"):
        pytest.skip(f"{program} is not installed")


def write_documents(folder, count=40):
    """Invented people, each of whom mentions the town where they were born and someone they worked with."""
    folder.mkdir()
    rng, names = random.Random(0), [f"{first}{last}" for first in ("Al", "Be", "Co", "Du", "Ef") for last in "bdgklmnp"]
    for number, name in enumerate(names[:count]):
        job = rng.choice(["painter", "sailor", "judge", "chemist", "poet"])
        text = f"{name} Rook (born {1900 + 3 * number}) is a {rng.choice(['Irish', 'Thai', 'Cuban'])} {job}. "
        text += f"They grew up in {name}ton and worked with {rng.choice(names[:count])} Rook."
        (folder / f"{name}.md").write_text(f"# {name} Rook\n\n{text}")
        (folder / f"{name}ton.txt").write_text(f"{name}ton is a market town, founded in {1700 + 7 * number}.")


def write_repository(folder):
    folder.mkdir()
    (folder / "README").write_text("A repository.")
    for command in (
        "init -qb main",
        "add -A",
        "-c user.name=t -c user.email=t@localhost commit -qm First",
        "branch old",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    for name in "abcdef":
        (folder / f"{name}.txt").write_text(name)


def write_verl(folder):
    folder.mkdir()
    for split, numbers in {"train": range(100, 160), "test": range(200, 206)}.items():
        rows = [
            {"data_source": "sums", "prompt": [{"role": "user", "content": f"Halve {2 * n}."}], "ability": "math"}
            | {"reward_model": {"style": "rule", "ground_truth": str(n)}, "extra_info": {"split": split, "index": n}}
            for n in numbers
        ]
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{split}.parquet")


def write_rows(file, rows):
    Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))


@contextmanager
def counting_server():
    """Speaks OpenEnv's protocol. `make test-full` also runs the package's own server."""
    app, port = FastAPI(), free_port()
    action = {"properties": {"metadata": {"type": "object"}, "add": {"type": "integer"}}, "required": ["add"]}
    app.get("/schema")(lambda: {"action": action})

    @app.websocket("/ws")
    async def session(socket: WebSocket):
        await socket.accept()
        left = 0
        try:
            while message := await socket.receive_json():
                stepped = message["type"] == "step"
                left = left - message["data"]["add"] if stepped else 2 + message["data"]["seed"] % 1000
                data = {"observation": {"left": left, "metadata": {}}, "reward": float(not left), "done": left <= 0}
                await socket.send_json({"type": "observation", "data": data})
        except WebSocketDisconnect:
            pass

    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="error"))
    threading.Thread(target=server.run, daemon=True).start()
    wait_until(lambda: answers(f"http://127.0.0.1:{port}/schema"), every=0.02)
    yield f"http://127.0.0.1:{port}"
    server.should_exit = True


def entry_for(name, stack):
    """Writes its data to `data` and its code to the current folder."""
    data = Path("data")
    match name:
        case "sql":
            write_shop(data)
            return DEFAULTS.environments["sql"].model_dump()
        case "python":
            need("bwrap")
            write_shop(data)
        case "search":
            write_documents(data)
        case "mcp":
            write_repository(data)
            return GIT
        case "web":
            need("chromium")
            return {"kind": "web", "tasks": ["click-checkboxes", "login-user", "choose-list"]}
        case "dataset":
            need("bwrap")
            write_verl(data)
        case "gymnasium":
            Path("guessing.py").write_text(GUESSING)
            return {"kind": name, "env": "guessing.py:Guessing"}
        case "openenv":
            return {"kind": name, "url": stack.enter_context(counting_server())}
        case "program":
            Path("agent.py").write_text(AGENT)
            data.mkdir()
            write_rows(data / "rows.jsonl", [{"question": f"Halve {2 * n}.", "answer": str(n)} for n in range(60)])
            return {"kind": name, "command": ["agent.py"]}
        case "own":
            Path("bank.py").write_text(TUTORIAL)
            return {"kind": "bank.py"}
    return {"kind": name}


class Made:
    """Environments with their problems, as the `synthesize` stage makes them, in the current folder."""

    def __init__(self, entries, train=12, **data):
        Path("data").mkdir(exist_ok=True)
        values = DEFAULTS.model_dump() | {"environments": entries}
        values["data"] |= {"path": "data"} | data
        self.settings, self.folder = Settings(**values), Path("prepared").resolve()
        check_inputs(self.settings)
        self.kinds, self._sizes = kinds_of(self.settings), Synthesize(train=train, validation=2, test=3)
        shutil.rmtree(self.folder, ignore_errors=True)
        for kind in self.kinds:
            kind.prepare(self.folder)

    def problems(self):
        made = []
        for kind in self.kinds:
            with kind.open(self.folder, making=True) as environment:
                made += make_problems(environment, replace(order_for(kind, self.settings), sizes=self._sizes))
        return made

    def open(self, **changes):
        kinds = [replace(kind, entry=type(kind.entry)(**kind.entry.model_dump() | changes)) for kind in self.kinds]
        return Mixture(kinds, self.folder)


def speaking(environment, sampler=None):
    return Rollouts(Speaker(Chat(make_tokenizer(), environment.tools), 100_000), environment, sampler)


def shown(environment, problem, *turns):
    """What the agent is shown after these turns, and its rewards."""
    messages, rewards = play(environment, problem, turns)
    first = next(at for at, message in enumerate(messages) if message["role"] == "assistant")
    return [message["content"] for message in messages[first:] if message["role"] != "assistant"], rewards
