"""What every tool call must pass before it runs: the tool's schema, the allow and deny rules, and the repeat limit."""

import json
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from practicum.environments.messages import ToolResult
from practicum.records import Tool
from practicum.settings import Rule, Rules

_NO_DOWNLOADS: Registry = Registry()  # by default, a schema's reference to an address is fetched
# JSON Schema passes any value that a keyword is not about: "1000" has a maximum of 100.
_TYPES = dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), "number")
_TYPES |= dict.fromkeys(("pattern", "minLength", "maxLength"), "string")


class Gate:
    """One episode's."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._seen = rules, Counter[str]()

    def refusal(self, tools: list[Tool], name: str, arguments: dict[str, Any]) -> ToolResult | None:
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
        if name not in schemas:
            return ToolResult(f"Error: no such tool; use {', '.join(schemas)}", error=True)
        if fault := _fault(schemas[name], arguments):
            return ToolResult(f"Error: {fault[:160]}", error=True)
        allowed = any(_matches(rule, name, arguments) for rule in self._rules.allow)
        if not allowed or any(_matches(rule, name, arguments) for rule in self._rules.deny):
            return ToolResult("Error: this call is not allowed", error=True, forbidden=True)
        self._seen[same := json.dumps([name, arguments], sort_keys=True)] += 1
        if self._seen[same] > self._rules.repeat_limit:
            return ToolResult(f"Error: this call has been made {self._rules.repeat_limit} times already", error=True)
        return None


def _matches(rule: Rule, name: str, arguments: dict[str, Any]) -> bool:
    def holds(schema: dict[str, Any], value: Any) -> bool:
        return not _fault({"allOf": [schema, *({"type": _TYPES[word]} for word in schema if word in _TYPES)]}, value)

    return fnmatchcase(name, rule.tool) and all(
        key in arguments and holds(schema, arguments[key]) for key, schema in rule.when.items()
    )


def _fault(schema: dict[str, Any], value: Any) -> str | None:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # NaN would pass any bound
        error = next(Draft202012Validator(schema, registry=_NO_DOWNLOADS).iter_errors(value), None)
    except (ValueError, RecursionError):
        return "the arguments are not valid JSON"
    except Unresolvable:
        return "the tool's schema refers to another document"
    return error.message if error else None
