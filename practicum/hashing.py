"""Hashes and seeds that are the same in every process and on every machine."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def seed_of(*parts: object) -> int:
    return int(digest(*parts), 16) >> 1  # fits a signed 64-bit column


def fraction_of(*parts: object) -> float:
    """A point in [0, 1), uniform over distinct parts."""
    return (seed_of(*parts) >> 10) / 2**53


def shuffled(items: Iterable[T], key: Callable[[T], object], *salt: object) -> list[T]:
    """A random order that depends on each item's key and the salt, not on the order given."""
    return sorted(items, key=lambda item: seed_of(key(item), *salt))
