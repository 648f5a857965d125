from mlflow.exceptions import MlflowException

from practicum.records import Origin
from practicum.tracking import markdown, outbox
from practicum.tracking.traces import trace_of
from tests.support import DONE, TURNS, problem, says


def test_records_wait_out_an_outage_and_one_that_is_rejected_holds_up_no_other(store, tmp_path, monkeypatch, capsys):
    def down(*_, **__):
        raise MlflowException("no answer from http://me:hunter2@server")

    run_id = store.client.create_run(store.experiment).info.run_id
    with monkeypatch.context() as outage:
        outage.setattr(store.client, "log_batch", down)
        outage.setattr(outbox, "_LAST_WAIT_SECONDS", 0)
        outage.setattr(outbox, "_RETRY_SECONDS", 1e6)
        box = outbox.Outbox(store, tmp_path, run_id)
        box.put("metrics", [("loss", 2, 0, 1)])
        box.put("tags", {"not a ! name": "x"})
        box.put("metrics", [("loss", 1, 0, 2)])
        box.put("end", ("FINISHED", 5))
        box.close()
    assert len(list(tmp_path.glob("*.json"))) == 4
    outbox.deliver(store, tmp_path)
    assert [point.value for point in store.client.get_metric_history(run_id, "loss")] == [2, 1]
    assert store.client.get_run(run_id).info.status == "FINISHED" and not list(tmp_path.glob("*.json"))
    said = capsys.readouterr().err
    assert "wait on disk" in said and "A record was not logged" in said and "hunter2" not in said


def test_an_episode_becomes_a_trace_with_tool_spans_and_its_reward(store, rollouts, tmp_path):
    turns = [says("oops"), says("select count(*) from orders"), DONE]
    run_id = store.client.create_run(store.experiment).info.run_id
    box = outbox.Outbox(store, tmp_path, run_id)
    box.put("trace", trace_of(rollouts.script(problem(), turns, TURNS, Origin.EDITED), step=3))
    box.close()
    (trace,) = store.client.search_traces(locations=[store.experiment], run_id=run_id)
    tools = [(span.inputs["query"], span.outputs[:5]) for span in trace.data.spans if span.span_type == "TOOL"]
    assert tools == [("oops", "Error"), ("select count(*) from orders", "300")] and len(trace.data.spans) == 6
    assert [(found.name, found.value) for found in trace.info.assessments] == [("correct", 1)]
    assert trace.info.tags["step"] == "3"


def test_text_stays_text_in_markdown():
    assert not set("<>[]|*`\n") & set(markdown.text("<img src=x> [a](b) | *c*\n`d`"))
