"""The agent sees a page as text with numbered elements, and clicks and types until the task ends."""

import random
import re
from itertools import islice
from pathlib import Path

from pydantic import Field

from practicum.environments.base import Generated, Session
from practicum.environments.catalog import require
from practicum.environments.functions import tool
from practicum.environments.messages import Draft, ToolResult, clipped, opening, use
from practicum.environments.replaying import Replayer
from practicum.environments.web.browser import Browser, Command, Seen, find_chromium, task_file
from practicum.environments.web.plans import guesses
from practicum.errors import PracticumError
from practicum.records import DIFFICULTIES, Message, Problem
from practicum.sections import Section
from practicum.settings import Data

_COMMAND = re.compile(r"(click) (?:.* (?=\[))?\[?(\d{1,6})\]?|(type) \[?(\d{1,6})\]? ?(.*)")
_MOST_GUESSES = 12
_TASKS = ["choose-list", "enter-password", "enter-text", "login-user"]
_TASKS += [f"click-{what}" for what in ("button", "checkboxes", "link", "option", "widget")]


class WebOptions(Section):
    tasks: list[str] = Field(default=_TASKS, min_length=1, description="Names of miniwob's tasks.")
    page_characters: int = Field(default=1500, ge=100, description="A longer page is cut off.")
    chromium: Path | None = Field(default=None, description="The browser, if it is not on the PATH.")


class WebSession(Session):
    def __init__(self, replayer: Replayer[Seen], options: WebOptions, problem: Problem) -> None:
        self._replayer, self._characters = replayer, options.page_characters
        self._path: tuple = ((problem.reference["task"], problem.reference["seed"]),)
        self.seen = replayer.outcome(self._path)
        self.prompt = opening(
            "Do the task on the page.", f"{self.seen.task}\n{clipped(self.seen.view, self._characters)}"
        )

    @tool
    def browser(self, commands: str) -> ToolResult:
        """One command a line: `click LABEL [ID]`, or `type [ID] TEXT`, which also chooses from a list."""
        found = [_COMMAND.fullmatch(line.strip()) for line in commands.strip().split("\n")]
        if not all(found):
            raise ValueError("each line must be `click LABEL [ID]` or `type [ID] TEXT`")
        parts = ([group for group in match.groups() if group is not None] for match in found if match)
        self._path += (tuple(Command(verb, int(id), *text) for verb, id, *text in parts),)
        before, self.seen = self.seen.view.split("\n"), self._replayer.outcome(self._path)
        if self.seen.done:
            return ToolResult("The task has ended.", done=True)
        changed = clipped(
            "\n".join(line for line in self.seen.view.split("\n") if line not in before), self._characters
        )
        if self.seen.error:
            return ToolResult(f"Error: {self.seen.error}\n{changed}".strip(), error=True)
        return ToolResult(changed or "Nothing new is shown.")

    def grade(self, final: Message) -> dict[str, float]:
        """Some tasks give part of the reward. Only all of it counts."""
        return {"correct": float(self.seen.done and self.seen.reward >= 1)}


class WebEnvironment(Generated):
    session, Options = WebSession, WebOptions

    def __init__(self, folder: Path, options: WebOptions) -> None:
        super().__init__(folder, options)
        self._replayer = Replayer[Seen](lambda: Browser(find_chromium(options.chromium)))

    @classmethod
    def check_inputs(cls, options: WebOptions, data: Data) -> list[Path | str]:
        require("miniwob", "web")
        require("playwright", "web")
        find_chromium(options.chromium)
        for task in (task for task in options.tasks if "/" in task or not task_file(task).exists()):
            raise PracticumError(
                f"miniwob has no task named {task}. Its tasks are the files in {task_file('').parent}."
            )
        return ["miniwob"]

    def start(self, problem: Problem) -> WebSession:
        return WebSession(self._replayer, self.options, problem)

    def draft(self, rng: random.Random) -> Draft:
        """A problem stays whether or not a solution is found, so the held-out ones are not the easy ones."""
        task = rng.choice(self.options.tasks)
        draft = Draft("", {"task": task, "seed": rng.randrange(2**31)}, category=task)
        first = self.start(problem := draft.problem("", ""))
        draft.question = first.prompt[-1]["content"]
        for commands in islice(filter(None, guesses(first.seen.task, first.seen.view)), _MOST_GUESSES):
            (trial := self.start(problem)).browser(text := "\n".join(commands))
            if trial.grade({})["correct"]:
                draft.solution, draft.difficulty = (
                    [use("browser", commands=text)],
                    DIFFICULTIES[min(len(commands), 3) - 1],
                )
                break
        return draft

    def close(self) -> None:
        self._replayer.close()
