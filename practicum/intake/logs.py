"""Reads agent logs in OpenAI, Anthropic, ShareGPT, Hermes and ReAct form, as chat messages with tool calls."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from practicum.environments.rows import Row, Unusable, read_rows
from practicum.errors import PracticumError
from practicum.records import Message, Tool

_MESSAGE_KEYS = ("messages", "conversations", "conversation", "traj", "trajectory")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_ROLES |= {"observation": "tool"} | {role: role for role in ("system", "user", "assistant", "tool", "function_call")}
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_TAGGED_RESULT = re.compile(r"<tool_response>\n?(.*?)\n?</tool_response>", re.DOTALL)
_ACTION = re.compile(r"^Action(?: \d+)?: *([\w-]+)(?:\[(.*)\]|\s*\nAction Input: *(.*))\s*\Z", re.DOTALL | re.MULTILINE)
_OBSERVATION = re.compile(r"\AObservation(?: \d+)?: ?")
_FAILURE = re.compile(r"\W*error\b", re.IGNORECASE)
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@dataclass
class Log:
    messages: list[Message]
    tools: list[Tool]
    correct: bool | None  # None if the log does not say


@dataclass
class Logs:
    logs: dict[str, Log] = field(default_factory=dict)  # by file and place
    set_aside: dict[str, str] = field(default_factory=dict)


def read_logs(paths: Sequence[Path]) -> Logs:
    """Of a folder, the JSON, JSON Lines and Parquet files."""
    found = Logs()
    for path in paths:
        inside = (file for file in path.rglob("[!.]*") if file.suffix.lower() in (".json", ".jsonl", ".parquet"))
        before = len(found.logs), len(found.set_aside)
        for file in sorted(inside) if path.is_dir() else [path]:
            for place, row in read_rows(file):
                try:
                    found.logs[f"{file}, {place}"] = log_in(row)
                except Unusable as reason:
                    found.set_aside[f"{file}, {place}"] = str(reason)
        if len(found.logs) == before[0]:
            first = [f"{place}: {reason}" for place, reason in found.set_aside.items()][before[1] :][:1]
            raise PracticumError(f"{path} holds no usable log. {''.join(first)}")
    return found


def log_in(row: Row | Unusable, needs_results: bool = True) -> Log:
    if isinstance(row, Unusable):
        raise row
    try:
        turns = _decoded(next((row[key] for key in _MESSAGE_KEYS if row.get(key)), None))
        if not isinstance(turns, list):
            raise Unusable(f"it has no list of messages under {', '.join(_MESSAGE_KEYS[:2])} or traj")
        messages = [{"role": "system", "content": _plain(row["system"])}] if row.get("system") else []
        for turn in turns:
            answers_a_call = bool(messages) and ("tool_calls" in messages[-1] or messages[-1]["role"] == "tool")
            messages += _messages_in({key.lower(): value for key, value in turn.items()}, answers_a_call)
        _pair_results(messages, needs_results)
        json.dumps(messages, ensure_ascii=False, allow_nan=False).encode()
        return Log(messages, _tools(row, messages), _verdict(row, messages))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Unusable(f"a message or tool is malformed ({type(error).__name__}: {str(error)[:80]})") from None


def failed(result: Message) -> bool:
    return result["role"] == "tool" and bool(_FAILURE.match(result["content"]))


def _messages_in(turn: Row, answers_a_call: bool) -> Iterator[Message]:
    said = str(turn.get("role") or turn.get("from")).strip().lower()
    if not (role := _ROLES.get(said)):
        raise Unusable(f"a message has the unknown role '{said[:30]}'")
    content = turn["content"] if turn.get("content") is not None else turn.get("value")
    blocks = content if isinstance(content, list) and role != "function_call" else []
    for block in (block for block in blocks if block["type"] == "tool_result"):
        text = _plain(block.get("content"))
        yield _result(
            f"Error: {text}" if block.get("is_error") and not _FAILURE.match(text) else text, block["tool_use_id"]
        )
    if role == "function_call":
        yield _turn("", calls if isinstance(calls := _decoded(content), list) else [calls])
        return
    text = _plain(content)
    if role == "assistant":
        calls = [call["function"] | {"id": call.get("id")} for call in turn.get("tool_calls") or []]
        calls += [block for block in blocks if block["type"] == "tool_use"]
        yield _reply(text, calls + ([turn["function_call"]] if turn.get("function_call") else []))
    elif role == "system" or (role == "user" and not answers_a_call):
        yield {"role": role, "content": text}
    elif _TAGGED_RESULT.match(text.lstrip()):
        yield from map(_result, _TAGGED_RESULT.findall(text))
        if rest := _TAGGED_RESULT.sub("", text).strip():
            yield {"role": "user", "content": rest}
    elif role == "tool":
        yield _result(text, turn.get("tool_call_id"))
    elif _OBSERVATION.match(text):
        yield _result(_OBSERVATION.sub("", text))
    elif text:
        yield {"role": "user", "content": text}


def _reply(text: str, calls: list[Row]) -> Message:
    if not calls and "<tool_call>" in text:
        calls, text = [json.loads(call) for call in _TAGGED_CALL.findall(text)], _TAGGED_CALL.sub("", text).strip()
        if "<tool_call>" in text:
            raise Unusable("a <tool_call> is never closed")
    elif not calls and (action := _ACTION.search(text)):
        given = (action[2] if action[2] is not None else action[3]).strip()
        arguments = json.loads(given) if action[3] and given.startswith("{") else {"input": given}
        calls, text = [{"name": action[1], "arguments": arguments}], text[: action.start()].strip()
    return _turn(text, calls)


def _turn(text: str, calls: list[Row]) -> Message:
    made = []
    for call in calls:
        arguments = _decoded(call.get("arguments") or call.get("input") or call.get("parameters") or {})
        if not isinstance(call["name"], str) or not isinstance(arguments, dict):
            raise Unusable("a tool call has no name, or its arguments are not an object")
        made.append(
            {"type": "function", "function": {"name": call["name"], "arguments": arguments}, "id": call.get("id")}
        )
    return {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})


def _result(text: str, call: str | None = None) -> Message:
    return {"role": "tool", "content": text, "id": call}


def _pair_results(messages: list[Message], needs_results: bool) -> None:
    """Puts each turn's results in the order of its calls, which then makes their ids needless."""
    roles = [message["role"] for message in messages]
    if "assistant" not in roles or "user" not in roles[: roles.index("assistant")]:
        raise Unusable("it has no reply that follows a user's message")
    owed = 0
    for at, message in enumerate(messages):
        owed -= message["role"] == "tool"
        if owed < 0 or (needs_results and owed and message["role"] != "tool"):
            raise Unusable(f"at message {at + 1}, the tool results do not match the calls before them")
        if ids := [call.pop("id") for call in message.get("tool_calls", [])]:
            owed, results = len(ids), messages[at + 1 : at + 1 + len(ids)]
            if all(ids) and {result.get("id") for result in results} == set(ids):
                messages[at + 1 : at + 1 + len(ids)] = sorted(results, key=lambda result: ids.index(result["id"]))
        message.pop("id", None)


def _tools(row: Row, messages: list[Message]) -> list[Tool]:
    """Those that the log lists. Any other that it calls is described by its calls."""
    functions = {}
    for tool in _decoded(row.get("tools") or row.get("functions") or []):
        own = {key.removesuffix("_for_model"): value for key, value in tool.get("function", tool).items()}
        parameters = {"type": "object", "properties": {}} | (own.get("parameters") or own.get("input_schema") or {})
        functions[own["name"]] = {
            "name": own["name"],
            "description": own.get("description", ""),
            "parameters": parameters,
        }
    for call in (call["function"] for message in messages for call in message.get("tool_calls", [])):
        bare = {"name": call["name"], "description": "", "parameters": {"type": "object", "properties": {}}}
        properties = functions.setdefault(call["name"], bare)["parameters"]["properties"]
        for name, value in call["arguments"].items():
            properties.setdefault(name, {"type": _JSON_TYPES.get(type(value), "null")})
    return [{"type": "function", "function": function} for function in functions.values()]


def _verdict(row: Row, messages: list[Message]) -> bool | None:
    closing = re.search(r"reward = (True|False)\s*$", messages[-1]["content"])
    value = next((row[key] for key in ("correct", "success", "reward") if row.get(key) not in (None, "")), None)
    if value is None:
        return closing[1] == "True" if closing else None
    words = {"true": 1, "yes": 1, "false": 0, "no": 0}
    return float(words.get(value.strip().lower(), value) if isinstance(value, str) else value) >= 1


def _plain(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else "" if content is None else json.dumps(content)
    if other := {block["type"] for block in content} - {
        "text",
        "thinking",
        "redacted_thinking",
        "tool_use",
        "tool_result",
    }:
        raise Unusable(f"it holds {min(other)} content, and only text can be trained on")
    texts = (
        block.get("text") or (block.get("thinking") and f"<think>{block['thinking']}</think>") for block in content
    )
    return "\n".join(filter(None, texts))


def _decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value
