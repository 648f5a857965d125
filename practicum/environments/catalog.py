"""Finds the class and the options that an entry of `environments` names."""

import importlib.util
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from practicum.environments.base import Environment
from practicum.errors import PracticumError
from practicum.sections import validated
from practicum.settings import Data, Entry, Settings

KINDS = {
    "sql": "sql.environment:SqlEnvironment",
    "python": "python.environment:PythonEnvironment",
    "search": "search.environment:SearchEnvironment",
    "tools": "tools.environment:ToolsEnvironment",
    "textworld": "games:TextWorldEnvironment",
    "web": "web.environment:WebEnvironment",
    "dataset": "datasets:DatasetEnvironment",
    "gymnasium": "gym:GymEnvironment",
    "openenv": "openenv:OpenEnvEnvironment",
    "program": "program.environment:ProgramEnvironment",
}


@dataclass
class Kind:
    name: str  # the entry's
    entry: Entry
    data: Any  # the settings of its source; None where only its folder is at hand
    reference: str
    runs: type[Environment]
    options: Any

    @property
    def makes(self) -> type[Environment]:
        return load(self.runs.source) if self.runs.source else self.runs

    def open(self, parent: Path, making: bool = False) -> Environment:
        return (self.makes if making else self.runs)(parent / self.name, self.options)

    def prepare(self, parent: Path, for_grading: bool = True) -> None:
        (folder := parent / self.name).mkdir(parents=True, exist_ok=True)
        self.makes.prepare(folder, self.options, self.data, for_grading)
        if not any(folder.iterdir()):
            (folder / ".keep").touch()  # DVC stores no empty folder


def kinds_of(settings: Settings) -> list[Kind]:
    """The user's questions belong to the first."""
    others = settings.data.model_copy(update={"questions": None, "train_questions": None})
    return [
        kind_of(name, entry, others if place else settings.data)
        for place, (name, entry) in enumerate(settings.environments.items())
    ]


def kind_of(name: str, entry: Entry, data: Data) -> Kind:
    if entry.kind not in KINDS and not set(entry.kind) & set(".:"):
        raise PracticumError(
            f"environments.{name}.kind is '{entry.kind}'. Name a Python file, or one of: {', '.join(KINDS)}."
        )
    reference = f"{__package__}.{KINDS[entry.kind]}" if entry.kind in KINDS else entry.kind
    found = load(reference)
    if isinstance(found, type(sys)):
        classes = [each for each in vars(found).values() if _is_environment(each) and each.__module__ == found.__name__]
        found = classes[0] if len(classes) == 1 else None
    if not _is_environment(found):
        raise PracticumError(f"{entry.kind} must hold one subclass of Environment. Or name one, as FILE.py:CLASS.")
    hint, prefix = "docs/environments.md lists the options", f"environments.{name}."
    options = validated(entry.model_extra, found.Options, hint, prefix, Entry.model_fields)
    if entry.data:
        data = data.model_copy(update={"path": entry.data, "postgres": None, "notes": None})
    return Kind(name, entry, data, reference, found, options)


def module_of(reference: str) -> str:
    """Of `package.module:name`, or of `folder/file.py:name` in the project. The name may be left out."""
    path = reference.partition(":")[0]
    return ".".join(Path(path).with_suffix("").parts) if path.endswith(".py") else path


def load(reference: str) -> Any:
    path, _, name = reference.partition(":")
    if path.endswith(".py") and (Path(path).is_absolute() or ".." in Path(path).parts or not Path(path).is_file()):
        raise PracticumError(f"{path} is not a file in the project. Put it there, and name it from the project's root.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_of(reference))
        if path.endswith(".py") and not Path(module.__file__ or "").samefile(path):
            raise PracticumError(f"{path} has the name of an installed module. Rename it.")
        return getattr(module, name) if name else module
    except PracticumError:
        raise
    except Exception as error:
        raise PracticumError(f"Cannot load {reference}: {where_from(error)}") from None


def require(package: str, extra: str) -> None:
    if not importlib.util.find_spec(package):
        raise PracticumError(f'This environment needs {package}. Install Practicum with its extra: ".[{extra}]".')


def where_from(error: Exception) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "importlib" not in frame.filename]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if len(frames) > 1 else ""
    return f"{type(error).__name__}: {error}{place}"


def _is_environment(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Environment)
