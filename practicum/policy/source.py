"""Where the base model's weights are. `models/base` holds this pointer instead of a copy of them."""

import json
from pathlib import Path

from practicum.errors import PracticumError

POINTER = "source.json"
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def locate(name: str, revision: str) -> Path:
    """The hub is asked only for what its local cache lacks."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    for offline in (True, False):
        try:
            folder = snapshot_download(
                name, revision=revision, allow_patterns=_WANTED, ignore_patterns=["*/*"], local_files_only=offline
            )
        except Exception as error:  # the hub client lets its HTTP library's errors through
            cause = str(error).strip().splitlines()[0]
            continue
        if any(Path(folder).glob("*.safetensors")):
            return Path(folder)
        cause = "it has no safetensors weights"
    raise PracticumError(
        f"Cannot get the model {name} at revision {revision}: {cause}\n"
        "Check model.name, model.revision and the network, or set model.name to a local folder."
    )


def pointer_in(folder: Path) -> dict[str, str] | None:
    return json.loads((folder / POINTER).read_bytes()) if (folder / POINTER).exists() else None


def weights_folder(folder: Path) -> Path:
    if pointer := pointer_in(folder):
        return locate(pointer["name"], pointer["revision"])
    if not (folder / "config.json").exists():
        raise PracticumError(f"There is no model in {folder}. Run `dvc checkout` or `dvc repro` to restore it.")
    return folder
