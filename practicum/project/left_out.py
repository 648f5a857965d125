"""With `sft: null`, the stages that only serve SFT stay in the graph, and write empty outputs."""

from pathlib import Path

from dvc.repo import Repo

from practicum.project import layout
from practicum.settings import load_settings
from practicum.storage import write_episodes, write_json


def left_out(stage: str) -> bool:
    if load_settings().sft:
        return False
    for output in next(each for each in Repo().index.stages if each.addressing == stage).outs:
        if (path := Path(output.def_path)).suffix == ".json":
            write_json({}, path)
        elif path in (layout.COLLECTED.parent, layout.CURATED):
            write_episodes([], path / layout.COLLECTED.name)
        else:
            write_json({}, path / "left_out.json")
    return True
