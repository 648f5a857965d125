"""The loop of one episode: ask the model, run its tool calls, show it the results, grade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from jsonschema import Draft202012Validator

from practicum.environments.base import Environment, EnvironmentFault, Session, ToolResult
from practicum.errors import PracticumError
from practicum.hashing import digest, seed_of
from practicum.policy.model import Policy, Speaker
from practicum.records import Call, Episode, Message, Origin, Problem, Status
from practicum.rollout.dialogues import Completion, Dialogue, Request, Sampler
from practicum.settings import Limits

P = TypeVar("P", Policy, Speaker)


@dataclass
class Rollouts(Generic[P]):
    policy: P
    environment: Environment
    sampler: Sampler

    def __post_init__(self) -> None:
        functions = [tool["function"] for tool in self.environment.tools]
        self._validators = {function["name"]: Draft202012Validator(function["parameters"]) for function in functions}

    def sample(
        self, problems: Sequence[Problem], limits: Limits, temperature: float = 0, samples: int = 1, seed: int = 0
    ) -> Iterator[Episode]:
        """`samples` episodes of each problem, in the order that they end."""
        return self.sampler.run(
            self.dialogue(problem, limits, temperature, seed_of(seed, problem.id, sample), Origin.POLICY)
            for problem in problems
            for sample in range(samples)
        )

    def script(self, problem: Problem, turns: Sequence[Message], limits: Limits, origin: Origin) -> Episode:
        """Plays these turns in the real environment, within the same limits as a model."""
        dialogue = self.dialogue(problem, limits, 0, seed_of(problem.id, turns), origin)
        try:
            request = next(dialogue)
            for turn in turns:
                request = dialogue.send(Completion(self.policy.chat.reply(turn)[: request.max_tokens]))
        except StopIteration as stop:
            return stop.value
        raise ValueError(f"The script for problem {problem.id} ends before its episode does")

    def dialogue(
        self, problem: Problem, limits: Limits, temperature: float = 0, seed: int = 0, origin: Origin = Origin.POLICY
    ) -> Dialogue[Episode]:
        episode = Episode(digest(problem.id, seed, origin), problem.id, seed, origin, tools=self.environment.tools)
        try:
            session = self.environment.start(problem)
            episode.prompt = session.prompt
            episode.status = yield from self._turns(episode, session, limits, temperature)
        except EnvironmentFault as fault:
            episode.status, episode.fault = Status.ENVIRONMENT_FAULT, str(fault)
            return episode
        try:
            # An episode that used all its turns stands on what it has done so far.
            rewards = None if episode.status == Status.TOKEN_LIMIT else session.grade(episode.calls[-1].message)
        except EnvironmentFault as fault:
            episode.status, episode.fault = Status.GRADER_FAULT, str(fault)
            return episode
        if rewards is None and episode.status == Status.FINISHED:
            episode.status = Status.VOID
        episode.rewards, episode.answered = rewards or {"correct": 0.0}, rewards is not None
        return episode

    def _turns(self, episode: Episode, session: Session, limits: Limits, temperature: float) -> Dialogue[Status]:
        chat = self.policy.chat
        added, room = chat.opening(episode.prompt), self.policy.context_length
        if len(added) >= room:
            raise PracticumError(
                f"The prompt takes {len(added)} tokens and the model's context holds {room}. "
                "Lower environment.schema_characters, or use a model with a longer context."
            )
        # Sampling is never held, as the learner must be able to reproduce its probabilities.
        check = partial(chat.passes, session.allows) if session.allows and not temperature else None
        for turn in range(limits.max_turns):
            room -= len(added)
            if room <= 0:
                return Status.TOKEN_LIMIT
            reply = yield Request(added, min(limits.max_tokens, room), temperature, seed_of(episode.seed, turn), check)
            room -= len(reply.tokens)
            complete = reply.tokens[-1] == chat.end_of_turn
            parsed = chat.parse(reply.tokens) if complete else None
            message = parsed or chat.verbatim(reply.tokens)
            extends = turn - 1 if turn else None
            call = Call(extends, added, reply.tokens, reply.logprobs, temperature, reply.policy_version, message)
            episode.calls.append(call)
            if not complete:
                return Status.TOKEN_LIMIT
            if parsed and not parsed.get("tool_calls"):
                return Status.FINISHED
            self._observe(call, session)
            added = chat.continuation(call.observation)
        return Status.TURN_LIMIT

    def _observe(self, call: Call, session: Session) -> None:
        functions = [tool_call["function"] for tool_call in call.message.get("tool_calls", [])]
        results = [self._run_tool(session, function["name"], function["arguments"]) for function in functions]
        if not functions:
            call.malformed, results = True, [ToolResult("Error: the tool call is malformed", error=True)]
        call.observation = [{"role": "tool", "content": result.text} for result in results]
        call.tool_errors = sum(result.error for result in results)
        call.forbidden = sum(result.forbidden for result in results)

    def _run_tool(self, session: Session, name: str, arguments: dict) -> ToolResult:
        if name not in self._validators:
            return ToolResult(f"Error: no such tool; use {', '.join(self._validators)}", error=True)
        if fault := next(self._validators[name].iter_errors(arguments), None):
            return ToolResult(f"Error: {fault.message[:160]}", error=True)
        return session.call(name, arguments)
