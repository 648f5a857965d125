"""Turns logs into episodes, with the tokens that this model would have read and written."""

from jinja2 import TemplateError

from practicum.environments.rows import Unusable
from practicum.hashing import digest
from practicum.intake.logs import Log, Logs, failed
from practicum.policy.chat import Chat
from practicum.progress import counted
from practicum.records import Call, Episode, Origin, Status


def episodes_of(found: Logs, chat: Chat, context_length: int) -> list[Episode]:
    """What cannot be trained on is added to `found.set_aside`."""
    episodes = []
    for place, log in counted(found.logs.items(), "logs", len(found.logs)):
        try:
            episodes.append(_episode(log, chat, context_length))
        except Unusable as reason:
            found.set_aside[place] = str(reason)
        except TemplateError as reason:
            found.set_aside[place] = f"the model's chat template refuses it: {reason}"
    return episodes


def _episode(log: Log, chat: Chat, context_length: int) -> Episode:
    turns = [at for at, message in enumerate(log.messages) if message["role"] == "assistant"]
    own, identity = chat.with_tools(log.tools), digest(log.messages, log.tools)
    episode = Episode(identity, "", 0, Origin.LOGGED, log.messages[: turns[0]], log.tools, status=Status.FINISHED)
    episode.rewards = {} if log.correct is None else {"correct": float(log.correct)}
    added = own.opening(episode.prompt)
    for number, (at, following) in enumerate(zip(turns, [*turns[1:], None], strict=True)):
        message, observation = log.messages[at], log.messages[at + 1 : following]
        if any(token in str(message) for token in chat.tokenizer.all_special_tokens):
            raise Unusable("a reply spells out one of the model's special tokens")
        call = Call(number - 1 if number else None, added, own.reply(message), [], 0, 0, message, observation)
        call.tool_errors = sum(map(failed, observation))
        episode.calls.append(call)
        added = chat.continuation(observation)
    if all(call.tool_errors for call in episode.calls):
        raise Unusable("each of its turns drew a tool error")
    if (length := sum(len(call.added) + len(call.tokens) for call in episode.calls)) > context_length:
        raise Unusable(f"it takes {length} tokens, and the model's context holds {context_length}")
    return episode
