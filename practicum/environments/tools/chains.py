"""Problems for any tools, with no model: chains along the graph of what each tool gives and takes (after ASTRA), and
goals that describe what a random walk achieved (after AgentEvolver)."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from practicum.environments.gate import Gate
from practicum.environments.messages import Draft, ToolResult, say, use
from practicum.environments.replaying import Replayer
from practicum.environments.sql.english import words
from practicum.environments.tools.options import ToolsOptions
from practicum.environments.tools.worlds import STATE, action
from practicum.hashing import digest
from practicum.records import DIFFICULTIES, Message, Tool
from practicum.settings import Rules

_SURVEYS, _LONGEST_VALUE = 6, 60


class _Stuck(Exception):
    """This draw cannot be made into a problem."""


class Run:
    """Calls from one starting state, and the values that they have turned up."""

    def __init__(self, graph: "Graph", rng: random.Random) -> None:
        self._graph, self.rng, self.seed = graph, rng, rng.randrange(2**31)
        self._path: tuple = (self.seed,)
        self.first_state = self.state()
        self.turns: list[Message] = []
        self.values: dict[str, list[Any]] = defaultdict(list, {k: list(v) for k, v in graph.options.values.items()})
        self._note(json.loads(self.first_state))

    def state(self) -> str:
        self._path += (STATE,)
        return self._graph.replayer.outcome(self._path).text

    def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The plain fields of its result."""
        if Gate(Rules()).refusal(self._graph.tools, name, arguments):
            raise _Stuck
        self._path += (action(name, arguments),)
        if (result := self._graph.replayer.outcome(self._path)).error:
            raise _Stuck
        self.turns.append(use(name, **arguments))
        self._note(value := _value_of(result))
        fields = value if isinstance(value, dict) else {"result": value}
        return {key: each for key, each in fields.items() if _is_plain(each) and key not in arguments}

    def literal(self, key: str, schema: dict[str, Any]) -> Any:
        schema = schema | next((each for each in schema.get("anyOf", []) if each.get("type") != "null"), {})
        if options := schema.get("enum") or schema.get("examples") or self.values[key]:
            value = self.rng.choice(options)
            return [value] if schema.get("type") == "array" and not isinstance(value, list) else value
        if schema.get("type") in ("integer", "number"):
            low = int(schema.get("minimum", 1))
            return self.rng.randint(low, int(min(schema.get("maximum", low + 49), low + 999)))
        if schema.get("type") == "boolean":
            return self.rng.random() < 0.5
        raise _Stuck

    def at_random(self, name: str) -> dict[str, Any]:
        return {key: self.literal(key, schema) for key, schema in self._graph.needs[name].items()}

    def _note(self, value: Any) -> None:
        for key, each in _leaves(value):
            if each not in self.values[key]:
                self.values[key].append(each)


class Graph:
    """Found by trying each tool: whether it changes the state, and the fields of its result."""

    def __init__(self, tools: list[Tool], replayer: Replayer[ToolResult], options: ToolsOptions) -> None:
        self.tools, self.replayer, self.options = tools, replayer, options
        self.about = {tool["function"]["name"]: tool["function"] for tool in tools}
        self.needs = {
            name: {key: function["parameters"]["properties"][key] for key in function["parameters"].get("required", [])}
            for name, function in self.about.items()
        }
        self.gives: dict[str, dict[str, None]] = {}
        changing = set()
        for survey in range(_SURVEYS):
            run = Run(self, random.Random(survey))
            for name in run.rng.choices(list(self.about), k=len(self.about)) + list(self.about):
                try:
                    before, fields = run.state(), run.call(name, run.at_random(name))
                except _Stuck:
                    continue
                self.gives.setdefault(name, {}).update(dict.fromkeys(fields))
                changing |= {name} if run.state() != before else set()
        self.writers = [name for name in self.about if name in changing]
        self.readers = [name for name in self.about if self.gives.get(name) and name not in changing]
        self.unused = [name for name in self.about if name not in self.gives]

    def draft(self, rng: random.Random) -> Draft | None:
        makers = [self._task, self._task, self._explored] * bool(self.writers) + [self._question] * bool(self.readers)
        if not makers:
            return None
        run, make = Run(self, rng), rng.choice(makers)
        try:
            question, answer = make(run)
        except _Stuck:
            return None
        state = run.state()
        if (state == run.first_state) == (answer is None):  # a goal that holds from the start is none
            return None
        reference = {"seed": run.seed, "state": digest(state)} | ({} if answer is None else {"answer": answer})
        category = f"{make.__name__.strip('_')}_{min(len(run.turns), 4)}"
        turns = [*run.turns, say(answer or "Done")]
        return Draft(question, reference, turns, category, DIFFICULTIES[min(len(run.turns), 3) - 1])

    def _task(self, run: Run) -> tuple[str, None]:
        name = run.rng.choice(self.writers)
        arguments, said = self._arguments(run, name, self.options.lookups)
        text, fields = self._request(run, name, said), run.call(name, arguments)
        if onward := [(other, key) for other in self.writers for key in self.needs[other] if key in fields]:
            other, key = run.rng.choice(onward)
            arguments, said = self._arguments(run, other, 0, {key: (fields[key], f"the new {_spoken(key)}")})
            run.call(other, arguments)
            text = _then(text, self._request(run, other, said))
        return text, None

    def _question(self, run: Run) -> tuple[str, str]:
        name = run.rng.choice(self.readers)
        arguments, said = self._arguments(run, name, self.options.lookups - 1)
        if not (fields := run.call(name, arguments)):
            raise _Stuck
        key = run.rng.choice(list(fields))
        question = run.rng.choice(["What is {}?", "Tell me {}.", "Look up {}."]).format(
            self._looked_up(name, key, said)
        )
        if (answer := str(fields[key])) in question:
            raise _Stuck
        return question, answer

    def _explored(self, run: Run) -> tuple[str, None]:
        """Only the calls that changed something are asked for."""
        requests, turns = [], []
        for name in run.rng.choices(self.writers * 2 + self.readers, k=3):
            before, (arguments, said) = run.state(), self._arguments(run, name, 0)
            try:
                run.call(name, arguments)
            except _Stuck:
                continue
            if run.state() != before:
                requests.append(self._request(run, name, said))
                turns.append(run.turns[-1])
        if not requests:
            raise _Stuck
        run.turns = turns
        return _then(*requests), None

    def _arguments(
        self, run: Run, name: str, lookups: int, known: dict[str, tuple[Any, str]] | None = None
    ) -> tuple[dict[str, Any], str]:
        """With their wording. At most one is looked up, and it is said last, so that the wording reads one way."""
        needs, known = self.needs[name], dict(known or {})
        edges = [(key, other) for key in needs for other in self.readers if key in self.gives[other] and other != name]
        if edges and lookups > 0 and run.rng.random() < 0.75:
            key, other = run.rng.choice(edges)
            arguments, said = self._arguments(run, other, lookups - 1)
            if key not in (fields := run.call(other, arguments)):
                raise _Stuck
            known[key] = fields[key], self._looked_up(other, key, said)
        given = {key: run.literal(key, schema) for key, schema in needs.items() if key not in known}
        parts = [f"{_spoken(key)} {json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]
        run.rng.shuffle(parts)
        parts += [text for _, text in known.values()]
        return {key: known[key][0] if key in known else given[key] for key in needs}, " and ".join(parts)

    def _looked_up(self, name: str, key: str, said: str) -> str:
        """The tool is named only where another would give such a field from the same arguments."""
        alike = [
            other
            for other in self.readers
            if key in self.gives[other] and self.needs[other].keys() == self.needs[name].keys()
        ]
        source = f" of {_spoken(name)}" * (len(alike) > 1 or not said or key == "result")
        return f"the {_spoken(key)}{source}{f' for {said}' * bool(said)}"

    def _request(self, run: Run, name: str, said: str) -> str:
        summary = self.about[name]["description"].partition(". ")[0].rstrip(".")
        what = run.rng.choice([summary or _spoken(name), _spoken(name)])
        return f"{what[0].upper()}{what[1:]}{(run.rng.choice([', with ', ': ', ', using ']) + said) * bool(said)}."


def _then(first: str, *others: str) -> str:
    return " ".join([first, *(f"Then {text[0].lower()}{text[1:]}" for text in others)])


def _spoken(name: str) -> str:
    return " ".join(words(name)) or name


def _value_of(result: ToolResult) -> Any:
    try:
        return json.loads(result.text)
    except ValueError:
        return None if result.text == "OK" else result.text


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float) or (
        isinstance(value, str) and 0 < len(value) <= _LONGEST_VALUE and value.isprintable()
    )


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _leaves(each, name)
    elif key and _is_plain(value):
        yield key, value
