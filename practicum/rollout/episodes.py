"""The loop of one episode: ask the model, run its tool calls, show it the results, grade."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any, Generic, TypeVar

from practicum.environments.base import Environment, Session, Step, show
from practicum.environments.messages import ToolResult, say
from practicum.errors import EnvironmentFault, PracticumError
from practicum.hashing import digest, seed_of
from practicum.policy.model import Policy, Speaker
from practicum.policy.templates import STUB
from practicum.records import Call, Episode, Message, Origin, Problem, Status
from practicum.rollout.dialogues import Completion, Dialogue, Request, Sampler, T
from practicum.settings import Limits

P = TypeVar("P", Policy, Speaker)


@dataclass
class Rollouts(Generic[P]):
    policy: P
    environment: Environment
    sampler: Sampler
    environment_seconds: float = 0  # spent in its sessions so far, added up over threads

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
        episode = self._episode(problem, seed_of(problem.id, turns), origin)
        dialogue = self._played(episode, problem, limits, 0)
        try:
            request = next(dialogue)
            for turn in chain(turns, repeat(say("Done"))):  # the episode may outlast them
                tokens = self.policy.chat.with_tools(episode.tools).reply(turn)
                request = dialogue.send(Completion(tokens[: request.max_tokens]))
        except StopIteration:
            pass
        return episode

    def dialogue(
        self, problem: Problem, limits: Limits, temperature: float = 0, seed: int = 0, origin: Origin = Origin.POLICY
    ) -> Dialogue[Episode]:
        return self._played(self._episode(problem, seed, origin), problem, limits, temperature)

    def _episode(self, problem: Problem, seed: int, origin: Origin) -> Episode:
        return Episode(digest(problem.id, seed, origin), problem.id, seed, origin, environment=problem.environment)

    def _played(self, episode: Episode, problem: Problem, limits: Limits, temperature: float) -> Dialogue[Episode]:
        failing = Status.ENVIRONMENT_FAULT
        try:
            with closing(self._timed(self.environment.open, problem)) as session:
                episode.prompt, episode.tools = session.prompt, session.tools
                episode.status = yield from self._turns(episode, session, limits, temperature)
                failing = Status.GRADER_FAULT
                # An episode that used all its turns stands on what it has done so far.
                rewards = (
                    None
                    if episode.status == Status.TOKEN_LIMIT
                    else self._timed(session.grade, episode.calls[-1].message)
                )
        except EnvironmentFault as fault:
            episode.status, episode.fault = failing, str(fault)
            return episode
        if rewards is None and episode.status == Status.FINISHED:
            episode.status = Status.VOID
        episode.rewards, episode.answered = rewards or {"correct": 0.0}, rewards is not None
        return episode

    def _timed(self, method: Callable[[Any], T], argument: object) -> T:
        started = time.perf_counter()
        result = method(argument)
        self.environment_seconds += time.perf_counter() - started
        return result

    def _turns(self, episode: Episode, session: Session, limits: Limits, temperature: float) -> Dialogue[Status]:
        chat, length = self.policy.chat.with_tools(session.tools), self.policy.context_length
        added, extends, contexts = chat.opening(episode.prompt), None, list[list[int]]()
        # A lone question that is too long only fails its episode. What all of them share must fit.
        if len(added) >= length and len(chat.opening([*episode.prompt[:-1], *STUB])) >= length:
            raise PracticumError(
                f"The prompt takes {len(added)} tokens and the model's context holds {length}. "
                "Shorten it (for SQL, lower schema_characters), or use a model with a longer context."
            )
        # Sampling is never held, as the learner must be able to reproduce its probabilities.
        check = partial(chat.passes, session.allows) if session.allows and not temperature else None
        for turn in range(limits.max_turns):
            context = added if extends is None else contexts[extends] + added
            if len(context) >= length:
                return Status.TOKEN_LIMIT
            most = min(limits.max_tokens, session.max_tokens or length, length - len(context))
            fresh = turn > 0 and extends != turn - 1
            seed = seed_of(episode.seed, turn)
            reply = yield Request(context if fresh else added, most, temperature, seed, check, fresh)
            contexts.append(context + reply.tokens)
            complete = reply.tokens[-1] == chat.end_of_turn
            parsed = chat.parse(reply.tokens) if complete else None
            message = parsed or chat.verbatim(reply.tokens)
            call = Call(extends, added, reply.tokens, reply.logprobs, temperature, reply.policy_version, message)
            call.cut = not complete
            episode.calls.append(call)
            if not (complete or session.max_tokens):
                return Status.TOKEN_LIMIT
            if complete and not parsed:
                call.malformed, step = True, Step()
                show(call, [ToolResult("Error: the tool call is malformed", error=True)])
            elif (step := self._timed(session.respond, call)).done:
                return Status.FINISHED
            chat = chat.with_tools(session.tools)
            if step.alone:
                added, extends = chat.opening(call.observation), None
            else:
                extends = next(at for at, each in enumerate(episode.calls) if each is (step.follows or call))
                closing_token = [chat.end_of_turn] * (contexts[extends][-1] != chat.end_of_turn)
                added = closing_token + chat.continuation(call.observation)
        return Status.TURN_LIMIT
