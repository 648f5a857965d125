"""Compares mathematical answers with math-verify. It evaluates what a model wrote, so it has a sandbox of its own."""

import re
import threading
from functools import lru_cache

from practicum.environments.answers import same_words
from practicum.environments.python.sandbox import Interpreter, SandboxLimits

_NUMBER = re.compile(r"-?(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4})(?:\.\d+)?")
_SYMBOLS, _WORD = re.compile(r"[\\+*^=<>]|\b[a-z] ?[-/] ?[a-z]\b"), re.compile(r"[^\W\d]{3}")
_DATE = re.compile(r"\d+([-/.])\d+\1\d+|\d:\d\d")  # as a sum, another date could have its value
_READ_CHARACTERS = 2000  # of a reply's end
# The first comparison fills the parser's caches, which every fork then has.
_PREAMBLE = r"""
import logging, math_verify
logging.disable()
def same(gold, reply, decimals):
    gold, reply = (math_verify.parse(text, parsing_timeout=None) for text in (gold, reply))
    return math_verify.verify(gold, reply, decimals, timeout_seconds=None)
same(r"\boxed{\frac{1}{2}}", "It is 0.5.", 6)
"""


class Maths:
    def __init__(self) -> None:
        self._interpreter, self._lock = Interpreter(SandboxLimits(), _PREAMBLE), threading.Lock()
        self._verified = lru_cache(maxsize=8192)(self._verify)

    def matches(self, expected: object, reply: str, decimals: int = 6) -> bool:
        """By value where the answer is mathematics, and else as words. A list holds answers of which any will do."""
        if isinstance(expected, list):
            return any(self.matches(each, reply, decimals) for each in expected)
        gold = str(expected).strip()
        if _DATE.search(gold) or not (_SYMBOLS.search(gold) or (re.search(r"\d", gold) and not _WORD.search(gold))):
            return same_words(gold, reply)
        return gold == reply or self.same(gold, reply, decimals)

    def same(self, gold: str, reply: str, decimals: int = 6) -> bool:
        if _NUMBER.fullmatch(gold) and _NUMBER.fullmatch(reply):
            first, second = (float(text.replace(",", "")) for text in (gold, reply))
            return abs(first - second) <= 0.5 * 10**-decimals + 1e-9
        if _NUMBER.fullmatch(gold):
            gold = gold.replace(",", "")
        return self._verified(gold if "\\boxed" in gold else rf"\boxed{{{gold.strip('$')}}}", reply, decimals)

    def close(self) -> None:
        self._interpreter.close()

    def _verify(self, gold: str, reply: str, decimals: int) -> bool:
        """An answer that cannot be worked out within the sandbox's limits is wrong."""
        with self._lock:
            if (ran := self._interpreter.step(f"same({gold!r}, {reply[-_READ_CHARACTERS:]!r}, {decimals})")).lost:
                self._interpreter.reset()
        return ran.output.strip().endswith("True")


def final_answer(worked: str) -> str:
    """GSM8K puts it after `####`."""
    return worked.rpartition("####")[2].strip()
