"""Reads the user's documents, and cuts them into pages of a size that the agent can be shown."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from practicum.environments.imports import text_in
from practicum.environments.rows import ROW_SUFFIXES, Row, read_rows
from practicum.environments.sql.grids import naming_file
from practicum.errors import PracticumError
from practicum.progress import say

_PLAIN_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
_MOST_MEGABYTES = 1000
# Not after an initial or a title, as in "J. R. Smith" and "Dr. No".
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DMSJ][rt]\.)(?<!\bNo\.)\s+(?=[\"(A-Z0-9])")


@dataclass
class Document:
    title: str  # unique, whatever its letter case
    pages: list[str]


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def read_documents(source: Path, page_characters: int) -> list[Document]:
    found = [source] if source.is_file() else sorted(source.rglob("*"))
    files = [f for f in found if f.is_file() and not any(p.startswith(".") for p in f.relative_to(source).parts)]
    known = [file for file in files if file.suffix.lower() in _PLAIN_SUFFIXES + ROW_SUFFIXES]
    if sum(file.stat().st_size for file in known) > _MOST_MEGABYTES * 10**6:
        raise PracticumError(f"{source} holds over {_MOST_MEGABYTES} MB of documents. Name a part of it.")
    if others := sorted({file.suffix.lower() or file.name for file in set(files) - set(known)}):
        say(
            f"{len(files) - len(known)} files in {source} are left out ({', '.join(others[:5])}). Convert them to text."
        )
    documents: dict[str, Document] = {}
    for title, text in dict.fromkeys(pair for file in known for pair in _titled_texts(file)):
        own, copies = title, 1
        while own.casefold() in documents:
            own = f"{title} ({(copies := copies + 1)})"
        documents[own.casefold()] = Document(own, _pages(text, page_characters))
    if not documents:
        raise PracticumError(f"{source} holds no document: text or Markdown files, or rows with `title` and `text`.")
    return list(documents.values())


def _titled_texts(file: Path) -> Iterator[tuple[str, str]]:
    if file.suffix.lower() in _PLAIN_SUFFIXES:
        with naming_file(file):
            text = file.read_text(encoding="utf-8-sig").strip()
        heading = re.match(r"#+ +(.+)", text)
        pairs = [(heading[1], text[heading.end() :]) if heading else (file.stem.replace("_", " "), text)]
    else:
        pairs = [pair for place, row in read_rows(file) for pair in _in_row(row, file, place)]
    for title, text in pairs:
        if text := " ".join(text.encode(errors="replace").decode().split()):
            yield " ".join(title.encode(errors="replace").decode().split()), text


def _in_row(row: Row | Exception, file: Path, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(row, Exception):
        raise PracticumError(f"Cannot read {file}, {place}: {row}.")
    if isinstance(row.get("paragraphs"), list):
        yield from (pair for part in row["paragraphs"] if isinstance(part, dict) for pair in _in_row(part, file, place))
    elif isinstance(row.get("context"), list):  # HotpotQA's own layout
        yield from ((str(title), " ".join(parts)) for title, parts in row["context"])
    else:
        title = text_in(row, ("title", "name", "id")) or f"{file.stem} {place}"
        yield title, text_in(row, ("text", "content", "contents", "body", "paragraph_text"))


def _pages(text: str, characters: int) -> list[str]:
    pages = [""]
    for sentence in sentences(text):
        for part in [sentence] if len(sentence) <= characters else textwrap.wrap(sentence, characters):
            if pages[-1] and len(pages[-1]) + len(part) >= characters:
                pages.append("")
            pages[-1] = f"{pages[-1]} {part}".strip()
    return pages
