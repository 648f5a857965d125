"""Runs before every `dvc repro`. It is a plain script, so that a run with nothing to do starts no server."""

from pathlib import Path

from practicum.errors import plain_errors
from practicum.project.prepare import prepare
from practicum.settings import load_settings

if __name__ == "__main__":
    with plain_errors():
        prepare(load_settings(), flows=[file.stem for file in Path(__file__).parent.glob("[!_]*.py")])
