"""Writes that a kill cannot leave half done, and locks that a kill releases."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from practicum.errors import naming_full_disk
from practicum.hashing import digest

FINISHED = "finished"  # the file that marks a folder's work as done
CARD = "README.md"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write a file or folder. It becomes `path` once it is whole."""
    draft = path.with_name(f"{path.name}.draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(draft)
    try:
        with naming_full_disk(path.parent):
            yield draft
        if path.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def try_lock(folder: Path) -> IO[bytes] | None:
    """Makes the folder and holds it until the result is closed or the process ends. None if it is already held."""
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / "lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def remove_unlocked(parent: Path) -> None:
    for folder in parent.iterdir():
        if lock := try_lock(folder):
            with lock:
                shutil.rmtree(folder, ignore_errors=True)


def size_of(path: Path) -> int:
    """In bytes. Hard links to one file count once."""
    stats = [file.lstat() for file in (path, *path.rglob("*")) if file.is_file()]
    return sum({stat.st_ino: stat.st_size for stat in stats}.values())


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def folder_hash(folder: Path, of_file: Callable[[Path], str] = file_hash) -> str:
    """Covers the files directly in the folder, except a model card, which describes them."""
    return digest({file.name: of_file(file) for file in folder.iterdir() if file.is_file() and file.name != CARD})
