"""Hashes the code that a stage uses: the modules that its flow imports, however indirectly."""

import ast
import sqlite3
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import practicum
from practicum.hashing import digest

# Upgrading these can change a stage's result. Upgrading Prefect or MLflow cannot.
_RESULT_LIBRARIES = {"deepspeed", "duckdb", "great_expectations", "matplotlib", "pyarrow", "torch", "transformers"}
_RESULT_LIBRARIES |= {"peft", "python_calamine", "rapidfuzz", "sqlglot"}
_RESULT_LIBRARIES |= {"bm25s", "math_verify", "miniwob", "textworld"}
_NO_EFFECT = ("practicum.tracking.", "practicum.progress.")


def code_hash(module: str) -> str:
    """Comments and layout do not count."""
    parts: dict[str, str] = {}
    waiting, roots = [module], _roots(module)
    while waiting:
        name = waiting.pop()
        if name in parts or f"{name}.".startswith(_NO_EFFECT):
            continue
        if file := _source_file(name, roots):
            parts[name], imports = _read(file, name, file.stat().st_mtime_ns)
            waiting += imports
        elif name in _RESULT_LIBRARIES:
            parts[name] = version(name)
        elif name == "sqlite3":
            parts[name] = sqlite3.sqlite_version
        if "." in name:
            waiting.append(name.rpartition(".")[0])
    return digest(parts)


def _roots(module: str) -> dict[str, list[Path]]:
    """Where the modules that count lie, by top-level name. A user's may be installed, or a script in a folder."""
    top, here = module.partition(".")[0], Path.cwd()
    roots = {"practicum": [Path(practicum.__file__).parent.parent], "": [here]}
    if top in ("practicum", "flows", *_RESULT_LIBRARIES):
        return roots
    if _source_file(module, roots):
        return roots | {"": [here, here.joinpath(*module.split(".")).parent]}
    spec = find_spec(top)
    return roots | ({top: [Path(spec.origin).parents[bool(spec.parent)]]} if spec and spec.origin else {})


def _source_file(module: str, roots: dict[str, list[Path]]) -> Path | None:
    parts = module.split(".")
    for path in (root.joinpath(*parts) for root in roots.get(parts[0], roots[""])):
        for file in (path.with_suffix(".py"), path / "__init__.py"):
            if file.is_file() and file.name in (entry.name for entry in file.parent.iterdir()):  # macOS ignores case
                return file
    return None


@cache
def _read(file: Path, module: str, modified: int) -> tuple[str, list[str]]:
    tree = ast.parse(file.read_bytes())
    imports, templates = [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = module.split(".")[: module.count(".") + 1 - node.level + (file.stem == "__init__")]
            origin = [*(package if node.level else []), *([node.module] if node.module else [])]
            imports += [".".join([*origin, alias.name]) for alias in node.names]
        elif (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and node.value.endswith((".jinja", "page.js"))
        ):
            templates += [template.read_text(encoding="utf-8") for template in file.parent.glob(node.value)]
    return digest(ast.unparse(tree), templates), imports
