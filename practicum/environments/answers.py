"""Compares short answers in words."""

import re
import unicodedata


def plain_words(text: object) -> str:
    """Without case, accents, punctuation or articles, as in HotpotQA. A number keeps its point and sign."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", str(text).casefold()) if not unicodedata.combining(c))
    found = re.findall(r"(?:(?<!\w)-(?=\d))?\w+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})|['\u2019]", "", letters))
    return " ".join(word for word in found if word not in ("a", "an", "the")) or " ".join(found) or letters.strip()


def same_words(expected: object, reply: str) -> bool:
    """A list holds answers of which any will do."""
    return plain_words(reply) in map(plain_words, expected if isinstance(expected, list) else [expected])
