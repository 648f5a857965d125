"""Makes a new project around the user's data. Everything is checked before the folder appears."""

import shutil
import subprocess
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from practicum.environments.sql.environment import SqlEnvironment
from practicum.environments.sql.notes import read_notes
from practicum.environments.sql.schema import Schema
from practicum.environments.sql.snapshot import take_snapshots
from practicum.errors import PracticumError
from practicum.intake.questions import read_questions, set_aside_failing
from practicum.progress import results
from practicum.project import layout
from practicum.project.inputs import fetch_source
from practicum.project.template import install_template, recipe
from practicum.records import QUESTIONS
from practicum.serving.text import printable
from practicum.settings import Settings, change_settings, load_settings

_NOTES = """# Notes on the data. Each section is optional; the examples show the form.
# joins: [orders.buyer -> customers.id]
# not_joins: [orders.region -> shops.region]
# columns:
#   orders.amt: amount paid
# terms:
#   big: orders.amt > 1000
#   profit: orders.amt - orders.cost
# exclude: [customers.email, "*.password", audit_log]
"""
_PROBLEMS_PER_COLUMN, _FEWEST_PROBLEMS, _MOST_PROBLEMS = 30, 1500, 4800
_KINDS = {"real": "number"}
# Rough, for the default model in fp32: the work of an episode, as if at the speed of one large matrix product.
_TRAINING_GFLOP, _SAMPLING_GFLOP, _STAGE_SECONDS = 62, 45, 14


@dataclass
class NewProject:
    folder: Path
    data: str
    notes: Path | None
    questions: Path | None
    train_questions: Path | None
    sample_rows: int | None
    recipe: str

    def create(self) -> None:
        folder = self.folder.resolve()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise PracticumError(f"{self.folder} exists and is not an empty folder. Name a new one.")
        if not shutil.which("git"):
            raise PracticumError("A project needs git, which is not installed.")
        changes = recipe(self.recipe) | self._data_settings()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
            install_template(draft := Path(scratch, "project"))
            read_notes(self.notes)
            (draft / "notes.yaml").write_bytes(self.notes.read_bytes() if self.notes else _NOTES.encode())
            with chdir(draft):
                change_settings(changes)
                summary = self._survey(Path(scratch, "snapshot"))
                _commit()
            folder.mkdir(exist_ok=True)  # it may be the shell's own folder, so it is filled and not replaced
            for entry in draft.iterdir():
                entry.rename(folder / entry.name)
        results.print(summary)
        results.print(f"Correct joins, describe columns or exclude them in {self.folder / 'notes.yaml'}. Then:")
        results.print(f'  cd {self.folder}\n  dvc repro\n  practicum ask "How many ...?"')

    def _data_settings(self) -> dict[str, object]:
        files = {"questions": self.questions, "train_questions": self.train_questions}
        changes: dict[str, object] = {f"data.{key}": file and str(file.resolve()) for key, file in files.items()}
        changes["data.notes"] = "notes.yaml"
        if self.data.startswith(("postgresql://", "postgres://")):
            source = {"url": self.data, "sample_rows": self.sample_rows, "refresh_hours": None}
            return changes | {"data.path": layout.POSTGRES_DATA.as_posix(), "data.postgres": source}
        if self.sample_rows:
            raise PracticumError("--sample-rows is for PostgreSQL. Files are always read whole.")
        if not (path := Path(self.data).expanduser().resolve()).exists():
            raise PracticumError(f"--data is {self.data}, which does not exist.")
        if self.folder.resolve().is_relative_to(path):
            raise PracticumError(f"The project cannot lie inside its data, {path}. Name another folder.")
        return changes | {"data.path": str(path)}

    def _survey(self, snapshot: Path) -> str:
        """Reads the data as `dvc repro` will, and sizes the run to it."""
        data = (settings := load_settings()).data
        fetch_source(data)
        take_snapshots(data.path, snapshot, read_notes(data.notes), perturbed=False)
        counts = {QUESTIONS: 0, "train": 0}
        with SqlEnvironment(snapshot, settings.environment) as environment:
            for split, file in {QUESTIONS: data.questions, "train": data.train_questions}.items():
                if file:
                    found = read_questions(file, split, environment.desks, data.path)
                    set_aside_failing(found, environment, file)
                    counts[split] = len(found.problems)
            schemas = {name: desk.schema for name, desk in environment.desks.items()}
        if not settings.rl:  # all the learning is then from demonstrations, and more columns need more of them
            columns = sum(len(table.columns) for schema in schemas.values() for table in schema.tables)
            size = min(max(_PROBLEMS_PER_COLUMN * columns, _FEWEST_PROBLEMS), _MOST_PROBLEMS)
            change_settings({"synthesize.train": size, "collect.references": size})
        lines = [line for name, schema in schemas.items() for line in _described(name, schema)]
        lines += [
            f"{count} questions to {use}."
            for count, use in zip(counts.values(), ("score", "learn from"), strict=True)
            if count
        ]
        minutes = _minutes(load_settings(), counts[QUESTIONS], counts["train"], schemas)
        lines.append(f"The run should take about {minutes} minutes on this machine's CPU, and less on a GPU.\n")
        return "\n".join(lines)


def _described(name: str, schema: Schema) -> list[str]:
    lines = [f"Database {name}"] * bool(name)
    for table in schema.tables:
        columns = ", ".join(f"{column.name} {_KINDS.get(column.kind, column.kind)}" for column in table.columns)
        lines += [f"{table.name} ({table.rows:,} rows)", f"  {columns}"]
    lines += ["Joins:", *(f"  {join}" for join in schema.joins)] if schema.joins else ["No joins were found."]
    return [*map(printable, lines), ""]


def _minutes(settings: Settings, questions: int, train_questions: int, schemas: dict[str, Schema]) -> int:
    left, right = np.ones((1024, 576), np.float32), np.ones((576, 3072), np.float32)
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        left @ right
        seconds.append(time.perf_counter() - started)
    rate = 2 * left.size * right.shape[1] / min(seconds) / 1e9
    held_out = settings.synthesize.validation + settings.synthesize.test + questions
    rollouts = sum(stage.steps * stage.problems_per_step * stage.group_size for stage in settings.rl.values())
    trained = (settings.collect.references + train_questions) * (settings.sft.epochs if settings.sft else 0)
    sampled = held_out * len(settings.model_names) + settings.synthesize.validation + rollouts // 2
    rows = max(table.rows for schema in schemas.values() for table in schema.tables)
    queries = 3e-8 * rows * (settings.synthesize.train + sampled)
    stages = 5 + 2 * len(settings.model_names)
    return round(
        ((trained * _TRAINING_GFLOP + sampled * _SAMPLING_GFLOP) / rate + queries + stages * _STAGE_SECONDS) / 60
    )


def _commit() -> None:
    """DVC's experiments need a commit to start from."""
    subprocess.run(["git", "init", "--quiet", "--initial-branch", "main"], check=True)
    subprocess.run(["git", "add", "--all"], check=True)
    commit = ["commit", "--quiet", "--message", "Start a Practicum project"]
    known = subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], capture_output=True).returncode == 0
    identity = [] if known else ["-c", "user.name=Practicum", "-c", "user.email=practicum@localhost"]
    if subprocess.run(["git", *identity, *commit]).returncode:
        results.print("git made no first commit. `dvc exp run` and `practicum schedule` need one.")
