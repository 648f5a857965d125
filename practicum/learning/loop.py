"""The loop that SFT and RL share: resume, step, log, checkpoint, and stop at a divergence."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from practicum.errors import Diverged
from practicum.evaluation.collapse import History, Row
from practicum.learning.checkpoints import Checkpoints
from practicum.learning.plan import Plan
from practicum.learning.ranks import AnyLearner
from practicum.progress import progress, say


@dataclass
class TrainingState:
    history: History = field(default_factory=list)
    best_step: int = 0  # whose weights are set aside
    kept_step: int = 0  # whose weights the stage ends with


@dataclass
class Loop:
    learner: AnyLearner
    plan: Plan
    checkpoints: Checkpoints
    log: Callable[[Row], None]
    label: str

    def run(self, state: TrainingState, take_step: Callable[[int], Row], shown: str) -> None:
        """A divergence ends the stage at its best weights. With none set aside yet, it is an error."""
        for row in state.history:
            self.log(row)
        try:
            with progress(self.label, self.plan.steps, len(state.history)) as advance:
                for step in range(len(state.history) + 1, self.plan.steps + 1):
                    row = {"step": step, "learning_rate": self.plan.learning_rate(step)} | take_step(step)
                    state.history.append(row)
                    self.log(row)
                    self.checkpoints.save_if_due(self.learner, self.plan, step, asdict(state))
                    advance(f"{shown} {row[shown]:.3f}")
            state.kept_step = self.plan.steps
        except Diverged as divergence:
            if not state.best_step:
                raise
            say(str(divergence))
            self.return_to_best(state)
            state.history[-1] |= {"diverged_to_step": state.best_step}

    def mark_best(self, state: TrainingState, step: int) -> None:
        self.checkpoints.set_aside(self.learner)
        state.best_step = step

    def return_to_best(self, state: TrainingState) -> None:
        self.checkpoints.bring_back(self.learner)
        state.kept_step = state.best_step
