"""Reference solutions. miniwob has none, so these are guessed from a task's wording and kept only if they earn its
reward. They cover tasks that name what to click, tick, choose or type."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

_ELEMENT = re.compile(r"^(\w+) (.*?) ?\[(\d+)\]$", re.MULTILINE)
_SUBMITS, _FIELDS = ("Submit", "Login"), ("text", "password", "textarea")
_ORDINALS = {"1st": 0, "2nd": 1, "3rd": 2}


@dataclass
class _Element:
    kind: str
    label: str
    id: str

    @property
    def click(self) -> str:
        return f"click {self.label or self.kind} [{self.id}]"


def guesses(task: str, view: str) -> Iterator[list[str]]:
    """Lists of commands, the likeliest first."""
    elements = [_Element(*found) for found in _ELEMENT.findall(view)]
    quoted, fields = re.findall(r'"([^"]+)"', task), [each for each in elements if each.kind in _FIELDS]
    submit = [each.click for each in elements if each.kind == "button" and each.label in _SUBMITS][-1:]

    def place(label: str) -> int:
        found = label and re.search(rf"(?<!\w){re.escape(label)}(?!\w)", task[1:])
        return found.start() if found else -1

    named = sorted((each for each in elements if place(each.label) >= 0), key=lambda each: place(each.label))
    if submit and fields and quoted:
        values = quoted * len(fields) if len(quoted) == 1 else quoted
        yield [f"type [{each.id}] {value}" for each, value in zip(fields, values, strict=False)] + submit
    for each in (each for each in elements if each.kind == "select"):
        options = [option for option in each.label.replace("*", "").split(" | ") if place(option) >= 0]
        yield [f"type [{each.id}] {option}" for option in sorted(options, key=len)[-1:]] + submit
    if submit and any(each.kind in ("checkbox", "radio") for each in elements):
        yield [each.click for each in elements if each in named and each.kind != "button"] + submit
    for word, index in _ORDINALS.items():
        if word in task and index < len(fields):
            yield [fields[index].click]
    yield from ([each.click] for each in elements if each.label in quoted)
    yield from (
        [replace(each, label=f"{each.kind} {each.label}".strip()).click] for each in elements if each.kind in quoted
    )
    if len(named) > 1:
        yield [each.click for each in named]
    yield from ([each.click] for each in (*named, *elements))
