"""Makes sure that a tokenizer can show tools to its model, and read the model's calls back."""

import re
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from practicum.records import Message, Tool

_JSON_CALLS = {
    "open_pattern": r"\n?<tool_call>",
    "close_pattern": r"</tool_call>\s*",
    "repeats": True,
    "content": "json",
    "transform": {"type": "function", "function": "{content}"},
}


def example_call(tools: list[Tool], text: str) -> Message:
    function = tools[0]["function"]
    arguments = dict.fromkeys(list(function["parameters"]["properties"])[:1], text)
    call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def ensure_tool_support(tokenizer: Any, tools: list[Tool]) -> None:
    """Keeps the model's own template if it carries tools, calls and results in a form that can be parsed."""
    rendered = _render_probe(tokenizer, tools)
    if all(mark in rendered for mark in ("probe-call", "probe-result", tools[0]["function"]["description"])):
        if getattr(tokenizer, "response_template", None):
            return
        if "<|im_start|>assistant\n" in rendered and re.search(r"<tool_call>\s*\{[^<]*probe-call", rendered):
            tokenizer.response_template = _response_template(_JSON_CALLS, "<|im_end|>")
            return
    tokenizer.chat_template = Path(__file__).with_name("tool_template.jinja").read_text(encoding="utf-8")
    calls: dict[str, Any] = _JSON_CALLS
    if "<tool_call>" not in _render_probe(tokenizer, tools):
        (argument,) = tools[0]["function"]["parameters"]["properties"]
        calls = {
            "open_pattern": r"\n?```(?P<name>\w+)\n",
            "close": "\n```",
            "repeats": True,
            "content": "text",
            "transform": {"type": "function", "function": {"name": "{name}", "arguments": {argument: "{content}"}}},
        }
    tokenizer.response_template = _response_template(calls, tokenizer.eos_token)


def _render_probe(tokenizer: Any, tools: list[Tool]) -> str:
    messages = [
        {"role": "system", "content": "s"},
        {"role": "user", "content": "u"},
        example_call(tools, "probe-call"),
        {"role": "tool", "name": tools[0]["function"]["name"], "content": "probe-result"},
    ]
    try:
        return str(tokenizer.apply_chat_template(messages, tools=tools, tokenize=False))
    except (TemplateError, TypeError, ValueError):  # it has no template, or one that refuses these roles
        return ""


def _response_template(calls: dict[str, Any], end_of_turn: str) -> dict[str, Any]:
    fields = {"tool_calls": calls, "content": {"close": end_of_turn, "content": "text"}}
    return {"defaults": {"role": "assistant"}, "start_anchor": "<|im_start|>assistant\n", "fields": fields}
