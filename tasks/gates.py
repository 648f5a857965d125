"""What the tasks that check data have in common."""

from pathlib import Path

from practicum.tracking.lineage import StageRun


def record_gate(run: StageRun, result: dict[str, int], docs: Path) -> None:
    """A gate that fails raises, so this is always a pass."""
    run.log({"gate": result})
    run.note("note.validation", "Validation passed: {rules_passed} rules on {rows_checked} rows.".format(**result))
    for page in docs.glob("validations/**/*.html"):
        run.attach(page)
