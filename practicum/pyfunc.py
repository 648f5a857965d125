"""A registered version as an `mlflow.pyfunc` model. Stored versions name this module, so it must not move."""

import json
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.pyfunc import save_model
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from practicum import settings
from practicum.environments.base import Environment, Session, ToolResult
from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.schema import Database
from practicum.errors import PracticumError
from practicum.files import folder_hash
from practicum.policy.model import load_policy
from practicum.records import Episode, Message, Problem, Tool
from practicum.rollout.episodes import Rollouts
from practicum.rollout.sampler import TreeSampler
from practicum.storage import FORMAT_VERSION, read_json, write_json

_REQUIREMENTS = "duckdb jinja2 jsonschema mlflow psutil pyarrow pydantic rich ruamel.yaml torch transformers"


def package_agent(environment: SqlEnvironment, config: settings.Settings, weights: str, folder: Path) -> None:
    """Everything but the weights, which belong in `data/agent/weights`. `weights` is their hash."""
    agent = {
        "format": FORMAT_VERSION,
        "weights": weights,
        "prompt": environment.instructions,
        "tools": environment.tools,
        "schema": environment.schema.model_dump(mode="json"),
    } | config.model_dump(include={"compute", "environment", "evaluate"})
    signature = ModelSignature(
        Schema([ColSpec("string")]),
        Schema([ColSpec("string", name, required=False) for name in ("query", "rows")]),
        ParamSchema([ParamSpec("database", "string", "")]),
    )
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):  # asks for an example
        write_json(agent, Path(scratch, "agent", "agent.json"))
        save_model(
            folder,
            loader_module=__name__,
            data_path=Path(scratch, "agent"),
            code_paths=[str(Path(__file__).parent)],  # so that it loads where Practicum is not installed
            signature=signature,
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS.split()],
        )


def _load_pyfunc(folder: str) -> "Agent":
    return Agent(Path(folder))


class Agent:
    def __init__(self, folder: Path) -> None:
        self.details = details = read_json(folder / "agent.json")
        if folder_hash(folder / "weights") != details["weights"]:
            raise PracticumError(f"The weights in {folder} are not those that were evaluated. Restore them.")
        self._policy = load_policy(folder / "weights", details["tools"], details["compute"]["precision"])

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """A query for each question. Given a `database`, the agent runs and repairs it, and `rows` is its result."""
        questions, details = model_input.iloc[:, 0].tolist(), self.details
        if not (database := (params or {}).get("database")):
            episodes = self._play(questions, _Unanswered(details["prompt"], details["tools"]), max_turns=1)
            return pd.DataFrame({"query": [next(iter(_queries(episode)), None) for episode in episodes], "rows": None})
        if not Database(Path(database)).schema_file.exists():
            raise PracticumError(f"{database} is not a snapshot. Name a project's data/database folder.")
        with SqlEnvironment(Database(Path(database)), settings.Environment(**details["environment"])) as environment:
            if environment.instructions != details["prompt"]:
                raise PracticumError(f"The tables in {database} are not those that this version was trained on.")
            answers = []
            for episode in self._play(questions, environment, details["evaluate"]["max_turns"]):
                results = ((query, environment.sandbox.run(query)) for query in reversed(_queries(episode)))
                query, result = next(((query, result) for query, result in results if not result.error), (None, None))
                whole = result and not result.truncated
                answers.append({"query": query, "rows": json.dumps(result.rows) if result and whole else None})
        return pd.DataFrame(answers, columns=["query", "rows"])

    def _play(self, questions: Sequence[str], environment: Environment, max_turns: int) -> list[Episode]:
        reference = {"sql": "select null", "ordered": False}
        problems = [Problem(str(n), "sql", text, reference, "", "", "") for n, text in enumerate(questions)]
        limits = settings.Limits(max_turns=max_turns, max_tokens=self.details["evaluate"]["max_tokens"])
        sampler = TreeSampler(self._policy, self.details["compute"]["concurrent_episodes"])
        episodes = Rollouts(self._policy, environment, sampler).sample(problems, limits)
        return sorted(episodes, key=lambda episode: int(episode.problem_id))


def _queries(episode: Episode) -> list[str]:
    calls = (call["function"]["arguments"] for message in episode.messages for call in message.get("tool_calls", []))
    return [arguments["query"] for arguments in calls if isinstance(arguments.get("query"), str)]


class _Unanswered:
    """An environment with the prompt and the tools, and no data behind them."""

    def __init__(self, instructions: str, tools: list[Tool], question: str = "") -> None:
        self.tools = tools
        self.prompt = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]

    def start(self, problem: Problem) -> Session:
        return _Unanswered(self.prompt[0]["content"], self.tools, problem.question)

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        return ToolResult("")

    def grade(self, final: Message) -> None:
        return None
