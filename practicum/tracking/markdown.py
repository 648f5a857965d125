"""Markdown for the MLflow and Prefect UIs."""

import re
from collections.abc import Iterable


def text(value: object) -> str:
    """Shows as written, whatever it holds."""
    return re.sub(r"[\\`*_\[\]<>|&#!~]|:(?=//)", lambda found: f"&#{ord(found[0])};", " ".join(str(value).split()))


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    """The cells are Markdown. MLflow gives them no padding of its own."""
    rows = [[f"{cell} &nbsp;&nbsp;" for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def run_link(label: str, experiment: str, run_id: str) -> str:
    return f"[{text(label)}](#/experiments/{experiment}/runs/{run_id})"
