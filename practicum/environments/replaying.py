"""Many episodes on a few costly worlds. A world is brought to an episode's state by playing its actions again, and
what rollouts have in common is run once."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from practicum.errors import EnvironmentFault

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
_REMEMBERED = 8192
Path = tuple[Any, ...]  # what a world is reset to, then its actions


class World(Protocol[T_co]):
    def reset(self, start: Any) -> T_co: ...

    def step(self, action: Any) -> T_co: ...

    def close(self) -> None: ...


@dataclass(eq=False)
class _Placed(Generic[T]):
    world: World[T]
    path: Path = ()

    def done_of(self, path: Path) -> int:
        return len(self.path) if path[: len(self.path)] == self.path and self.path != path else 0


class Replayer(Generic[T]):
    def __init__(self, make: Callable[[], World[T]], most: int = 1, strict: bool = True) -> None:
        """Further worlds, up to `most`, are made only while all are busy. If `strict`, a replay must give the same."""
        self._make, self._strict, self._slots, self._lock = make, strict, threading.Semaphore(most), threading.Lock()
        self._all: list[_Placed[T]] = []
        self._idle: list[_Placed[T]] = []
        self._known: OrderedDict[Path, T] = OrderedDict()

    def outcome(self, path: Path) -> T:
        """Of the path's last entry."""
        with self._lock:
            if path in self._known:
                self._known.move_to_end(path)
                return self._known[path]
        with self._slots:
            with self._lock:
                if not self._idle:
                    self._all.append(_Placed(self._make()))
                    self._idle.append(self._all[-1])
                self._idle.remove(placed := max(self._idle, key=lambda each: each.done_of(path)))
            try:
                return self._play(placed, path)
            finally:
                with self._lock:
                    self._idle.append(placed)

    def close(self) -> None:
        for placed in self._all:
            placed.world.close()

    def _play(self, placed: _Placed[T], path: Path) -> T:
        done, placed.path = placed.done_of(path), ()  # after a fault it is nowhere
        for at in range(done, len(path)):
            outcome = placed.world.step(path[at]) if at else placed.world.reset(path[0])
            with self._lock:
                before = self._known.setdefault(path[: at + 1], outcome)
                if len(self._known) > _REMEMBERED:
                    self._known.popitem(last=False)
            if self._strict and before != outcome:
                raise EnvironmentFault(f"a step does not replay: it gave {before!r:.200}, and then {outcome!r:.200}")
        placed.path = path
        return before
