"""Finds an output's files in DVC's cache."""

from pathlib import Path

from dvc.repo import Repo
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.tree import Tree
from dvc_objects.errors import ObjectFormatError

from practicum.errors import PracticumError


def cached_files(repo: Repo, value: str) -> dict[str, Path]:
    """By hash: the output's own object and, if that lists a folder and is present, each file's. They need not exist."""
    cache, names = repo.cache.local, [value]
    if value.endswith(".dir") and Path(cache.oid_to_path(value)).exists():
        try:
            names += [str(entry.value) for _, _, entry in Tree.load(cache, HashInfo("md5", value))]
        except ObjectFormatError:
            raise PracticumError(f"{cache.oid_to_path(value)} is damaged. Delete it, then run `dvc pull`.") from None
    return {name: Path(cache.oid_to_path(name)) for name in names}
