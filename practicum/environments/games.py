"""TextWorld's generated games, played by its own rules engine.

Compiling a game for its prose takes fifty times as long as making it, so the room is described here from its facts.
"""

import random
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from practicum.environments.base import Generated, Session
from practicum.environments.catalog import require
from practicum.environments.functions import tool
from practicum.environments.messages import Draft, ToolResult, opening, use
from practicum.records import DIFFICULTIES, Message, Problem
from practicum.sections import Section
from practicum.settings import Data

_INSTRUCTIONS = (
    "Play this game, one command at a time: go north, take X, take X from Y, drop X, put X on Y, insert X into Y, "
    "open X, close X, lock X with Y, unlock X with Y, eat X, look."
)


class GameOptions(Section):
    quest_lengths: list[int] = Field(
        default=[1, 2, 3, 4, 5], min_length=1, description="Commands that a quest takes, at most."
    )
    rooms: int = Field(default=3, ge=1, le=30, description="Rooms in a game.")
    objects: int = Field(default=5, ge=1, le=100, description="Objects, beside those that the quest needs.")
    goal: Literal["steps", "last"] = Field(
        default="steps", description="Whether the objective tells each step, or the last."
    )


class GameSession(Session):
    def __init__(self, problem: Problem) -> None:
        from textworld.generator.game import Game, GameProgression
        from textworld.generator.inform7 import Inform7Game

        self._game = Game.deserialize(problem.reference["game"] | {"KB": _rules()})
        self._progress, self._language = GameProgression(self._game), Inform7Game(self._game)
        self.prompt = opening(_INSTRUCTIONS, f"{self._game.objective}\n{self.view()}")

    @tool
    def play(self, command: str) -> ToolResult:
        """Give a command."""
        actions, command = self._progress.valid_actions, " ".join(command.lower().split()).rstrip(".")
        known = [text.lower() for text in self._language.gen_commands_from_actions(actions)]
        if command not in known:
            return ToolResult("Error: you cannot do that now.", error=True)
        self._progress.update(actions[known.index(command)])
        if self._progress.done:
            return ToolResult("You win." if self._progress.completed else "You lose.", done=True)
        return ToolResult(
            self.view() if command.startswith(("go ", "open ", "look", "inventory", "examine ")) else "OK"
        )

    def grade(self, final: Message) -> dict[str, float]:
        return {"correct": float(self._progress.completed)}

    def view(self) -> str:
        facts = defaultdict(list)
        for fact in self._progress.state.facts:
            facts[fact.name].append(tuple(argument.name for argument in fact.arguments))
        room, infos = dict(facts["at"])["P"], self._game.infos

        def things(place: str) -> str:
            found = [thing for name in ("at", "in", "on") for thing, where in facts[name] if where == place]
            return ", ".join(sorted(named(thing) for thing in found if thing != "P"))

        def named(thing: str) -> str:
            shut = [state for state in ("closed", "locked") if (thing,) in facts[state]]
            detail = shut[0] if shut else things(thing) and f"with {things(thing)}"
            return infos[thing].name + (f" ({detail})" if detail else "")

        doors = {there: f" by {named(door)}" for here, door, there in facts["link"] if here == room}
        ways = ("north", "east", "south", "west")
        exits = [way + doors.get(there, "") for way in ways for there, here in facts[f"{way}_of"] if here == room]
        parts = {"Room": infos[room].name, "Here": things(room), "Exits": ", ".join(exits), "Carried": things("I")}
        return " ".join(f"{label}: {text}." for label, text in parts.items() if text)


class TextWorldEnvironment(Generated):
    session, Options, costly_drafts = GameSession, GameOptions, True

    @classmethod
    def check_inputs(cls, options: GameOptions, data: Data) -> list[Path | str]:
        require("textworld", "textworld")
        return []

    def draft(self, rng: random.Random) -> Draft | None:
        length = rng.choice(self.options.quest_lengths)
        if not (game := make_game(self.options, length, rng.randrange(2**31))):
            return None
        reference = {"game": {key: value for key, value in game.serialize().items() if key != "KB"}}
        draft = Draft("", reference, [use("play", command=command) for command in game.walkthrough])
        draft.question = GameSession(draft.problem("", "")).prompt[-1]["content"]
        draft.category, draft.difficulty = f"quest_{length}", DIFFICULTIES[min((length - 1) // 2, 2)]
        return draft


def make_game(config: GameOptions, length: int, seed: int) -> Any:
    import textworld
    from textworld.generator import QuestGenerationError
    from textworld.generator.data import KnowledgeBase

    options = textworld.GameOptions()
    options.seeds, options.nb_rooms, options.nb_objects, options.quest_length = (
        seed,
        config.rooms,
        config.objects,
        length,
    )
    options.kb = KnowledgeBase.default()  # else its rules are parsed again for each game
    options.grammar.only_last_action = config.goal == "last"
    try:
        return textworld.generator.make_game(options)
    except QuestGenerationError:
        return None


@cache
def _rules() -> Any:
    from textworld.generator.data import KnowledgeBase

    return KnowledgeBase.default().serialize()
