"""What the two sources of tools have in common, and the source that is a module of functions."""

import copy
import inspect
import json
import random
from importlib.util import module_from_spec
from typing import Any, Protocol

from practicum.environments.catalog import load
from practicum.environments.functions import call_function, tool_of
from practicum.environments.messages import ToolResult
from practicum.environments.replaying import World
from practicum.records import Tool

STATE = ("", "")  # the action whose result is the world's state, as JSON
Action = tuple[str, str]  # a tool's name, and its arguments as JSON


class ToolWorld(World[ToolResult], Protocol):
    tools: list[Tool]


def action(name: str, arguments: dict[str, Any]) -> Action:
    return name, json.dumps(arguments, sort_keys=True)


class Functions:
    """Its public functions are the tools, except `reset(rng)`, which may fill in its dict `STATE` for a problem."""

    def __init__(self, reference: str) -> None:
        spec = load(reference).__spec__  # a copy of its own, as two worlds must not share a state
        self._module = module = module_from_spec(spec)
        spec.loader.exec_module(module)
        self._functions = {
            name: function
            for name, function in vars(module).items()
            if inspect.isfunction(function) and function.__module__ == module.__name__ and not name.startswith("_")
        }
        self._fill = self._functions.pop("reset", None)
        self.tools = [tool_of(function) for function in self._functions.values()]
        self._first = copy.deepcopy(getattr(module, "STATE", {}))

    def reset(self, seed: int) -> ToolResult:
        vars(self._module)["STATE"] = copy.deepcopy(self._first)
        if self._fill:
            self._fill(random.Random(seed))
        return ToolResult("")

    def step(self, step: Action) -> ToolResult:
        if step == STATE:
            return ToolResult(json.dumps(_canonical(getattr(self._module, "STATE", {}))))
        return call_function(self._functions[step[0]], json.loads(step[1]))

    def close(self) -> None:
        """It holds nothing."""


def _canonical(value: Any) -> Any:
    """The same for equal states, in whatever order they came about."""
    if isinstance(value, dict):
        return {str(key): _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_canonical(item) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=json.dumps)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str | int | float | None):
        return value
    return _canonical(vars(value)) if hasattr(value, "__dict__") and not hasattr(value, "_value_") else str(value)
