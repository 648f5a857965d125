"""Registered versions and the `champion` alias. A version is known by the hash of its own copy of the weights."""

import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.entities.model_registry import ModelVersion

from practicum.errors import PracticumError
from practicum.files import folder_hash, remove, replacing
from practicum.policy.source import POINTER
from practicum.project import layout
from practicum.project.inputs import remembered_hash
from practicum.storage import read_json
from practicum.tracking.store import Rejected, Store, every_page, tracking_errors

CHAMPION = "champion"
PROMOTED = {"decision": "promoted", "promoted": "true"}  # the second settles a version, so it is set last
AGENT_FOLDER = "agent"  # among the artifacts of the run that registers it
DETAILS_FILE = f"{AGENT_FOLDER}/data/agent/agent.json"
WEIGHTS_FOLDER = f"{AGENT_FOLDER}/data/agent/weights"


def in_experiment() -> bool:
    return "DVC_EXP_BASELINE_REV" in os.environ


def model_folder(store: Store, name: str) -> Path:
    """In a flywheel round, the pinned version stands in for `base`."""
    if name == "base" and (parent := read_json(layout.MODELS / name / POINTER).get("parent")):
        registry = Registry(store)
        return registry.weights(registry.parent(parent))
    return layout.MODELS / name


def weights_hash(folder: Path) -> str:
    return folder_hash(folder, remembered_hash)


class Registry:
    def __init__(self, store: Store, name: str = "") -> None:
        """Without a name, it can only find versions by their weights."""
        self._store, self._client, self.name = store, store.client, name

    @tracking_errors()
    def versions(self, where: str = "") -> list[ModelVersion]:
        """Oldest first."""
        where = " and ".join(filter(None, [self.name and f"name = '{self.name}'", where]))
        found = every_page(self._client.search_model_versions, where)
        return sorted(found, key=lambda version: (version.creation_timestamp, int(version.version)))

    def with_weights(self, weights: str) -> ModelVersion | None:
        return next(iter(self.versions(f"tags.weights = '{weights}'")), None)

    def parent(self, weights: str) -> ModelVersion:
        if version := self.with_weights(weights):
            return version
        raise PracticumError(
            f"flywheel.parent is {weights}, and no registered version has those weights. "
            "Set MLFLOW_TRACKING_URI to the server that registered it."
        )

    def champion(self) -> ModelVersion | None:
        try:
            with tracking_errors():
                return self._client.get_model_version_by_alias(self.name, CHAMPION)
        except Rejected:
            return None

    def version(self, number: int | None) -> ModelVersion:
        """None is the champion."""
        if number is None and (champion := self.champion()):
            return champion
        numbers = {int(version.version): version for version in self.versions()}
        if number in numbers:
            return numbers[number]
        raise PracticumError(
            f"{self.name} has no {CHAMPION if number is None else f'version {number}'}. "
            + (f"Its versions: {', '.join(map(str, numbers))}." if numbers else "Run `dvc repro` to register one.")
        )

    def is_settled(self, version: ModelVersion, contest: str) -> bool:
        """Whether `promote` should leave it be. One that has had its turn as champion never returns unasked."""
        return in_experiment() or "promoted" in version.tags or version.tags.get("contest") == contest

    @tracking_errors()
    def register(self, run_id: str, package: Path, weights: Path, tags: dict[str, str], about: str) -> ModelVersion:
        self._client.log_artifacts(run_id, str(package), AGENT_FOLDER)
        self._client.log_artifacts(run_id, str(weights), WEIGHTS_FOLDER)
        if not self._client.search_registered_models(f"name = '{self.name}'"):
            self._client.create_registered_model(self.name)
        source = f"{self._client.get_run(run_id).info.artifact_uri}/{AGENT_FOLDER}"
        return self._client.create_model_version(self.name, source, run_id, tags, description=about)

    @tracking_errors()
    def weights(self, version: ModelVersion) -> Path:
        """A local folder that has been checked against the hash."""
        source, expected = urlparse(version.source), version.tags.get("weights")
        if not expected:
            raise PracticumError(f"Version {version.version} of {version.name} was not registered by Practicum.")
        if source.scheme in ("", "file"):
            folder = Path(url2pathname(source.path)).parent / WEIGHTS_FOLDER
        elif (
            not (folder := layout.state_folder() / "downloads" / expected).exists() or weights_hash(folder) != expected
        ):
            with replacing(folder.with_suffix(".new")) as draft:
                draft.mkdir()
                downloaded = self._client.download_artifacts(str(version.run_id), WEIGHTS_FOLDER, str(draft))
                remove(folder)
                Path(downloaded).rename(folder)
            remove(folder.with_suffix(".new"))
        if not folder.is_dir() or weights_hash(folder) != expected:
            raise PracticumError(
                f"The stored weights of {version.name} version {version.version} are missing or have changed. "
                "Restore MLflow's artifacts from a backup, or delete that version."
            )
        return folder

    @tracking_errors()
    def details(self, version: ModelVersion) -> Any:
        """The schema, tools and limits that it was evaluated with."""
        with tempfile.TemporaryDirectory() as scratch:
            return read_json(Path(self._client.download_artifacts(str(version.run_id), DETAILS_FILE, scratch)))

    @tracking_errors()
    def update(self, version: ModelVersion, tags: dict[str, str], about: str | None = None) -> None:
        if about:
            self._client.update_model_version(version.name, version.version, about)
        for key, value in tags.items():
            self._client.set_model_version_tag(version.name, version.version, key, value)

    @tracking_errors()
    def crown(self, version: ModelVersion, expected: ModelVersion | None) -> None:
        if _number(self.champion()) != _number(expected):
            raise PracticumError("The champion changed while the candidate was being scored. Run again.")
        if expected:
            self.update(version, {"replaced": str(expected.version)})
        self._client.set_registered_model_alias(self.name, CHAMPION, version.version)
        self.update(version, PROMOTED)

    @tracking_errors()
    def roll_back(self, number: int | None) -> tuple[ModelVersion, ModelVersion]:
        """To that version, or else to the one that the champion replaced. Returns the old and the new champion."""
        champion = self.version(None)
        if number is None and "replaced" not in champion.tags:
            raise PracticumError(f"Version {champion.version} replaced no champion. Name the version to return to.")
        target = self.version(int(champion.tags["replaced"]) if number is None else number)
        if _number(target) == _number(champion):
            raise PracticumError(f"Version {target.version} is already the champion.")
        self.weights(target)
        self.update(champion, {"promoted": "true", "rolled_back_to": str(target.version)})
        self.update(target, {"promoted": "true"})
        self._client.set_registered_model_alias(self.name, CHAMPION, target.version)
        return champion, target


def _number(version: ModelVersion | None) -> int | None:
    return int(version.version) if version else None
