"""An OpenEnv server, over its WebSocket. The agent has one tool, whose arguments are the server's action."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
from pydantic import Field
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from practicum.environments.base import Session
from practicum.environments.functions import described_tool
from practicum.environments.gym import SeededEnvironment, SeededOptions, SeededSession, as_text
from practicum.environments.messages import ToolResult
from practicum.environments.replaying import Replayer
from practicum.errors import EnvironmentFault, PassingFault
from practicum.records import Problem
from practicum.sections import Address

Stepped = tuple[ToolResult, float]


class OpenEnvOptions(SeededOptions):
    url: Address = Field(pattern="^https?://", description="The server's address. A key goes in OPENENV_API_KEY.")
    arguments: dict[str, Any] = Field(default={}, description="Sent with each reset, beside the seed.")
    connections: int = Field(default=1, ge=1, le=256, description="Sessions that the server allows at a time.")
    seconds: float = Field(default=60, gt=0, description="A step that takes longer is a fault.")


class _Connection:
    def __init__(self, options: OpenEnvOptions) -> None:
        self._options, self._stack = options, ExitStack()
        self._socket: Any = None

    def reset(self, seed: int) -> Stepped:
        if (stepped := self._send("reset", self._options.arguments | {"seed": seed}))[0].error:
            raise EnvironmentFault(f"the OpenEnv server refused to reset: {stepped[0].text}")
        return stepped

    def step(self, action: str) -> Stepped:
        return self._send("step", json.loads(action))

    def close(self) -> None:
        self._socket = None
        self._stack.close()

    def _send(self, kind: str, data: dict[str, Any]) -> Stepped:
        try:
            if not self._socket:
                address = f"ws{self._options.url.removeprefix('http').rstrip('/')}/ws"
                self._socket = self._stack.enter_context(connect(address, additional_headers=_headers()))
            self._socket.send(json.dumps({"type": kind, "data": data}))
            reply = json.loads(self._socket.recv(self._options.seconds))
        except (OSError, WebSocketException, ValueError) as error:
            self.close()
            raise EnvironmentFault(f"the OpenEnv server does not answer ({type(error).__name__})") from None
        data = reply["data"]
        if reply["type"] == "error":
            if data.get("code") not in ("VALIDATION_ERROR", "EXECUTION_ERROR"):
                self.close()
                raise EnvironmentFault(f"the OpenEnv server failed: {data.get('message')}")
            return ToolResult(f"Error: {data.get('message')}"[:200], error=True), 0.0
        shown = {key: value for key, value in data["observation"].items() if key != "metadata"}
        return ToolResult(as_text(shown), done=bool(data.get("done"))), float(data.get("reward") or 0)


class OpenEnvSession(SeededSession):
    def __init__(self, replayer: Replayer[Stepped], options: OpenEnvOptions, seed: int) -> None:
        self._replayer = replayer
        self._path: tuple = (seed,)
        super().__init__(options, replayer.outcome(self._path)[0].text)

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        self._path += (json.dumps(arguments, sort_keys=True),)
        result, reward = self._replayer.outcome(self._path)
        self.earned += reward
        return result


class OpenEnvEnvironment(SeededEnvironment):
    Options = OpenEnvOptions

    def __init__(self, folder: Path, options: OpenEnvOptions) -> None:
        super().__init__(folder, options)
        try:
            reply = httpx.get(f"{options.url.rstrip('/')}/schema", headers=_headers(), timeout=options.seconds)
            schema = reply.raise_for_status().json()["action"]
        except (httpx.HTTPError, ValueError, KeyError):
            raise PassingFault(f"{options.url} gives no OpenEnv schema. Start the server, or correct `url`.") from None
        schema.get("properties", {}).pop("metadata", None)
        self.tools = [described_tool("act", schema.get("description") or "Take a step.", schema)]
        self._replayer = Replayer[Stepped](lambda: _Connection(options), options.connections)

    def start(self, problem: Problem) -> Session:
        return OpenEnvSession(self._replayer, self.options, problem.reference["seed"])

    def close(self) -> None:
        self._replayer.close()


def _headers() -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if (key := os.environ.get("OPENENV_API_KEY")) else {}
