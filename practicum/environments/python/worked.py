"""Turns a worked solution with calculator notes, such as GSM8K's `<<48/2=24>>`, into a program."""

import re
from string import ascii_lowercase

_NOTE = re.compile(r"<<([\d.+\-*/() ]+)=(-?[\d.]+)>>")
_NUMBER = re.compile(r"\d*\.?\d+")


def program_of(worked: str, question: str, answer: str) -> str | None:
    """A number that an earlier line gave, and that the question does not hold, is written as that line's variable."""
    given, lines = set(_NUMBER.findall(question.replace(",", ""))), []
    variables: dict[str, str] = {}
    notes = [(sum_, value) for sum_, value in _NOTE.findall(worked) if sum_.strip("+ ") != value]
    if not notes or notes[-1][1].removesuffix(".00") != answer.replace(",", ""):  # its last step has no note
        return None
    for name, (sum_, value) in zip(ascii_lowercase, notes, strict=False):
        lines.append(_NUMBER.sub(lambda found: variables.get(found[0], found[0]), sum_))
        if len(lines) < len(notes):
            lines[-1] = f"{name} = {lines[-1]}"
        if value not in given:
            variables[value] = name
    return "\n".join(lines)
