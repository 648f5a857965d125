"""Compares the models, and exports the best on validation as the final one."""

from prefect import flow

from practicum.settings import load_settings
from practicum.tracking.launch import flow_version, launch
from practicum.tracking.lineage import stage_run
from tasks.report import export_final, show_results, write_report


@flow(name="report", version=flow_version("report"))
def report_flow() -> None:
    settings = load_settings()
    with stage_run("report") as run:
        report = write_report(settings, run)
        export_final(settings, report, run)
    show_results(report)


if __name__ == "__main__":
    launch(report_flow)
