"""One headless Chromium with a page for each task. It can reach no network."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from practicum.errors import EnvironmentFault, PracticumError

_FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-gpu", "--disable-quic"]


@dataclass(frozen=True)
class Seen:
    view: str
    done: bool
    reward: float
    error: str
    task: str = ""  # its wording, at the start


@dataclass(frozen=True)
class Command:
    verb: str
    id: int
    text: str = ""


def task_file(task: str) -> Path:
    spec = find_spec("miniwob")  # importing it would bring in Selenium
    assert spec and spec.origin
    return Path(spec.origin).with_name("html") / "miniwob" / f"{task}.html"


def find_chromium(named: Path | None) -> str:
    names = [str(named)] if named else ["chromium", "chromium-browser", "google-chrome"]
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        raise PracticumError(
            "Chromium was not found. Install it (`apt install chromium`), or set the option `chromium`."
        )
    return found


class Browser:
    def __init__(self, program: str) -> None:
        self._program, self._stack, self._pages = program, ExitStack(), dict[str, Any]()
        self._thread = ThreadPoolExecutor(1)  # Playwright's objects belong to the thread that made them
        self._context: Any = None
        self._task = ""

    def reset(self, start: tuple[str, int]) -> Seen:
        self._task, seed = start
        return self._thread.submit(self._evaluate, "start", str(seed)).result()

    def step(self, commands: tuple[Command, ...]) -> Seen:
        return self._thread.submit(self._evaluate, "run", [vars(command) for command in commands]).result()

    def close(self) -> None:
        self._thread.submit(self._stack.close).result()
        self._thread.shutdown()

    def _evaluate(self, function: str, argument: object) -> Seen:
        from playwright.sync_api import Error

        try:
            return Seen(**self._page().evaluate(f"argument => practicum.{function}(argument)", argument))
        except Error as error:
            self._stack.close()  # the next episode gets a new browser
            self._pages, self._context = {}, None
            raise EnvironmentFault(f"the browser failed: {error.message.splitlines()[0]}") from None

    def _page(self) -> Any:
        from playwright.sync_api import sync_playwright

        if not self._context:
            chromium = self._stack.enter_context(sync_playwright()).chromium
            # Chromium's own sandbox does not start as root.
            browser = chromium.launch(executable_path=self._program, args=_FLAGS, chromium_sandbox=os.geteuid() != 0)
            self._context = browser.new_context(offline=True, locale="en-US", timezone_id="UTC")
        if self._task not in self._pages:
            (page := self._context.new_page()).goto(task_file(self._task).as_uri())
            page.evaluate(Path(__file__).with_name("page.js").read_text(encoding="utf-8"))
            self._pages[self._task] = page
        return self._pages[self._task]
