"""Lets a killed training stage go on from where it was, to the same weights as an unbroken run."""

import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

import psutil
from safetensors.torch import load_model, save_model

from practicum.learning.learner import Learner
from practicum.progress import console


class Checkpoints:
    """One stage's latest checkpoint. `key` hashes the stage's inputs: one made from other inputs is never used."""

    def __init__(self, stage_folder: Path, key: str, every_seconds: float) -> None:
        self.folder, self._every_seconds = stage_folder / key, every_seconds
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "owner").write_text(str(os.getpid()))
        self._latest = self.folder / "latest.json"
        self._saved_at = time.monotonic()

    def restore(self, learner: Learner) -> dict[str, Any]:
        """The state that was last saved; empty at a fresh start."""
        if not self._latest.exists():
            return {}
        latest = json.loads(self._latest.read_bytes())
        learner.engine.load_checkpoint(str(self.folder), latest["tag"])
        learner.policy.version = latest["policy_version"]
        console.print(f"Resuming from {latest['tag']}.")
        return dict(latest["state"])

    def save_if_due(self, learner: Learner, step: int, state: dict[str, Any]) -> None:
        if time.monotonic() - self._saved_at < self._every_seconds:
            return
        tag = f"step-{step}"
        learner.engine.save_checkpoint(str(self.folder), tag, save_latest=False)
        draft = self._latest.with_suffix(".draft")
        draft.write_text(json.dumps({"tag": tag, "policy_version": learner.policy.version, "state": state}))
        os.replace(draft, self._latest)  # the checkpoint counts only once it is whole
        for older in self.folder.glob("step-*"):
            if older.name != tag:
                shutil.rmtree(older)
        for superseded in sorted(file for file in self.folder.glob("best-*") if file <= self._best(step))[:-1]:
            superseded.unlink()
        self._discard_abandoned()
        self._saved_at = time.monotonic()

    def set_aside(self, learner: Learner, step: int) -> None:
        """Keeps the best weights so far. The ones before them stay until no checkpoint refers to them."""
        save_model(learner.policy.model, str(self._best(step)))

    def bring_back(self, learner: Learner, step: int) -> None:
        load_model(learner.policy.model, self._best(step))

    def _best(self, step: int) -> Path:
        return self.folder / f"best-{step:09}.safetensors"

    def clear(self) -> None:
        shutil.rmtree(self.folder)
        self._discard_abandoned()

    def _discard_abandoned(self) -> None:
        """Not at the start, so that a setting changed by mistake costs nothing; and not a running experiment's."""
        for note in self.folder.parent.glob("*/owner"):
            owner = int(note.read_text() or os.getpid())
            if note.parent != self.folder and (owner == os.getpid() or not psutil.pid_exists(owner)):
                shutil.rmtree(note.parent, ignore_errors=True)
