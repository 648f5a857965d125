"""Guesses how a reply goes on, from what followed the same few tokens before. The model then checks each guess."""

from collections.abc import Iterator, Sequence

_ORDERS = {6: 0.35, 3: 0.6, 2: 1.0, 1: 2.0}  # tokens of context -> the count of doubt that is added to those seen
_MOST_CONTEXTS = 200_000


class Guesser:
    def __init__(self) -> None:
        # For each context: the commonest next token by a running vote, how often it came, and the times seen.
        self._next: dict[tuple[int, ...], list[int]] = {}

    def learn(self, tokens: Sequence[int], start: int) -> None:
        """From each of `tokens[start:]`."""
        if len(self._next) > _MOST_CONTEXTS:
            self._next.clear()
        for at in range(start, len(tokens)):
            for order in _ORDERS:
                entry = self._next.setdefault(tuple(tokens[max(0, at - order) : at]), [tokens[at], 0, 0])
                entry[2] += 1
                if entry[0] == tokens[at]:
                    entry[1] += 1
                elif 3 * entry[1] <= entry[2]:
                    entry[:2] = tokens[at], 1

    def guesses(self, tokens: Sequence[int], end: int) -> Iterator[tuple[int, float]]:
        """Each next token short of `end`, with the chance that it and those before it are all right."""
        recent, chance = list(tokens[-max(_ORDERS) :]), 1.0
        while True:
            known = ((self._next.get(tuple(recent[-order:])), doubt) for order, doubt in _ORDERS.items())
            entry, doubt = next(((entry, doubt) for entry, doubt in known if entry), (None, 0.0))
            if not entry or entry[0] == end:
                return
            chance *= entry[1] / (entry[2] + doubt)
            recent.append(entry[0])
            yield entry[0], chance
