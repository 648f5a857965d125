"""Puts a person's question to a trained agent, and gathers its answer, query and steps."""

from dataclasses import dataclass, field, replace
from typing import Any

from practicum.environments.sql.environment import SqlEnvironment, SqlSession, abstains
from practicum.errors import PracticumError
from practicum.records import QUESTION_CHARACTERS, Problem, Status
from practicum.rollout.dialogues import Dialogue
from practicum.rollout.episodes import Rollouts
from practicum.settings import Limits


@dataclass
class Answer:
    question: str
    query: str | None = None  # as it ran, with its joins written
    columns: list[str] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)
    truncated: bool = False
    no_answer: str | None = None  # why there is none
    steps: list[dict[str, str]] = field(default_factory=list)  # each query as written, and what the agent was shown
    notices: list[str] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0


def problem_for(question: str, database: str | None, environment: SqlEnvironment) -> Problem:
    question = " ".join(question.encode(errors="replace").decode().split())
    if not 1 <= len(question) <= QUESTION_CHARACTERS[1]:
        raise PracticumError(f"A question has 1 to {QUESTION_CHARACTERS[1]} characters.")
    if (database or "") not in environment.desks:
        several = f"Name one of the project's databases: {', '.join(environment.desks)}."
        raise PracticumError("This project has one database, so name none." if "" in environment.desks else several)
    return Problem(question, "sql", question, {"sql": None}, "", "", "", database=database or "")


def answering(problem: Problem, rollouts: Rollouts, environment: SqlEnvironment, limits: Limits) -> Dialogue[Answer]:
    session = environment.start(problem)
    try:
        episode = yield from replace(rollouts, environment=_Started(session, environment.tools)).dialogue(
            problem, limits
        )
    except PracticumError as error:  # one question's fault must not end the others that are being sampled
        return Answer(problem.question, no_answer=str(error))
    answer = Answer(problem.question, steps=[{"query": query, "result": text} for query, text in session.steps])
    answer.prompt_tokens = sum(len(call.added) for call in episode.calls)
    answer.completion_tokens = episode.sampled_tokens
    if episode.fault:
        answer.no_answer = f"The data could not be queried: {episode.fault}."
    elif episode.status == Status.TOKEN_LIMIT:
        answer.no_answer = "The agent ran out of tokens."
    elif abstains(episode.calls[-1].message):
        answer.no_answer = "The agent found nothing in the data that answers this."
    elif not (session.answer and (result := session.result)):
        answer.no_answer = "None of the agent's queries ran." if session.steps else "The agent wrote no query."
    else:
        answer.query = environment.desk(problem).full_query(session.answer)
        answer.columns, answer.rows, answer.truncated = result.columns, result.rows, result.truncated
    return answer


class _Started:
    """An environment of one session, which the caller keeps in order to read it afterwards."""

    def __init__(self, session: SqlSession, tools: list) -> None:
        self._session, self.tools = session, tools

    def start(self, problem: Problem) -> SqlSession:
        return self._session
