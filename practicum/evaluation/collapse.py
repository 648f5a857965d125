"""Signs in a stage's curves that training is collapsing."""

from statistics import fmean, median

Row = dict[str, float]  # one step's metrics
History = list[Row]

_WINDOW = 3  # steps
_ENTROPY_FACTOR, _SPIKE_FACTOR, _SPIKE_STEPS = 10, 10, 20
_MIN_INFORMATIVE_GROUPS, _MAX_SAMPLER_GAP, _MAX_DROPPED_GROUPS = 0.1, 0.1, 0.25


def collapse_warnings(history: History, only_new: bool = False) -> dict[str, str]:
    """By kind of sign, as of the last step. With `only_new`, earlier steps are taken as checked."""
    if only_new:
        history = history[:_WINDOW] + history[max(_WINDOW, len(history) - _SPIKE_STEPS - 1) :]

    def curve(name: str) -> list[float]:
        return [row[name] for row in history if name in row]

    found = {}
    if len(entropy := curve("entropy")) >= 2 * _WINDOW:
        first, last = fmean(entropy[:_WINDOW]), fmean(entropy[-_WINDOW:])
        if not first / _ENTROPY_FACTOR <= last <= first * _ENTROPY_FACTOR:
            found["entropy"] = f"Entropy went from {first:.3f} to {last:.3f}."
    if len(mixed := curve("informative_groups")[-_WINDOW:]) == _WINDOW and fmean(mixed) < _MIN_INFORMATIVE_GROUPS:
        found["reward_variance"] = f"Only {fmean(mixed):.0%} of the latest groups have rewards that differ."
    norms = [(row["step"], row["gradient_norm"]) for row in history if "gradient_norm" in row]
    for index, (step, norm) in list(enumerate(norms))[max(_WINDOW, len(norms) - 1 if only_new else 0) :]:
        usual = median(earlier for _, earlier in norms[max(0, index - _SPIKE_STEPS) : index])
        if norm > _SPIKE_FACTOR * usual:
            found["gradient_spike"] = f"The gradient norm was {norm:.3g} at step {step}, against a usual {usual:.3g}."
    if len(dropped := curve("dropped_groups")[-_SPIKE_STEPS:]) > _WINDOW and fmean(dropped) > _MAX_DROPPED_GROUPS:
        found["dropped_groups"] = "Many slow groups pass the lag and are dropped, which favours quick problems."
    if (gap := max((row.get("sampler_gap", 0) for row in history if not row.get("lag")), default=0)) > _MAX_SAMPLER_GAP:
        found["sampler_gap"] = f"The sampler's and the learner's log-probabilities were {gap:.2f} apart."
    for kept in curve("diverged_to_step"):
        found["diverged"] = f"Training diverged after step {history[-1]['step']}, and kept the weights of step {kept}."
    return found
