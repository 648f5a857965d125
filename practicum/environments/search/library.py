"""The documents' pages and their BM25 index."""

import re
from pathlib import Path

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN

from practicum.environments.answers import plain_words
from practicum.environments.search.documents import Document, sentences
from practicum.storage import read_json, write_json

_STOP_WORDS = frozenset(STOPWORDS_EN)


def terms(text: str) -> list[str]:
    """A year also counts as its decade, so that "the 1980s" finds it."""
    found = [word for word in plain_words(text).split() if word not in _STOP_WORDS]
    return found + [f"{word[:3]}0s" for word in found if re.fullmatch(r"[12]\d{3}", word)]


def short_title(title: str) -> str:
    return re.sub(r" \([^()]*\)$", "", title)


def write_library(documents: list[Document], folder: Path) -> None:
    write_json({document.title: document.pages for document in documents}, folder / "documents.json")
    vocabulary: dict[str, int] = {}  # bm25s would number the words in an order that differs from run to run
    texts = (f"{document.title} {document.title} {page}" for document in documents for page in document.pages)
    numbered = [[vocabulary.setdefault(term, len(vocabulary)) for term in terms(text)] for text in texts]
    (index := bm25s.BM25()).index((numbered, vocabulary), show_progress=False)
    index.save(folder / "index", show_progress=False)


class Library:
    def __init__(self, folder: Path) -> None:
        self.documents = [Document(*entry) for entry in read_json(folder / "documents.json").items()]
        self._pages = [(document, number) for document in self.documents for number in range(len(document.pages))]
        self._index = bm25s.BM25.load(folder / "index", mmap=True, show_progress=False)
        self._titled = {plain_words(short_title(each.title)): each for each in reversed(self.documents)}
        self._titled |= {plain_words(each.title): each for each in self.documents}
        self._exact = {each.title: each for each in self.documents}

    def search(self, query: str, count: int) -> list[tuple[str, str]]:
        """The best pages' names, each with its sentence that fits best. Of equals, the earlier comes first."""
        if not (wanted := [term for term in terms(query) if term in self._index.vocab_dict]):
            return []
        scores, results = self._index.get_scores(wanted), []
        for _ in range(count):
            if scores[best := int(np.argmax(scores))] <= 0:
                break
            scores[best], (document, number) = 0, self._pages[best]
            sentence = max(sentences(document.pages[number]), key=lambda text: len(set(terms(text)) & set(wanted)))
            results.append((page_name(document, number), sentence))
        return results

    def page(self, name: str) -> tuple[Document, int] | None:
        numbered = None if name in self._exact else re.fullmatch(r"(.+) #(\d{1,6})", name)
        title, number = (numbered[1], int(numbered[2]) - 1) if numbered else (name, 0)
        document = self._exact.get(title) or self._titled.get(plain_words(title))
        return (document, number) if document and 0 <= number < len(document.pages) else None


def page_name(document: Document, number: int) -> str:
    return f"{document.title} #{number + 1}" if number else document.title
