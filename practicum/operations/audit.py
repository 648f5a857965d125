"""Prints a registered version's chain of runs, and checks each recorded hash against the files."""

from functools import cache
from pathlib import Path

from dvc.repo import Repo
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from practicum.errors import PassingFault, PracticumError
from practicum.files import folder_hash
from practicum.progress import results
from practicum.project import layout
from practicum.project.cache import cached_files
from practicum.project.graph import dvc_hash
from practicum.tracking.ancestry import ancestry, tagged
from practicum.tracking.registry import Registry
from practicum.tracking.store import Store

_ABSENT = "not on this machine; `dvc fetch --all-commits` brings it"


class Audit:
    def __init__(self, store: Store, registry: Registry, settings_shown: bool) -> None:
        self._store, self._registry, self._settings_shown = store, registry, settings_shown
        self._repo, self._workspace_hash = Repo(), cache(lambda path: dvc_hash(path) if path.exists() else None)
        self._locked = {out.def_path: out.hash_info.value for out in self._repo.index.outs}
        self._verified = self._unverified = self._faults = 0

    def show(self, version: ModelVersion) -> None:
        tags = version.tags
        results.print(f"{version.name} version {version.version}: {tags.get('decision')}. {tags.get('reason', '')}")
        try:
            whole = folder_hash(self._registry.weights(version)) == tags["weights"]
        except PassingFault:
            raise
        except PracticumError:
            whole = False
        self._line("registered weights", tags.get("weights", ""), "verified" if whole else "MISSING OR CHANGED")
        runs = ancestry(self._store, [str(version.run_id)], through_reports=False)
        for run_id, run in runs.items():
            if run:
                self._show_run(run, runs)
            else:
                self._line("run", run_id, "not in this tracking store")
        results.print(f"\n{self._verified} hashes verified, {self._unverified} not checked, {self._faults} wrong.")
        if self._faults:
            raise PracticumError("Files differ from their lineage. `dvc checkout --force` or `dvc pull` restores them.")

    def _show_run(self, run: Run, runs: dict[str, Run | None]) -> None:
        tags, inputs = run.data.tags, tagged(run, "input")
        commit = tags.get("mlflow.source.git.commit", "")[:12] or "none"
        results.print(f"\n{run.info.run_name}  run {run.info.run_id}  code {tags.get('code_version')}  commit {commit}")
        for path, maker_id in tagged(run, "upstream_run").items():
            if (maker := runs.get(maker_id)) and not path.startswith("reports/"):
                results.print(f"  from {maker.info.run_name} ({maker_id[:8]}): {path}")
                if path in inputs and tagged(maker, "output").get(path, inputs[path]) != inputs[path]:
                    self._line(path, inputs[path], "NOT WHAT THAT RUN MADE")
        if layout.MODELS.joinpath("base").as_posix() in inputs:
            results.print(f"  base model {tags.get('base_model.name')} at {tags.get('base_model.revision')}")
        for note in (*tagged(run, "warning").values(), *tagged(run, "note").values()):
            results.print(f"  {note}")
        if self._settings_shown:
            results.print("\n".join(f"  {key} = {value}" for key, value in sorted(run.data.params.items())))
        for path, value in sorted(tagged(run, "output").items()):
            self._line(path, value, self._verdict(path, value))
        if source := tags.get("source_data.path"):
            value = tags["source_data.hash"]
            same = self._workspace_hash(Path(source)) == value
            self._line(
                source, value, "verified" if same else "changed or moved since; data/environments is its snapshot"
            )

    def _verdict(self, path: str, value: str) -> str:
        if (found := self._workspace_hash(Path(path))) == value:
            return "verified"
        if found and (self._locked.get(path) == value or Path(path).parent == layout.ROUNDS):
            return "CHANGED IN THE WORKSPACE"
        try:
            files = cached_files(self._repo, value)
        except PracticumError:
            return "DAMAGED IN THE DVC CACHE"
        if not all(file.exists() for file in files.values()):
            return _ABSENT
        whole = all(dvc_hash(file) == name.removesuffix(".dir") for name, file in files.items())
        return "verified in the DVC cache" if whole else "DAMAGED IN THE DVC CACHE"

    def _line(self, subject: str, value: str, verdict: str) -> None:
        verified, wrong = verdict.startswith("verified"), verdict.isupper()
        self._verified += verified
        self._faults += wrong
        self._unverified += not (verified or wrong)
        results.print(f"  {subject:<34} {value:<36}  {verdict}")
