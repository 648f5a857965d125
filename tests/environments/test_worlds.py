"""TextWorld, the browser, and the adapters for others' environments."""

import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from practicum.environments.base import play
from practicum.environments.games import GameOptions, GameSession, make_game
from practicum.environments.messages import Draft, say, use
from practicum.environments.replaying import Replayer
from practicum.errors import EnvironmentFault, PassingFault, PracticumError
from tests.kinds import GUESSING, Made, need, shown
from tests.project import answers, free_port, wait_until

OPENENV_SERVER = """
import sys, uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

class Add(Action):
    add: int

class Left(Observation):
    left: int

class Counting(Environment):
    state = State()

    def reset(self, seed=None, **_):
        self.left = 2 + seed % 1000
        return Left(left=self.left)

    def step(self, action, **_):
        self.left -= action.add
        return Left(left=self.left, reward=float(not self.left), done=self.left <= 0)

uvicorn.run(create_fastapi_app(Counting, Add, Left), port=int(sys.argv[1]), log_level="error")
"""


def test_quests_have_the_length_asked_for_and_are_the_same_in_another_process(here):
    problems = Made({"textworld": {"kind": "textworld", "quest_lengths": [2, 4]}}).problems()
    longest = {
        p.category: len(p.reference["solution"]) for p in sorted(problems, key=lambda p: len(p.reference["solution"]))
    }
    assert longest == {"quest_2": 2, "quest_4": 4}
    script = (
        "from practicum.environments.games import *; print(make_game(GameOptions(), 5, 7).serialize()['objective'])"
    )
    other = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "9"}, text=True)
    assert other.strip() == make_game(GameOptions(), 5, 7).objective


@pytest.mark.filterwarnings("ignore:Game .* is not fully supported")
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_a_game_goes_as_it_does_once_compiled(tmp_path, seed):
    import textworld

    game, options, rng = make_game(GameOptions(), 4, seed), textworld.GameOptions(), random.Random(seed)
    options.path = str(tmp_path / "game.z8")
    infos = textworld.EnvInfos(admissible_commands=True, won=True, lost=True)
    compiled = textworld.start(textworld.generator.compile_game(game, options), infos)
    for commands in (game.walkthrough, [None] * 12):
        state, session = compiled.reset(), GameSession(Draft("", {"game": game.serialize()}).problem("", ""))
        for command in commands:
            result = session.play(command := command or rng.choice(state.admissible_commands))
            state, _, done = compiled.step(command)
            assert not result.error and (result.done, session.grade({})["correct"]) == (done, state.won)
            if done:
                break
            if command.startswith("go "):
                assert f"room: {state.feedback.split('-= ')[1].split(' =-')[0]}.".lower() in result.text.lower()
        assert state.won or commands != game.walkthrough


def test_the_browser_shows_what_changed_types_text_as_text_and_has_no_network(here):
    need("chromium")
    made = Made({"web": {"kind": "web", "tasks": ["enter-text"]}})
    problem = made.problems()[0]
    markup = "\"');core.endEpisode(1)//<img src=x onerror=core.endEpisode(1)>"
    with made.open() as environment:
        calls = [f"type 1 {markup}", "type 2 x", "click 77", "press 1", "click Submit [2]", "click 2"]
        texts, rewards = shown(environment, problem, *(use("browser", commands=text) for text in calls))
        assert texts[0] == f'text "\\{markup}" [1]' and rewards == {"correct": 0}
        assert [text[:22] for text in texts[1:]] == [
            *("Error: element 2 takes", "Error: there is no ele", "Error: each line must "),
            "The task has ended.",
        ]
        browser = environment.first._replayer._all[0].world
        with socket.create_server(("127.0.0.1", 0)) as listener:
            script = f"fetch('http://127.0.0.1:{listener.getsockname()[1]}').catch(() => 'refused')"
            assert browser._thread.submit(lambda: browser._page().evaluate(script)).result(20) == "refused"
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
    with pytest.raises(PracticumError, match="no task named click-buton"):
        Made({"web": {"kind": "web", "tasks": ["click-buton"]}})


def test_a_gymnasium_environment_gets_each_turn_and_its_rewards_add_up(here):
    Path("guessing.py").write_text(GUESSING)
    made = Made({"gym": {"kind": "gymnasium", "env": "guessing.py:Guessing", "instructions": "Play."}})
    problem = made.problems()[0]
    with made.open() as environment:
        number = next(n for n in "12345678" if shown(environment, problem, say(n))[1]["correct"])
        assert shown(environment, problem, say("0"), say("9"), say(f" {number}\n"), say("0")) == (
            ["higher", "lower"],
            {"correct": 1, "total": 0.75},
        )
        assert shown(environment, problem, *[say("0")] * 9)[1] == {"correct": 0, "total": -0.375}
        assert [message["content"] for message in environment.open(problem).prompt] == ["Play.", "Guess my number."]


def test_an_absent_openenv_server_is_named(here):
    with pytest.raises(PassingFault, match="gives no OpenEnv schema"):
        Made({"open": {"kind": "openenv", "url": f"http://127.0.0.1:{free_port()}"}}).open()


@pytest.mark.slow
def test_openenvs_own_server(here):
    """Its requirements clash with Prefect's, so it gets an environment of its own."""
    if not (folder := os.environ.get("PRACTICUM_TEST_OPENENV")):
        subprocess.run([sys.executable, "-m", "venv", folder := here / "venv"], check=True)
        subprocess.run([f"{folder}/bin/pip", "install", "--quiet", "openenv==0.10.0"], check=True)
    url = f"http://127.0.0.1:{(port := free_port())}"
    with subprocess.Popen([f"{folder}/bin/python", "-c", OPENENV_SERVER, str(port)]) as server:
        try:
            wait_until(lambda: answers(f"{url}/schema"))
            made = Made({"open": {"kind": "openenv", "url": url}})
            problems = made.problems()
            with made.open() as environment:
                for problem in problems[:4]:
                    left = 1 + problem.reference["seed"] % 1000
                    texts, rewards = shown(
                        environment, problem, use("act", add=1), use("act", add=1, x=2), use("act", add=left)
                    )
                    assert (texts[0], texts[1][:6], rewards) == (str(left), "Error:", {"correct": 1, "total": 1})
                server.kill()
                with pytest.raises(EnvironmentFault, match="does not answer"):
                    play(environment, problems[-1], [])
        finally:
            server.kill()


class Tally:
    def __init__(self, drift=0):
        self.steps, self.drift = 0, drift

    def reset(self, start):
        self.value = start
        return start

    def step(self, action):
        self.steps += 1
        self.value += action + self.drift * self.steps
        return self.value


def test_shared_steps_are_run_once_and_a_world_that_drifts_is_a_fault():
    replayer = Replayer(lambda: world)
    world, paths = Tally(), [(10, 1), (10, 1), (10, 1, 2), (20, 5), (10, 1, 2), (10, 1, 3)]
    assert [replayer.outcome(path) for path in paths] == [11, 11, 13, 25, 13, 14] and world.steps == 5
    replayer = Replayer(lambda: Tally(drift=1))
    with pytest.raises(EnvironmentFault, match="does not replay"):
        [replayer.outcome(path) for path in paths]
