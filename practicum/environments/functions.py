"""Python functions as tools: the schema comes from the annotations, and the description from the docstring."""

import inspect
import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, create_model

from practicum.environments.messages import ToolResult
from practicum.errors import EnvironmentFault, PracticumError
from practicum.records import Tool

F = TypeVar("F", bound=Callable[..., Any])


def tool(method: F) -> F:
    """Offers a session's method to the agent. It returns text, a JSON value or a `ToolResult`."""
    method.is_tool = True  # type: ignore[attr-defined]
    return method


def marked_methods(owner: type | None) -> list[Callable[..., Any]]:
    members = {name: member for base in reversed(getattr(owner, "__mro__", [])) for name, member in vars(base).items()}
    return [member for member in members.values() if getattr(member, "is_tool", False)]


def tool_of(function: Callable[..., Any]) -> Tool:
    try:
        schema = _arguments(function).model_json_schema()
    except (PydanticUserError, NameError) as error:
        raise PracticumError(f"The tool {function.__name__} has an argument that JSON cannot give: {error}") from None
    return described_tool(function.__name__, inspect.getdoc(function) or "", schema)


def described_tool(name: str, description: str, schema: dict[str, Any]) -> Tool:
    """Every episode pays for a schema's tokens, so the titles, which repeat the names, are left out."""
    properties = {key: _untitled(value) for key, value in schema.get("properties", {}).items()}
    parameters = {"type": "object", "properties": properties} | {
        key: schema[key] for key in ("required", "$defs", "definitions") if schema.get(key)
    }
    function = {"name": name, "description": " ".join(description.split()), "parameters": parameters}
    return {"type": "function", "function": function}


def call_function(function: Callable[..., Any], arguments: dict[str, Any]) -> ToolResult:
    """What it raises is shown to the agent, which has most likely given it a bad value."""
    try:
        value = function(**dict(_arguments(getattr(function, "__func__", function))(**arguments)))
    except (EnvironmentFault, PracticumError):
        raise
    except Exception as error:
        named = "" if type(error) is ValueError else f"{type(error).__name__}: "
        return ToolResult(f"Error: {named}{' '.join(str(error).split())[:200]}", error=True)
    if isinstance(value, ToolResult):
        return value
    text = "OK" if value is None else value if isinstance(value, str) else None
    return ToolResult(json.dumps(value, ensure_ascii=False, default=str) if text is None else text)


@cache
def _arguments(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, str), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid", protected_namespaces=()), **fields)


def _untitled(schema: Any) -> Any:
    return {key: value for key, value in schema.items() if key != "title"} if isinstance(schema, dict) else schema
