"""An episode is one run of the user's program: a problem goes in on its standard input, its model calls come to the
policy, and the last line that it prints is the reward."""

import json
import random
import resource
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty

from pydantic import Field

from practicum.environments.base import Environment, Order, Session, Step, has_data, show
from practicum.environments.imports import Questions, read_drafts
from practicum.environments.messages import Draft, ToolResult
from practicum.environments.program.endpoint import Asked, Endpoint, Inbox
from practicum.environments.program.processes import Launcher, Process
from practicum.environments.row_sets import problems_in_rows, row_draft
from practicum.environments.rows import read_rows
from practicum.errors import EnvironmentFault, PracticumError
from practicum.hashing import seed_of
from practicum.progress import console, printable, say
from practicum.records import Call, Message, Problem, Tool
from practicum.sections import Section
from practicum.settings import Data

_ANY_LENGTH = 2**30


class ProgramOptions(Section):
    command: list[str] = Field(min_length=1, description="A Python script, or any program, and its arguments.")
    preload: list[str] = Field(default=[], description="Slow modules that a script imports, to be imported only once.")
    solved_at: float = Field(default=1, description="A problem is solved if the reward is at least this.")
    seconds: float = Field(default=120, gt=0, description="It is a fault if the program is silent for this long.")


@dataclass
class _Turn:
    messages: list[Message]  # as the program has them, the reply included
    tools: list[Tool]
    call: Call
    tokens: int


class ProgramSession(Session):
    can_resume = False

    def __init__(self, environment: "ProgramEnvironment", problem: Problem) -> None:
        self._environment, self._inbox, self._turns = environment, Inbox(), list[_Turn]()
        self._url, self._tokens = environment.endpoint.admit(self._inbox), 0
        self._asked: Asked | None = None
        variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), self._url) | {"OPENAI_API_KEY": "none"}
        row = problem.reference["row"]
        self._process = Process(
            environment.launcher, f"{json.dumps(row)}\n", variables, seed_of(row), lambda: self._inbox.put(None)
        )
        try:
            if not (asked := self._next()):
                raise EnvironmentFault(f"the program made no model call{self._cause()}")
        except EnvironmentFault:
            self.close()
            raise
        self.prompt = asked.messages

    def respond(self, call: Call) -> Step:
        asked = self._asked
        assert asked
        functions = [request["function"] for request in call.message.get("tool_calls", [])]
        refusals = [self.gate.refusal(self.tools, each["name"], each["arguments"]) for each in functions]
        before, self._tokens = self._tokens + len(call.added), self._tokens + len(call.added) + len(call.tokens)
        if any(refusals):  # the program never sees such a turn, and the model tries again
            show(call, [refusal or ToolResult("Error: not run, as another call was refused") for refusal in refusals])
            return Step()
        text = call.message["content"]
        end = min((text.index(stop) for stop in asked.stops if stop in text), default=None)
        message = {key: value for key, value in call.message.items() if key != "reasoning_content"}
        message["content"] = text[:end]
        cut = end is None and call.cut
        asked.answer.set_result(
            (message, "tool_calls" if functions else "length" if cut else "stop", before, len(call.tokens))
        )
        if end is None:  # else its tokens hold more than the program was given
            self._turns.append(_Turn([*asked.messages, _trimmed(message)], asked.tools, call, self._tokens))
        if not (following := self._next()):
            return Step(done=True)
        earlier = [turn for turn in self._turns if _goes_on(following, turn)]
        turn = max(reversed(earlier), key=lambda turn: len(turn.messages), default=None)
        call.observation, self._tokens = (
            following.messages[len(turn.messages) if turn else 0 :],
            turn.tokens if turn else 0,
        )
        return Step(follows=turn.call if turn else None, alone=not turn)

    def grade(self, final: Message) -> dict[str, float] | None:
        """A program that fails on a reply, or that is cut off, has given no answer."""
        if self._asked:
            return None
        with suppress(ValueError, TypeError, KeyError):
            printed = json.loads(self._process.last_line.replace("True", "true").replace("False", "false"))
            named = {key: float(value) for key, value in printed.items()} if isinstance(printed, dict) else None
            named = named or {"reward": float(printed)}
            total = named.pop("reward")
            return {"correct": float(total >= self._environment.options.solved_at)} | named | {"total": total}
        self._environment.warn_once(
            f"The program failed, or printed no reward as its last line{self._cause()}. That scores 0."
        )
        return None

    def close(self) -> None:
        self._environment.endpoint.dismiss(self._url)
        self._process.close()
        for asked in filter(None, [self._asked, *(self._inbox.get() for _ in range(self._inbox.qsize()))]):
            if not asked.answer.done():
                asked.answer.set_result(None)

    def _next(self) -> Asked | None:
        try:
            self._asked = asked = self._inbox.get(timeout=self._environment.options.seconds)
        except Empty:
            raise EnvironmentFault(f"the program was silent for {self._environment.options.seconds:g} s") from None
        if asked:
            self.tools, self.max_tokens = asked.tools, asked.max_tokens or _ANY_LENGTH
        return asked

    def _cause(self) -> str:
        """What it wrote may hold a key of its own, so it goes to the terminal and into no record."""
        if error := self._process.last_error:
            self._environment.show_error_once(error)
        return " (its error is shown above)" * bool(error)


def _goes_on(asked: Asked, turn: _Turn) -> bool:
    *before, reply = asked.messages[: len(turn.messages)]
    same = [*before, _trimmed(reply)] == turn.messages
    return same and asked.tools == turn.tools and len(asked.messages) > len(turn.messages)


def _trimmed(message: Message) -> Message:
    return message | {"content": message["content"].strip()}


class ProgramEnvironment(Environment):
    Options = ProgramOptions

    def __init__(self, folder: Path, options: ProgramOptions) -> None:
        super().__init__(folder, options)
        self.endpoint = Endpoint()
        self.launcher = Launcher(options.command, options.preload, self.endpoint.rehearsal)
        self._warned = self._shown = False
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # each running episode holds three files
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10240 if hard < 0 else min(hard, 16384)), hard))

    @classmethod
    def check_inputs(cls, options: ProgramOptions, data: Data) -> list[Path | str]:
        program = options.command[0]
        if not (Path(program).is_file() if program.endswith(".py") else shutil.which(program)):
            raise PracticumError(f"The program {program} was not found. Name it from the project's root.")
        files = [Path(part) for part in options.command if Path(part).is_file()]
        return [str(file) if file.suffix == ".py" and not file.is_absolute() else file for file in files]

    def start(self, problem: Problem) -> Session:
        return ProgramSession(self, problem)

    def draft(self, rng: random.Random) -> Draft:
        return row_draft({"seed": rng.randrange(2**31)})

    def problems(self, order: Order) -> list[Problem] | None:
        return problems_in_rows(order, row_draft) if has_data(order.data) else None

    def read(self, file: Path, split: str, data: Data) -> Questions:
        return read_drafts(file, split, row_draft, read_rows(file, keys_as_written=True))

    def warn_once(self, text: str) -> None:
        if not self._warned:
            self._warned = True
            say(text)

    def show_error_once(self, error: str) -> None:
        if not self._shown:
            self._shown = True
            console.print(f"{self.options.command[0]}: {printable(error)}")

    def close(self) -> None:
        self.launcher.close()
        self.endpoint.close()
