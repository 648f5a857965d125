"""Keeps a set of vLLM servers on the learner's weights, and sends each episode to one of them.

A reply is asked for again, whole, if its server fails, so no episode is lost or counted twice. A server that has failed
gets no more until it has been given the weights again, and has passed the probe.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from statistics import fmean

from practicum.errors import PassingFault, PracticumError
from practicum.files import remove
from practicum.policy.chat import Chat
from practicum.policy.model import Policy
from practicum.progress import say
from practicum.rollout.dialogues import Completion, Request
from practicum.rollout.independent import Pause
from practicum.rollout.vllm.process import Process
from practicum.rollout.vllm.server import Down, Server

_START_SECONDS, _MOST_REVIVALS = 1800, 2
_PROBE = "Which of the 12 orders since May cost most? select name, max(price) from orders where placed > '2024-05-01'"
_MOVED = 0.001  # a server whose probe stays the same to the last bit, while the learner's moves this far, is stale


@dataclass
class Member:
    server: Server
    process: Process | None = None  # if we run it
    shares_gpu: bool = False
    up: bool = False
    lives: int = 0
    asleep: bool = False
    fault: str = ""
    weights: Path | None = None  # that it holds
    probed: tuple[list[float], list[float]] = field(default_factory=lambda: ([], []))  # its own, and the learner's


class Fleet:
    def __init__(
        self,
        members: Sequence[Member],
        chat: Chat,
        weights: Path,
        scratch: Path,
        tolerance: float,
        lora_rank: int | None,
    ) -> None:
        """It samples from `weights` until it follows a policy. Servers start when they are first needed."""
        self.members, self._end, self._scratch = members, chat.end_of_turn, scratch
        self._tolerance, self._lora_rank = tolerance, lora_rank
        self._probe = chat.tokenizer.encode(_PROBE)
        self._weights, self._version = weights, 0
        self._adapter: Path | None = None
        self._expected: list[float] = []
        self._homes: dict[int, Member] = {}
        self._lock, self._turns, self._names = threading.Lock(), count(), count()
        self._failure: PracticumError | None = None
        self._revivals = 0

    def complete(self, request: Request, opening: int) -> Completion:
        while True:
            member, life = self._home(opening)
            try:
                reply = member.server.complete(request, self._end)
            except Down as fault:
                with self._lock:
                    if life == member.lives:  # else it has been revived since
                        self._drop(member, fault)
                continue
            reply.policy_version = self._version
            return reply

    def follow(self, policy: Policy, pause: Pause = nullcontext) -> None:
        folder, adapted = self._scratch / str(next(self._names)), policy.adapted
        weights = self._weights if adapted and self._adapter else folder / "weights"
        if weights != self._weights:
            policy.publish(weights)
        if adapted:
            policy.publish_adapter(folder / "adapter")
        expected, version = policy.score(self._probe), policy.version
        policy.release_memory()
        with pause(), self._lock:
            self._weights, self._adapter = weights, folder / "adapter" if adapted else None
            self._expected, self._version, self._homes, self._revivals = expected, version, {}, 0
            self._on_each(self.members, self._update)
        for old in list(self._scratch.glob("*/*/*.safetensors")):  # a server may yet read its first folder's tokenizer
            if old.parent not in (self._weights, self._adapter):
                remove(old)

    def rest(self) -> None:
        def put_to_sleep(member: Member) -> None:
            member.server.sleep()
            member.asleep = True

        self._on_each([member for member in self.members if member.up and member.shares_gpu], put_to_sleep)

    def close(self) -> None:
        self._failure = PracticumError("The stage has ended.")
        for member in self.members:
            if member.process:
                member.process.close()
            member.server.close()

    def _home(self, opening: int) -> tuple[Member, int]:
        """Episodes with the same first prompt share a server, and so its cache of that prompt."""
        with self._lock:
            while not self._failure and not any(member.up for member in self.members):
                try:
                    self._revive()
                except PracticumError as error:  # the other episodes need not each try again
                    self._failure = error
            if self._failure:
                raise self._failure
            if opening not in self._homes or not self._homes[opening].up:
                up = [member for member in self.members if member.up]
                self._homes[opening] = up[next(self._turns) % len(up)]
            return self._homes[opening], self._homes[opening].lives

    def _revive(self) -> None:
        if self._revivals > _MOST_REVIVALS:
            faults = "; ".join(f"{member.server.name}: {member.fault}" for member in self.members)
            raise PassingFault(f"No vLLM server is left ({faults}). The next run goes on from here.")
        time.sleep(2 * self._revivals)
        self._revivals += 1
        self._on_each(self.members, self._update)

    def _update(self, member: Member) -> None:
        server = member.server
        if not member.up:
            member.weights, member.probed, member.lives = self._start(member), ([], []), member.lives + 1
            server.greet(self._probe)
        if member.asleep:
            server.wake()
            member.asleep = False
        if member.weights != self._weights:
            server.load_weights(self._weights)
            member.weights = self._weights
        if self._adapter:
            server.load_adapter(self._adapter)
        server.reset_cache()
        if self._expected:
            self._check(member)
        member.up = True

    def _start(self, member: Member) -> Path | None:
        """Returns the weights that it is known to hold."""
        if not (process := member.process):
            if not member.server.answers():
                raise Down("it does not answer")
            return None
        say(f"Starting {member.server.name}. Its log is {process.log}.")
        process.start(self._weights, self._lora_rank)
        member.asleep, deadline = False, time.monotonic() + _START_SECONDS
        while not member.server.answers():
            if not process.pid or time.monotonic() > deadline:
                raise PracticumError(f"{member.server.name} did not start. {process.log} says why.")
            time.sleep(0.25)
        return self._weights

    def _check(self, member: Member) -> None:
        found, (earlier, expected_then) = member.server.score(self._probe), member.probed
        if (gap := _gap(found, self._expected)) > self._tolerance:
            sign = f"its log-probabilities are {gap:.3f} from the learner's, and vllm.tolerance is {self._tolerance}"
        elif found == earlier and _gap(expected_then, self._expected) > _MOVED:
            sign = "its log-probabilities have not changed, and the learner's have"
        else:
            member.probed = member.probed if found == earlier else (found, self._expected)
            return
        raise PracticumError(
            f"The vLLM server {member.server.name} does not hold the weights that it was sent: {sign}. "
            "It must serve this model's architecture, unquantised, and see the project's folder at the same path."
        )

    def _on_each(self, members: Sequence[Member], action: Callable[[Member], None]) -> None:
        def attempt(member: Member) -> None:
            try:
                action(member)
            except Down as fault:
                self._drop(member, fault)

        with ThreadPoolExecutor(max(1, len(members))) as pool:
            list(pool.map(attempt, members))

    def _drop(self, member: Member, fault: Down) -> None:
        if (member.up or not member.fault) and not self._failure:
            say(f"The vLLM server {member.server.name} is dropped: {fault}.")
        member.up, member.fault = False, str(fault)
        if member.process:
            member.process.stop()  # which also frees the other episodes that wait on it


def _gap(first: Sequence[float], second: Sequence[float]) -> float:
    return fmean(abs(one - other) for one, other in zip(first, second, strict=True))
