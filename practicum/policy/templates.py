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
    options = {"tools": tools, "tokenize": False, "add_generation_prompt": reply_next}
    return str(tokenizer.apply_chat_template(list(messages), **options))


def control_tokens(tokenizer: Any) -> re.Pattern[str]:
    control = sorted((t for t in tokenizer.get_added_vocab() if len(t) > 1 and t[0] in "<["), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, control)) or r"(?!)")


def end_of_turn(tokenizer: Any, tools: list[Tool]) -> str:
    closing = render(tokenizer, tools, [*STUB, {"role": "assistant", "content": MARK}]).partition(MARK)[2]
    found = control_tokens(tokenizer).search(closing)
    return found.group() if found else str(tokenizer.eos_token)


def pin_options(tokenizer: Any, tools: list[Tool], thinking: bool) -> None:
    """Writes them into the template, so that they hold wherever the exported model goes. Llama's would show the day."""
    if tokenizer.chat_template:
        template = tokenizer.get_chat_template(tools=tools)
        for name, value in {"enable_thinking": str(thinking).lower(), "date_string": "'26 Jul 2024'"}.items():
            if name in (template := re.sub(rf"\{{%- set {name} = [^%]* -%\}}\{{# pinned #\}}", "", template)):
                template = f"{{%- set {name} = {value} -%}}{{# pinned #}}{template}"
        tokenizer.chat_template = template


def ensure_tool_support(tokenizer: Any, tools: list[Tool]) -> None:
    """Keeps the model's own template if it carries tools, calls and results in a form that can be parsed. Else it
    keeps the model's marks of a turn, and writes the tools in as text."""
    for template, calls in _candidates(tokenizer, tools):
        tokenizer.chat_template = template
        # Such a template is missing, refuses these roles, or writes calls in another form.
        with suppress(TemplateError, TypeError, ValueError, KeyError):
            if calls:
                tokenizer.response_template = _response_template(tokenizer, tools, calls)
            if _carries_tools(tokenizer, tools):
                return
    raise PracticumError("This model's tokenizer cannot write and read a tool call. Set model.name to another model.")


def _candidates(tokenizer: Any, tools: list[Tool]) -> Iterator[tuple[str, dict[str, Any] | None]]:
    own = tokenizer.get_chat_template(tools=tools) if tokenizer.chat_template else ""
    if getattr(tokenizer, "response_template", None):
        yield own, None
    if "tool_calls" in own:
        yield from ((own, calls) for calls in (_HERMES, _XML, _LLAMA))
    as_text, chatml = (Path(__file__).with_name(name).read_text() for name in ("tools_as_text.jinja", "chatml.jinja"))
    argument = next(iter(tools[0]["function"]["parameters"]["properties"]), "")
    fenced = {"open_pattern": r"\n?```(?P<name>\w+)\n", "close": "\n```", "repeats": True, "content": "text"}
    fenced["transform"] = {"type": "function", "function": {"name": "{name}", "arguments": {argument: "{content}"}}}
    for role, template in [("user", own)] * bool(own and "<|im_start|>" not in own) + [("tool", chatml)]:
        yield from ((f"{{%- set tool_role = '{role}' -%}}{as_text}{template}", calls) for calls in (fenced, _HERMES))


def _carries_tools(tokenizer: Any, tools: list[Tool]) -> bool:
    call = example_call(tools, MARK)
    result = {"role": "tool", "name": tools[0]["function"]["name"], "content": "probe-result"}
    whole = render(tokenizer, tools, [{"role": "system", "content": "s"}, *STUB, call, result])
    if "probe-result" not in whole or tools[0]["function"]["description"] not in whole:
        return False
    opening, end = render(tokenizer, tools, STUB, reply_next=True), end_of_turn(tokenizer, tools)
    reply = render(tokenizer, tools, [*STUB, call]).removeprefix(opening).rpartition(end)[0] + end
    return bool(tokenizer.parse_response(reply, prefix=opening, tools=tools).get("tool_calls") == call["tool_calls"])


def _response_template(tokenizer: Any, tools: list[Tool], calls: dict[str, Any]) -> dict[str, Any]:
    fields = {"tool_calls": calls, "content": {"close": end_of_turn(tokenizer, tools), "content": "text"}}
    if "</think>" in tokenizer.chat_template:
        fields["reasoning_content"] = {"open": "<think>", "close": "</think>", "content": "text"}
    asking = render(tokenizer, tools, STUB, reply_next=True).removeprefix(render(tokenizer, tools, STUB))
    return {"defaults": {"role": "assistant"}, "start_anchor": asking.partition("<think>")[0], "fields": fields}
