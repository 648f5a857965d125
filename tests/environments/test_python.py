"""The sandbox is tried only on files and servers that these tests make."""

import json
import os
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import psutil
import pytest

from practicum.environments.messages import Draft, say, use
from practicum.environments.python.maths import Maths
from practicum.environments.python.sandbox import Interpreter, SandboxLimits
from practicum.environments.python.worked import program_of
from practicum.errors import PracticumError
from tests.kinds import Made, need, shown, write_rows
from tests.support import ROOT, shared_data, write_shop

ASKED = Draft("Anything?", {"answer": "987654"}).problem("p", "train", "python")


@pytest.fixture(autouse=True)
def _sandbox():
    need("bwrap")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    need("bwrap")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("python"))
        patch.setenv("A_SECRET", "hunter2")
        write_shop(Path("data"))
        Path("notes.yaml").write_text("exclude: [customers.age]")
        made = Made(
            {"python": {"kind": "python", "seconds": 1, "memory_mb": 128, "files_mb": 2}}, 60, notes="notes.yaml"
        )
        with made.open() as environment:
            environment.made = made
            yield environment


def run(environment, *cells):
    return shown(environment, ASKED, *(use("python", code=cell) for cell in cells))[0]


def test_variables_and_files_last_through_an_episode_and_no_longer(python):
    cells = [
        "x = 6; open('note', 'w').write('hi'); del orders['id']",
        "x * 7, open('note').read()",
    ]
    assert run(python, *cells, "orders.shape") == ["(no output)", "(42, 'hi')", "(300, 6)"]
    assert run(python, "x", "open('note')", "orders.shape, len(pd.read_csv('orders.csv'))") == [
        "Error: NameError: name 'x' is not defined",
        "Error: FileNotFoundError: [Errno 2] No such file or directory: 'note'",
        "((300, 7), 300)",
    ]
    assert run(python, "list(customers)") == ["['id', 'name', 'home', 'segment']"]


def test_code_reaches_no_network_file_or_secret(python, tmp_path):
    (secret := tmp_path / "answers.txt").write_text("987654")
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        local.bind(name := f"\0practicum-test-{os.getpid()}")
        local.listen()
        cells = [
            f"import socket; socket.create_connection({listener.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({name!r})",
            *(
                f"open({str(file)!r})"
                for file in (secret, ROOT / "params.yaml", python.made.folder / "python/tables.json")
            ),
            *(f"open({file!r}, 'a')" for file in ("orders.csv", "/new", "/inputs/new", str(tmp_path / "new"))),
            "open(pd.__file__ + '.new', 'w')",
        ]
        assert all(text.startswith("Error: ") for text in run(python, *cells))
    search = (
        "import gc; any('9876' + '54' in str(x) for x in gc.get_objects() if type(x) in (dict, list) and len(x) < 9)"
    )
    assert run(python, "import os; 'hunter' + '2' in str(os.environ)", search) == ["False", "False"]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "takes too long"),
        ("import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(60)", "takes too long"),
        ("bytearray(300 * 2**20)", "MemoryError"),
        ("import os; os.fork()", "BlockingIOError"),
        ("import threading; threading.Thread().start()", "can't start new thread"),
        ("[open(f'f{n}', 'wb', 0).write(bytes(2**20)) for n in range(9)]", "No space left"),
        ("import resource; resource.setrlimit(resource.RLIMIT_NPROC, (9, 9))", "not allowed"),
        ("import os; os._exit(0)", "crashed"),
        ("import os; os.kill(1, 9); os.kill(1, 2); os.mkdir('d'); open('d/f', 'w'); os.chmod('d', 0); 1 / 0", "Zero"),
    ],
)
def test_pitfall_23_a_limit_ends_the_call_and_the_episode_goes_on(python, code, error):
    started = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        _, failed, after = pool.submit(run, python, "x = 5", code, "x").result()
    assert error in failed and after == "5" and time.monotonic() - started < 5
    assert run(python, f"import os; sorted(os.listdir())[-1], {len(code)}") == [f"('regions.csv', {len(code)})"]


def test_output_is_cut_and_is_the_same_in_every_run(python):
    assert run(python, "for n in range(10**5): print('ab' * 99)")[0] == ("ab" * 99 + "\n" + "ab" * 99)[:300] + "..."
    code = "import random; random.random(), np.random.rand(), {'a', 'b', 'c', 'd'}, object(), '\\ud800'"
    with python.made.open() as other:
        assert run(python, code) == run(other, code)


def test_a_trivial_call_takes_under_20_ms_and_closing_leaves_no_process():
    before, interpreter, seconds = set(psutil.Process().children(recursive=True)), Interpreter(SandboxLimits()), []
    for number in range(30):
        started = time.perf_counter()
        interpreter.reset()
        assert interpreter.step(f"{number} + 1").output == f"{number + 1}\n"
        seconds.append(time.perf_counter() - started)
    started = set(psutil.Process().children(recursive=True)) - before
    interpreter.close()
    assert statistics.median(seconds) < 0.02 and len(started) == 3 and not psutil.wait_procs(started, 5)[1]


def test_without_a_sandbox_nothing_runs(here, monkeypatch):
    write_shop(Path("data"))
    monkeypatch.setenv("PATH", str(here))
    with pytest.raises(PracticumError, match="only in a sandbox"):
        Made({"python": {"kind": "python"}})
    (here / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a new namespace' >&2; exit 1")
    (here / "bwrap").chmod(0o755)
    with pytest.raises(PracticumError, match="did not start: No permissions"):
        Interpreter(SandboxLimits()).step("open('ran', 'w')")


def test_synthesised_answers_agree_with_sql(python):
    counts = [p for p in python.made.problems() if p.category == "count" and " and " not in p.question]
    for problem in counts:
        code = problem.reference["solution"][0]["tool_calls"][0]["function"]["arguments"]["code"]
        table, _, condition = code.removeprefix("(").removesuffix(").sum()").partition("['")
        where = condition.replace("']", "", 1).replace("!=", "is distinct from")
        query = f"select count(*) from '{python.made.folder.parent}/data/{table}.csv' where {where}"
        assert str(duckdb.sql(query).fetchall()[0][0]) == problem.reference["answer"]
    assert len(counts) > 3


def test_maths_is_compared_by_value_from_any_thread_and_a_hopeless_answer_is_wrong():
    maths = Maths()
    right = [("1,000", "1000"), ("72", "She sold 72 clips."), ("0.5", r"$\frac{1}{2}$"), (r"\sqrt{8}", r"$2\sqrt{2}$")]
    wrong = [("72", "71"), ("72", "no idea"), ("72", "72 or 73"), ("1", r"$9^{9^{9^{9}}}$"), ("5", "5.01")]
    with ThreadPoolExecutor(2) as pool:
        assert not any(pool.map(lambda pair: maths.same(*pair), wrong))
        assert all(pool.map(lambda pair: maths.same(*pair), right))
    assert maths.same("3.1416", "3.14", decimals=2) and not maths.same("3.1416", "3.1", decimals=2)
    assert not any(maths.matches(*pair) for pair in [("x+1", "x-1"), ("2024-01-05", "2024-05-01"), ("Gate 5", "5")])
    assert all(
        maths.matches(*pair) for pair in [("1/2", "0.5"), ("Gate 5", "gate 5."), (["B", 3], "3.0"), ("a-b", "a-b")]
    )
    maths.close()


def test_gsm8k_comes_with_programs_that_give_its_answers(here):
    assert program_of("<<48/2=24>>24, and <<48+24=72>>72", "She sold 48.", "72") == "a = 48/2\n48+a"
    rows = [json.loads(line) for line in shared_data("gsm8k/train.jsonl").read_text().splitlines()[:60]]
    write_rows("own.jsonl", [*rows, {"question": "No answer?"}])
    write_rows("scored.jsonl", rows[:5])
    made = Made({"python": {"kind": "python"}}, train_questions="own.jsonl", questions="scored.jsonl")
    problems = made.problems()
    assert len(problems) == 55 and {problem.split for problem in problems} == {"train", "validation", "test"}
    with made.open() as environment:
        solved = [problem for problem in problems if "solution" in problem.reference]
        for problem in solved:
            (value,), rewards = shown(environment, problem, *problem.reference["solution"])
            assert float(value) == pytest.approx(float(problem.reference["answer"])) and rewards == {"correct": 1}
        assert shown(environment, problems[0], say("-1"))[1] == {"correct": 0}
    assert len(solved) > 45
