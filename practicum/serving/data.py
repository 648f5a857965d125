"""The data that answers come from: a snapshot of the source as it is now, apart from DVC's outputs."""

import fcntl
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from practicum import __version__
from practicum.environments.catalog import Kind
from practicum.environments.sql.schema import Schema
from practicum.files import remove, replacing, try_lock
from practicum.hashing import digest
from practicum.project import layout
from practicum.project.inputs import fetch_source
from practicum.settings import Settings


def data_stamp(settings: Settings) -> str:
    """Changes when a source or the notes do."""
    if not (data := settings.data).path.exists():
        fetch_source(data)
    sources = [data.path, *(entry.data for entry in settings.environments.values() if entry.data)]
    files = [file for source in sources for file in (source, *source.rglob("*"))]
    files += filter(None, [data.notes, Path(f"{data.path}-wal"), Path(f"{data.path}.wal")])
    stats = {str(file.resolve()): file.stat() for file in files if file.is_file() and "-shm" not in file.name}
    return digest(__version__, {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items() if stat.st_size})


def hold_snapshot(kinds: Sequence[Kind], stamp: str) -> tuple[Path, IO[bytes]]:
    """Its folder, which stays until the returned file is closed. Snapshots that nobody holds are deleted."""
    stamp = digest(stamp, [kind.entry.model_dump(mode="json") for kind in kinds])
    home = layout.state_folder() / "serving"
    (home / stamp).mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("ab") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        (home / stamp).mkdir(exist_ok=True)
        for other in (folder for folder in home.iterdir() if folder.is_dir() and folder.name != stamp):
            if unused := try_lock(other):
                with unused:
                    remove(other)
        if not (folder := home / stamp / "data").exists():
            with replacing(folder) as draft:
                for kind in kinds:
                    kind.prepare(draft, for_grading=False)
        held = (home / stamp / "lock").open("ab")
        fcntl.flock(held, fcntl.LOCK_SH)
    return folder, held


def columns_of(schemas: Mapping[str, Schema]) -> dict[str, str]:
    """Each column's kind, by its full name. Whole numbers that gain a fraction are no change."""
    return {
        f"{database}.{table.name}.{column.name}".lstrip("."): column.kind.replace("integer", "real").replace(
            "real", "number"
        )
        for database, schema in schemas.items()
        for table in schema.tables
        for column in table.columns
    }


def schema_changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    def changes() -> Iterator[str]:
        yield from (f"{name} is gone" for name in before if name not in now)
        yield from (f"{name} is new" for name in now if name not in before)
        yield from (f"{name} is now {now[name]}" for name in before if now.get(name, before[name]) != before[name])

    found = list(changes())
    return ", ".join(found[:8]) + (f" and {len(found) - 8} more" if len(found) > 8 else "")
