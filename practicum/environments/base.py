"""What the rollout code needs of an environment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from practicum.records import Message, Problem, Tool


class EnvironmentFault(Exception):
    """The environment or its grader broke. This says nothing about the agent's answer."""


@dataclass(frozen=True)
class ToolResult:
    text: str
    error: bool = False
    forbidden: bool = False  # it was blocked as not allowed, rather than mistaken


class Session(Protocol):
    """One episode's state."""

    prompt: list[Message]
    allows: Callable[[str], bool] | None  # whether a tool's first argument, half written, can still be right

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """Runs a tool call that fits the tool's schema. The agent's mistakes are results, not exceptions."""

    def grade(self, final: Message) -> dict[str, float] | None:
        """Named rewards, among them `correct`; None if the agent stopped with no answer."""


class Environment(Protocol):
    tools: list[Tool]

    def start(self, problem: Problem) -> Session: ...


class Demonstrator(Environment, Protocol):
    def demonstrate(self, problem: Problem, mistake_seed: int | None) -> list[Message]:
        """The agent's turns in a reference solution; given a seed, after a failing first try. Empty if it has none."""
