"""Makes sure that a tokenizer can show tools to its model, and read the model's calls back."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from practicum.errors import PracticumError
from practicum.records import Message, Tool

STUB: list[Message] = [{"role": "user", "content": "?"}]
MARK = "practicum-mark"
_TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
# Stands for any tools wherever a template is tried out.
PROBE: list[Tool] = [{"type": "function", "function": {"name": "probe", "description": "Probes.", "parameters": _TEXT}}]
_AS_TEXT = "{%- set tool_role"
_NAMED = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
_PARAMETER = r"<parameter=(?P<key>[^>]+)>\n?(?P<value>.*?)\n?</parameter>"
_TAGGED = {"close_pattern": r"</tool_call>\s*", "repeats": True}
_HERMES = _TAGGED | {"open_pattern": r"\n?<tool_call>", "content": "json"}
_HERMES |= {"transform": {"type": "function", "function": "{content}"}}
_XML = _TAGGED | {"open_pattern": r"<tool_call>\s*<function=(?P<name>[^>]+)>", "content": "xml-inline"}
_XML |= {"content_args": {"tag_pattern": _PARAMETER, "value_parser": {"name": "text"}}, "transform": _NAMED}
_LLAMA = {
    "open_pattern": r'(?:<\|python_tag\|>)?\{"name":\s*"(?P<name>[^"]+)",\s*"parameters":',
    "close_pattern": r"\}\s*<\|eot_id\|>",
    "repeats": True,
    "content": "json",
    "transform": _NAMED,
}


def example_call(tools: list[Tool], text: str) -> Message:
    function = tools[0]["function"]
    arguments = dict.fromkeys(list(function["parameters"]["properties"])[:1], text)
    call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def render(tokenizer: Any, tools: list[Tool], messages: Sequence[Message], reply_next: bool = False) -> str:
    options = {"tools": tools or None, "tokenize": False, "add_generation_prompt": reply_next}
    return str(tokenizer.apply_chat_template(list(messages), **options))


def replies_for(tokenizer: Any, tools: list[Tool]) -> dict[str, Any]:
    """The response template that reads replies to a prompt with these tools."""
    fields = dict(tokenizer.response_template["fields"])
    if not tools:
        fields.pop("tool_calls", None)
    elif _AS_TEXT in tokenizer.chat_template:
        fields["tool_calls"] = _fenced(tools) or _HERMES
    return dict(tokenizer.response_template) | {"fields": fields}


def _fenced(tools: list[Tool]) -> dict[str, Any] | None:
    """The same condition as in tools_as_text.jinja."""
    first, *others = (tool["function"]["parameters"]["properties"] for tool in tools)
    if list(first.values()) != [{"type": "string"}] or any(other != first for other in others):
        return None
    function = {"name": "{name}", "arguments": dict.fromkeys(first, "{content}")}
    fenced = {"open_pattern": r"\n?```(?P<name>[\w.-]+)\n", "close": "\n```", "repeats": True, "content": "text"}
    return fenced | {"transform": {"type": "function", "function": function}}


def control_tokens(tokenizer: Any) -> re.Pattern[str]:
    control = sorted((t for t in tokenizer.get_added_vocab() if len(t) > 1 and t[0] in "<["), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, control)) or r"(?!)")


def end_of_turn(tokenizer: Any) -> str:
    closing = render(tokenizer, PROBE, [*STUB, {"role": "assistant", "content": MARK}]).partition(MARK)[2]
    found = control_tokens(tokenizer).search(closing)
    return found.group() if found else str(tokenizer.eos_token)


def pin_options(tokenizer: Any, thinking: bool) -> None:
    """Writes them into the template, so that they hold wherever the exported model goes. Llama's would show the day."""
    if tokenizer.chat_template:
        template = tokenizer.get_chat_template(tools=PROBE)
        for name, value in {"enable_thinking": str(thinking).lower(), "date_string": "'26 Jul 2024'"}.items():
            if name in (template := re.sub(rf"\{{%- set {name} = [^%]* -%\}}\{{# pinned #\}}", "", template)):
                template = f"{{%- set {name} = {value} -%}}{{# pinned #}}{template}"
        tokenizer.chat_template = template


def ensure_tool_support(tokenizer: Any) -> None:
    """Keeps the model's own template if it carries tools, calls and results in a form that can be parsed. Else it
    keeps the model's marks of a turn, and writes the tools in as text."""
    for template, calls in _candidates(tokenizer):
        tokenizer.chat_template = template
        # Such a template is missing, refuses these roles, or writes calls in another form.
        with suppress(TemplateError, TypeError, ValueError, KeyError):
            if calls:
                tokenizer.response_template = _response_template(tokenizer, calls)
            if _carries_tools(tokenizer):
                return
    raise PracticumError("This model's tokenizer cannot write and read a tool call. Set model.name to another model.")


def _candidates(tokenizer: Any) -> Iterator[tuple[str, dict[str, Any] | None]]:
    own = tokenizer.get_chat_template(tools=PROBE) if tokenizer.chat_template else ""
    if getattr(tokenizer, "response_template", None):
        yield own, None
    if "tool_calls" in own:
        yield from ((own, calls) for calls in (_HERMES, _XML, _LLAMA))
    as_text, chatml = (Path(__file__).with_name(name).read_text() for name in ("tools_as_text.jinja", "chatml.jinja"))
    for role, template in [("user", own)] * bool(own and "<|im_start|>" not in own) + [("tool", chatml)]:
        yield f"{_AS_TEXT} = '{role}' -%}}{as_text}{template}", _HERMES


def _carries_tools(tokenizer: Any) -> bool:
    call, result = example_call(PROBE, MARK), {"role": "tool", "name": "probe", "content": "probe-result"}
    whole = render(tokenizer, PROBE, [{"role": "system", "content": "s"}, *STUB, call, result])
    if "probe-result" not in whole or PROBE[0]["function"]["description"] not in whole:
        return False
    opening, end = render(tokenizer, PROBE, STUB, reply_next=True), end_of_turn(tokenizer)
    reply = render(tokenizer, PROBE, [*STUB, call]).removeprefix(opening).rpartition(end)[0] + end
    parsed = tokenizer.parse_response(reply, replies_for(tokenizer, PROBE), prefix=opening, tools=PROBE)
    return bool(parsed.get("tool_calls") == call["tool_calls"])


def _response_template(tokenizer: Any, calls: dict[str, Any]) -> dict[str, Any]:
    fields = {"tool_calls": calls, "content": {"close": end_of_turn(tokenizer), "content": "text"}}
    if "</think>" in tokenizer.chat_template:
        fields["reasoning_content"] = {"open": "<think>", "close": "</think>", "content": "text"}
    asking = render(tokenizer, PROBE, STUB, reply_next=True).removeprefix(render(tokenizer, PROBE, STUB))
    return {"defaults": {"role": "assistant"}, "start_anchor": asking.partition("<think>")[0], "fields": fields}
