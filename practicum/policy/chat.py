"""Messages to tokens and back. A conversation only grows: what was sampled is never encoded again."""

import copy
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from practicum.errors import PracticumError
from practicum.policy.templates import (
    MARK,
    PROBE,
    STUB,
    control_tokens,
    end_of_turn,
    ensure_tool_support,
    example_call,
    render,
    replies_for,
)
from practicum.records import Message, Tool


class Chat:
    def __init__(self, tokenizer: Any, tools: list[Tool]) -> None:
        ensure_tool_support(tokenizer)
        if tools:  # for whoever loads the exported model
            tokenizer.response_template = replies_for(tokenizer, tools)
        self.tokenizer, self._control, self._end_text = tokenizer, control_tokens(tokenizer), end_of_turn(tokenizer)
        self.end_of_turn: int = tokenizer.convert_tokens_to_ids(self._end_text)
        self._take(tools)

    def with_tools(self, tools: list[Tool]) -> "Chat":
        if tools == self.tools:
            return self
        other = copy.copy(self)
        vars(other).pop("_around_argument", None)
        other._take(tools)
        return other

    def _take(self, tools: list[Tool]) -> None:
        self.tools, self._replies = tools, replies_for(self.tokenizer, tools)
        self._opening = self._render(STUB, reply_next=True)

    def opening(self, messages: Sequence[Message]) -> list[int]:
        """A conversation's first messages, up to where the model starts to write."""
        return self._encode(self._render(self._as_text(messages), reply_next=True))

    def continuation(self, observation: Sequence[Message]) -> list[int]:
        """What follows the model's end-of-turn token, up to where it starts to write again."""
        called = not observation or observation[0]["role"] == "tool"
        turn = example_call(PROBE, MARK) if called else {"role": "assistant", "content": MARK}
        text = render(self.tokenizer, PROBE, [*STUB, turn, *self._as_text(observation)], reply_next=True)
        return self._encode(text.partition(MARK)[2].partition(self._end_text)[2])

    def reply(self, message: Message) -> list[int]:
        """The tokens that the model would have to sample to say this, its end-of-turn token included."""
        text = self._render([*STUB, message])
        if not text.startswith(self._opening):
            raise PracticumError(
                "This model's chat template renders a reply differently from how it asks for one, so demonstrations "
                "cannot be tokenised. Set model.name to another model."
            )
        return self._encode(text.removeprefix(self._opening).rpartition(self._end_text)[0] + self._end_text)

    def parse(self, tokens: Sequence[int]) -> Message | None:
        """None if the reply holds a tool call that cannot be read."""
        try:
            message = self.tokenizer.parse_response(list(tokens), self._replies, prefix=self._opening, tools=self.tools)
            for call in message.get("tool_calls", []):
                if not isinstance(call["function"]["name"], str) or not isinstance(call["function"]["arguments"], dict):
                    return None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None
        return {"role": "assistant", "content": ""} | {key: value for key, value in message.items() if value}

    def passes(self, check: Callable[[str], bool], tokens: Sequence[int]) -> bool:
        """Checks the first argument of a half-written tool call. A reply that holds none passes."""
        opening, closing = self._around_argument
        _, found, argument = self.tokenizer.decode(tokens).rpartition("</think>")[2].partition(opening)
        if opening.endswith('"'):  # inside JSON
            argument = re.sub(r'(?<!\\)"\}.*', " ", argument, flags=re.DOTALL).replace("\\n", " ").replace('\\"', '"')
        return not found or check(argument.replace(closing, " \0").partition("\0")[0])

    @cached_property
    def _around_argument(self) -> tuple[str, str]:
        before, _, after = self.tokenizer.decode(self.reply(example_call(self.tools, MARK))).partition(MARK)
        return before[-8:], after[:4]

    def verbatim(self, tokens: Sequence[int]) -> Message:
        return {"role": "assistant", "content": self.tokenizer.decode(tokens).removesuffix(self._end_text)}

    def _as_text(self, messages: Sequence[Message]) -> list[Message]:
        """A zero-width space breaks up any control token spelt out in a question or in the data."""
        return [
            m | {"content": self._control.sub(lambda t: f"{t[0][0]}\u200b{t[0][1:]}", m["content"])} for m in messages
        ]

    def _render(self, messages: Sequence[Message], reply_next: bool = False) -> str:
        return render(self.tokenizer, self.tools, messages, reply_next)

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))
