"""What the SFT and RL tasks have in common."""

from practicum.learning.checkpoints import Checkpoints
from practicum.learning.learner import History
from practicum.operations import layout
from practicum.operations.lineage import StageRun
from practicum.policy.model import Policy
from practicum.settings import Settings
from practicum.storage import write_json


def open_checkpoints(settings: Settings, model: str, run: StageRun) -> Checkpoints:
    return Checkpoints(layout.state_folder() / "checkpoints" / model, run.key, settings.checkpoints.every_seconds)


def finish_training(policy: Policy, model: str, history: History, checkpoints: Checkpoints) -> None:
    policy.export(layout.MODELS / model)
    write_json(history, layout.TRAINING / f"{model}.json")
    checkpoints.clear()
