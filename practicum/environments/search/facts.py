"""Multi-hop questions from a graph of the documents, after WebSailor: a walk along their mentions of each other, with
each stop given by a clue that is blurred for as long as it fits only one document."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from practicum.environments.answers import plain_words
from practicum.environments.search.documents import Document, sentences
from practicum.environments.search.library import short_title, terms
from practicum.hashing import seed_of

_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d\b")
_ENDS_KIND = (
    "who|whose|which|that|by|in|from|of|and|or|on|at|for|with|as|to|about|between|the|best|[a-z]+ed|known|written"
)
_KIND = re.compile(rf"\b(?:is|was|are|were) an? (?:\d{{4}} )?((?:(?!(?:{_ENDS_KIND})\b(?!-))[^\W\d][\w-]* ?){{1,6}})")
_LONGEST_TITLE = 8
_DESCRIBED_SHARE = 0.5  # above it, there is no need of clues made of rare words


@dataclass(eq=False)
class Node:
    title: str
    kind: list[str]  # what its first sentence says that it is, or else two of its rarer words
    is_described: bool
    year: str | None  # the first in that sentence
    words: set[str]  # what a clue is checked against
    links: dict["Node", bool] = field(default_factory=dict)  # whom it mentions, and whether on its first page

    @property
    def name(self) -> str:
        return short_title(self.title)


@dataclass
class Walk:
    question: str
    answer: str
    stops: list[Node]
    search: str | None  # what finds the first stop, if it is not named
    asks_year: bool


class Facts:
    def __init__(self, documents: list[Document]) -> None:
        uses = Counter(term for document in documents for term in set(terms(document.pages[0])))
        self._nodes = [_node(document, uses) for document in documents]
        if sum(node.is_described for node in self._nodes) > _DESCRIBED_SHARE * len(documents):
            for node in self._nodes:
                node.kind *= node.is_described
        self._holding: dict[str, set[Node]] = defaultdict(set)
        named: dict[tuple[str, ...], list[Node]] = defaultdict(list)
        for node in self._nodes:
            named[tuple(re.findall(r"\w+", node.name))].append(node)
            for word in node.words:
                self._holding[word].add(node)
        openers = {name[0] for name in named if name}
        # A name that several have cannot be followed, but any of them may be what a clue means.
        for node, document in zip(self._nodes, documents, strict=True):
            for number, page in reversed(list(enumerate(document.pages))):
                for bearers in _mentioned(page, named, openers):
                    if node not in bearers:
                        node.links |= dict.fromkeys(bearers, number == 0 and len(bearers) == 1)
        self._linking = [node for node in self._nodes if any(node.links.values())]

    def matches(self, clue: Collection[str]) -> set[Node]:
        holders = sorted((self._holding[term] for word in clue for term in terms(word)), key=len)
        return set.intersection(*holders) if holders else set()

    def walk(self, rng: random.Random) -> Walk | None:
        hops = rng.choice([0, 1, 1, 1, 1, 2]) if self._linking else 0
        stops = [rng.choice(self._linking if hops else self._nodes)]
        blurred, asks_year = not hops or rng.random() < 0.3, rng.random() < 0.5
        for _ in range(hops):
            if not (onward := [node for node, followed in stops[-1].links.items() if followed and node not in stops]):
                return None
            stops.append(rng.choice(onward))
        year = stops[-1].year if asks_year else None
        # A walk has one wording. Two would count as independent problems, and narrow the intervals.
        rng = random.Random(seed_of([stop.title for stop in stops], blurred, year))
        text, search = f'"{stops[0].title}"', None
        if blurred:
            if not (clue := self._clue(stops[0], None, rng)):
                return None
            text, search = f"the {_worded(stops[0], clue)}", " ".join(clue)
        for before, stop in pairwise(stops):
            if not (clue := self._clue(stop, before.links, rng)):
                return None
            text = f"the {_worded(stop, clue)} {rng.choice(['mentioned in', 'named in'])} the page on {text}"
        forms = ["What is the first year given for {}?", "Which year is first given for {}?"]
        form = rng.choice(forms if year else ["What is the name of {}?", "Name {}.", "Who or what is {}?"])
        walk = Walk(form.format(text), year or stops[-1].name, stops, search, bool(year))
        return None if plain_words(walk.answer) in plain_words(walk.question) else walk

    def _clue(self, node: Node, among: Collection[Node] | None, rng: random.Random) -> list[str] | None:
        """Starts from the kind and the decade. Each is blurred in turn, unless another document would then fit."""

        def fits(clue: list[str]) -> bool:
            return [other for other in self.matches(clue) if among is None or other in among] == [node]

        clue = node.kind + ([f"{node.year[:3]}0s"] if node.year else [])
        if not node.kind or not fits(clue):
            return None
        for word in [*clue[len(node.kind) :], *node.kind[:-1]]:
            if rng.random() < 0.7 and fits(vaguer := [other for other in clue if other != word]):
                clue = vaguer
        return clue if node.kind[-1] in clue else None


def _node(document: Document, uses: Counter[str]) -> Node:
    first = sentences(document.pages[0])[0]
    year, kind = _YEAR.search(first), _KIND.search(first)
    if kind and len(kind[1].split()) < 6 and kind[1].split()[-1].islower() and terms(kind[1].split()[-1]):
        words = re.findall(r"[A-Z]\S*(?: [A-Z]\S*)*|\S+", kind[1])  # "South Korean" is blurred as one
        return Node(document.title, words, True, year and year[0], set(terms(first)))
    own = set(terms(document.pages[0]))
    unusual = sorted(
        (t for t in own - set(terms(document.title)) if t.isalpha() and len(t) > 4), key=lambda t: (uses[t], t)
    )
    return Node(document.title, unusual[:2], False, year and year[0], own)


def _worded(node: Node, clue: list[str]) -> str:
    dated = re.fullmatch(r"\d{3}0s", clue[-1])
    kind = clue[:-1] if dated else clue
    return (" ".join(kind) if node.is_described else f"one to do with {' and '.join(kind)}") + (
        f" of the {clue[-1]}" if dated else ""
    )


def _mentioned(text: str, named: dict[tuple[str, ...], list[Node]], openers: set[str]) -> Iterator[list[Node]]:
    """The longest name at each place. A lone word inside a longer capitalised name is not a mention."""
    found, at = list(re.finditer(r"\w+", text)), 0
    words = [word[0] for word in found]
    while at < len(words):
        sizes = range(min(_LONGEST_TITLE, len(words) - at), 0, -1) if words[at] in openers else ()
        if not (size := next((size for size in sizes if tuple(words[at : at + size]) in named), 0)):
            at += 1
            continue
        before, after = text[max(0, found[at].start() - 30) : found[at].start()], text[found[at].end() :][:2]
        if size > 1 or (not re.search(r"\b[A-Z]\w* $", before) and not re.match(" [A-Z]", after)):
            yield named[tuple(words[at : at + size])]
        at += size
