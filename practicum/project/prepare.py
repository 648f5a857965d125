"""The quick first stage: refuses bad input, and writes down what DVC cannot watch by itself."""

import json
from pathlib import Path

from practicum.environments.sql.sources import source_kind, sources_in
from practicum.errors import PracticumError
from practicum.files import folder_hash
from practicum.policy.source import POINTER, locate
from practicum.project import layout
from practicum.project.code_hash import code_hash
from practicum.project.inputs import fetch_source, input_hashes, remembered_hash
from practicum.settings import Model, Settings


def prepare(settings: Settings, flows: list[str]) -> None:
    inputs = input_hashes(settings.data)
    fetch_source(settings.data)
    for source in sources_in(settings.data.path).values():
        source_kind(source)
    layout.ROUNDS.mkdir(parents=True, exist_ok=True)
    (layout.ROUNDS / ".keep").open("a").close()  # DVC warns of an empty dependency
    for number in range(1, settings.flywheel.round + 1):
        if not (folder := layout.round_folder(number)).exists():
            raise PracticumError(f"flywheel.round needs {folder}, which is missing. Run `dvc pull`, or lower it.")
    layout.CODE.mkdir(parents=True, exist_ok=True)
    for flow in flows:
        (layout.CODE / flow).write_text("\n".join([code_hash(f"flows.{flow}"), *inputs.get(flow, []), ""]))
    pointer = layout.MODELS / "base" / POINTER
    pointer.parent.mkdir(parents=True, exist_ok=True)
    base = {"name": settings.model.name, "revision": _exact_revision(settings.model)}
    base["thinking"] = settings.model.thinking
    pointer.write_text(json.dumps(base | ({"parent": parent} if (parent := settings.flywheel.parent) else {})) + "\n")


def _exact_revision(model: Model) -> str:
    folder = locate(model.name, model.revision)
    if not Path(model.name).is_dir():
        return folder.name  # the hub's cache names a snapshot by its commit
    return folder_hash(folder, remembered_hash)
