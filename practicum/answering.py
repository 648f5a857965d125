"""Puts a person's question to a trained agent, and gathers its answer and steps."""

from dataclasses import dataclass, field, replace
from typing import Any

from practicum.environments.base import Environment, Session
from practicum.environments.wrappers import Wrapper
from practicum.errors import PracticumError
from practicum.records import QUESTION_CHARACTERS, Episode, Message, Problem, Status
from practicum.rollout.dialogues import Dialogue
from practicum.rollout.episodes import Rollouts
from practicum.settings import Limits


@dataclass
class Answer:
    question: str
    text: str | None = None  # from an agent that answers in words
    query: str | None = None  # from one that answers with a query: as it ran, with its joins written
    columns: list[str] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)
    truncated: bool = False
    no_answer: str | None = None  # why there is none
    steps: list[dict[str, str]] = field(default_factory=list)  # each call as written, and what the agent was shown
    notices: list[str] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0


def problem_for(question: str, environment: str, database: str = "") -> Problem:
    question = " ".join(question.encode(errors="replace").decode().split())
    if not 1 <= len(question) <= QUESTION_CHARACTERS[1]:
        raise PracticumError(f"A question has 1 to {QUESTION_CHARACTERS[1]} characters.")
    return Problem(question, environment, question, {}, "", "", "", database=database)


def answering(problem: Problem, rollouts: Rollouts, limits: Limits) -> Dialogue[Answer]:
    asking = _Asking(rollouts.environment)
    try:
        episode = yield from replace(rollouts, environment=asking).dialogue(problem, limits)
    except PracticumError as error:  # one question's fault must not end the others that are being sampled
        return Answer(problem.question, no_answer=str(error))
    if episode.fault:
        asking.found = {"no_answer": f"The environment failed: {episode.fault}."}
    elif not episode.calls:
        asking.found = {"no_answer": f"It is too long: the context holds {rollouts.policy.context_length} tokens."}
    elif episode.status == Status.TOKEN_LIMIT:
        asking.found = {"no_answer": "The agent ran out of tokens."}
    answer = Answer(problem.question, steps=_steps(episode), **asking.found)
    answer.prompt_tokens, answer.completion_tokens = sum(len(c.added) for c in episode.calls), episode.sampled_tokens
    return answer


def _steps(episode: Episode) -> list[dict[str, str]]:
    def written(name: str, arguments: dict[str, Any]) -> str:
        values = [str(value) if len(arguments) == 1 else f"{key}={value!r}" for key, value in arguments.items()]
        return " ".join([*[name] * (len(episode.tools) > 1), *values])

    return [
        {"query": written(**request["function"]), "result": result["content"]}
        for call in episode.calls
        for request, result in zip(call.message.get("tool_calls", []), call.observation, strict=False)
    ]


class _Asking(Environment):
    """For one episode. There is no reference to grade by, so it takes the answer instead."""

    def __init__(self, inner: Environment) -> None:
        self._inner, self.tools = inner, inner.tools
        self.found: dict[str, Any] = {}

    def start(self, problem: Problem) -> Session:
        asking = self

        class Ungraded(Wrapper):
            def grade(self, final: Message) -> None:
                asking.found = self.inner.answer(final)

        return Ungraded(self._inner.open(problem))
