import os
import re
from pathlib import Path

import mlflow
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.project import chromium, user_interfaces

CHAIN = ["promote", "report", "rl@hard", "rl@broad", "sft", "curate", "collect", "synthesize"]


def cached(project, path):
    value = next(
        o["md5"] for s in project.yaml("dvc.lock")["stages"].values() for o in s.get("outs", []) if o["path"] == path
    )
    return project.folder / ".dvc/cache/files/md5" / value[:2] / value[2:]


def test_lineage_prints_the_chain_and_finds_a_changed_file(project):
    output = project.run("practicum", "lineage", "--settings")
    assert re.findall(r"^(\S+)  run ", output, re.MULTILINE) == CHAIN
    assert " 0 not checked, 0 wrong" in output and "sft.epochs = 50" in output and "Validation passed" in output
    assert re.search(r"\n  shop +\S+\.dir +verified", output)
    weights = project.folder / "models/sft/model.safetensors"
    stat, changed = weights.stat(), bytearray(weights.read_bytes())
    changed[-1] ^= 1
    weights.write_bytes(changed)
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # DVC itself would not notice
    (project.folder / "reports/training/sft.json").unlink()
    cached(project, "reports/training/sft.json").chmod(0o644)
    cached(project, "reports/training/sft.json").write_text("[]")
    output = project.run("practicum", "lineage", fails=True)
    assert re.search(r"models/sft +\S+ +CHANGED IN THE WORKSPACE", output) and "DAMAGED IN THE DVC CACHE" in output


@pytest.mark.slow
def test_gc_reclaims_what_no_version_needs_and_a_dry_run_deletes_nothing(project):
    def files():
        folders = (project.folder / name for name in (".dvc/cache", ".practicum/checkpoints", ".practicum/artifacts"))
        return {file for folder in folders for file in folder.rglob("*") if file.is_file()}

    def traces():
        client = project.mlflow()
        return len(client.search_traces(locations=[client.get_experiment_by_name("practicum").experiment_id]))

    registered, traced = cached(project, "models/hard"), traces()
    project.set({"rl.hard.steps": 2})
    project.repro("rl@hard")
    superseded = cached(project, "models/hard")
    project.set({"rl.hard.steps": 1})
    project.repro("rl@hard")
    before = files()
    assert "Would delete 3 resume checkpoints" in project.run("practicum", "gc", "--dry-run", "--keep-days", "0")
    assert files() == before and traces() == traced + 4
    project.run("practicum", "gc", "--keep-days", "0")
    assert not superseded.exists() and registered.exists() and cached(project, "models/hard").exists()
    assert traces() == traced and not list(project.folder.glob(".practicum/checkpoints/*/*"))
    output = project.run("practicum", "lineage")
    assert " 0 not checked, 0 wrong" in output and "verified in the DVC cache" in output
    assert mlflow.pyfunc.load_model(project.versions()[0].source).predict(["How many?"]).shape == (1, 2)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_context(viewport={"width": 1600, "height": 1000}).new_page()
        page.outside = []

        def refuse(route):
            page.outside.append(route.request.url)
            route.abort()

        page.context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), refuse)
        expect.set_options(timeout=60_000)
        yield page
        browser.close()


@pytest.mark.slow
def test_clicks_lead_from_a_model_version_to_the_source_data(project, page):
    runs, lock = project.runs(), project.yaml("dvc.lock")["stages"]
    outside, collect = page.outside, runs["collect"].info
    traces = project.mlflow().search_traces(locations=[collect.experiment_id], run_id=collect.run_id)
    with_a_query = next(trace.info.trace_id for trace in traces if trace.search_spans(name="sql"))
    with user_interfaces(project) as (address, _):
        page.goto(f"{address}/#/models/sql-agent/versions/1")
        expect(page.get_by_text("@ champion")).to_be_visible()
        for stage in CHAIN:
            with page.expect_popup() as opened:  # a description's links open in a new tab
                page.locator("a[target=_blank]").get_by_text(stage, exact=True).first.click()
            page.close()
            page = opened.value
            expect(page).to_have_url(re.compile(runs[stage].info.run_id))
            shown = [runs[stage].data.tags["code_version"], next(iter(runs[stage].data.params))]
            shown += [entry["md5"] for entry in lock[stage]["deps"]]
            shown += [re.compile("15 collected, .*13 kept"), "Validation passed"] * (stage == "curate")
            for text in shown + ["Source data: shop"] * (stage == "synthesize"):
                expect(page.get_by_text(text).first).to_be_attached()
        page.goto(f"{address}/#/experiments/{collect.experiment_id}/runs/{collect.run_id}/traces")
        page.get_by_text(re.compile(f"^{with_a_query[:9]}")).first.click()
        expect(page.get_by_text("sql", exact=True).first).to_be_visible()
        expect(page.get_by_text("correct").first).to_be_visible()
    assert outside == []


@pytest.mark.slow
def test_the_report_and_the_data_docs_open_with_no_network(finished, page):
    page.context.set_offline(True)
    page.goto(Path(finished.folder, "reports/index.html").as_uri())
    expect(page.get_by_role("heading", name="Practicum report")).to_be_visible()
    assert page.locator("svg").count() >= 4
    page.goto(next(finished.folder.glob("reports/data_docs/curated/validations/**/*.html")).as_uri())
    expect(page.get_by_text("Succeeded").first).to_be_visible()
    assert page.outside == []
