"""A scheduled run's own working copy. It shares the project's DVC cache, remotes and state, and none of its edits."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from dvc.config import Config
from dvc.exceptions import DvcException, FileTransferError
from dvc.repo import Repo
from ruamel.yaml import YAML, YAMLError

from practicum.errors import PassingFault, PracticumError, without_passwords
from practicum.operations.commands import Commands, git_output
from practicum.progress import say
from practicum.project import layout

_REMOTE = "practicum-source"
_SOURCE = "refs/practicum/source"  # the ref's commit when this copy last matched it


class Checkout:
    def __init__(self, project: Path, ref: str, git_remote: str | None, commands: Commands) -> None:
        self._project, self._ref, self._folder = project, ref, commands.folder
        address = git_output("-C", str(project), "remote", "get-url", "--", git_remote) if git_remote else "."
        if not address or not (project / "dvc.yaml").exists():
            raise PracticumError(f"This worker has no project at {project}, or it lacks the git remote. Set --project.")
        # The project's git settings and the address can hold credentials, so they are passed on and not copied.
        inherited = git_output("-C", str(project), "rev-parse", "--path-format=absolute", "--git-path", "config")
        settings = {
            "include.path": inherited,
            f"remote.{_REMOTE}.url": address if ":" in address else str(project / address),
            "user.name": "Practicum",
            "user.email": "practicum@localhost",
        }
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        self._commands = replace(commands, environment=variables)

    def update(self) -> str:
        """Returns the commit. While the ref stays put, so does what an unfinished run left here."""
        self._git("init", "--quiet")
        for stale in (self._folder / ".git").glob("*.lock"):  # the caller's lock rules out a live git
            stale.unlink()
        self._git("fetch", "--quiet", "--no-write-fetch-head", _REMOTE, f"+{self._ref}:refs/practicum/fetched")
        commit = self._git("rev-parse", "refs/practicum/fetched^{commit}")
        if commit != self._git("for-each-ref", "--format=%(objectname)", _SOURCE):
            self._git("checkout", "--quiet", "--force", "--detach", commit)
            if not (self._folder / "dvc.yaml").exists():
                raise PracticumError(f"{self._ref} has no dvc.yaml at its top. Commit the project, or set --ref.")
            with Config(str(self._folder / ".dvc")).edit("local") as config, Repo(str(self._project)) as project:
                config["cache"]["dir"] = project.cache.local_cache_dir
            self._fetch_data()
            self._git("update-ref", _SOURCE, commit)
        self._link_untracked_inputs()
        return commit

    def publish(self) -> None:
        """The data goes first, so that no commit names what the DVC remote lacks."""
        with self._dvc() as repo:
            if any(stage.addressing == "promote" for stage in repo.index.stages):
                repo.commit("promote", force=True)  # or its entry in dvc.lock would change just after this commit
            say(f"Pushed {repo.push(run_cache=True)} files to the DVC remote.")
        records = [name for name in ("dvc.lock", f"{layout.ROUNDS}.dvc") if (self._folder / name).exists()]
        self._git("add", "--update")
        self._git("add", "--", *records)
        if self._git("diff", "--cached", "--name-only"):
            self._git("commit", "--quiet", "--message", "Record the results of a scheduled run")
        if (commit := self._git("rev-parse", "HEAD")) != self._git("rev-parse", _SOURCE):
            self._git("push", "--quiet", _REMOTE, f"HEAD:refs/heads/{self._ref}")
            self._git("update-ref", _SOURCE, commit)
            say(f"Pushed commit {commit[:12]} to {self._ref}.")

    def _fetch_data(self) -> None:
        """What is missing is left for `dvc repro` to make, or to name."""
        with self._dvc() as repo:
            if repo.config["core"].get("remote"):
                repo.fetch(run_cache=True)
            repo.checkout(force=True, allow_missing=True)

    def _link_untracked_inputs(self) -> None:
        try:
            values = YAML(typ="safe").load(self._folder / "params.yaml")
            data = values["data"]
            names = [data["path"], values["model"]["name"], values["flywheel"]["inbox"], *data.get("logs", [])]
            names += [entry.get("data") for entry in values.get("environments", {}).values()]
            names += [suite["file"] for suite in values.get("evaluate", {}).get("suites", {}).values()]
            paths = [Path(name) for name in [*names, *map(data.get, ("notes", "questions", "train_questions"))] if name]
        except (OSError, YAMLError, LookupError, TypeError):
            return  # the ref's own `prepare` judges its settings
        for path in paths:
            ours, theirs = self._folder / path, self._project / path
            if path not in (layout.EXAMPLE_DATA, layout.POSTGRES_DATA) and theirs.exists() and not ours.exists():
                if not ours.resolve().is_relative_to(self._folder.parent.resolve()):
                    raise PracticumError(f"A scheduled run cannot reach {path}. Give its absolute path in params.yaml.")
                ours.parent.mkdir(parents=True, exist_ok=True)
                ours.symlink_to(theirs)

    @contextmanager
    def _dvc(self) -> Iterator[Repo]:
        """The project's remotes are passed in memory: they can hold credentials, or paths relative to the project."""
        with Repo(str(self._project)) as project:
            remotes, default = project.config["remote"], project.config["core"].get("remote")
        try:
            with chdir(self._folder), Repo(config={"remote": remotes}, remote=default) as repo:
                yield repo
        except (FileTransferError, ConnectionError, TimeoutError) as error:
            raise PassingFault(f"The DVC remote failed: {without_passwords(str(error))}") from None
        except DvcException as error:
            raise PracticumError(f"DVC failed: {without_passwords(str(error))}") from None

    def _git(self, *arguments: str) -> str:
        return "\n".join(self._commands.run("git", *arguments, quiet=True))
