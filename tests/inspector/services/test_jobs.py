import threading
from dataclasses import replace

import pytest
from django.urls import reverse

from inspector.models import Job
from inspector.services import jobs, store
from segments.errors import SegscopeError


@pytest.fixture
def client(browse):
    return browse()


def endless(started):
    def work(progress):
        while True:
            progress(1, 4, "working")
            started.set()
            progress.stop.wait(0.01)

    return work


def test_a_job_reports_progress_and_can_be_cancelled(client):
    started = threading.Event()
    job = jobs.start("test", "Endless", endless(started), key="a")
    assert started.wait(60)
    assert jobs.start("test", "Again", endless(started), key="a").pk == job.pk

    polled = client.get(f"/jobs/{job.pk}", HTTP_HX_REQUEST="true")
    assert b"25%" in polled.content
    assert "job-progress" in polled["HX-Trigger"]
    client.post(f"/api/v1/jobs/{job.pk}/cancel")

    assert jobs.wait(job, 60).state == "cancelled"
    assert "job-finished" in client.get(f"/jobs/{job.pk}", HTTP_HX_REQUEST="true")["HX-Trigger"]


def test_work_that_says_it_was_cancelled_has_not_failed(client):
    def stop(progress):
        raise SegscopeError("cancelled", "Step 1 was cancelled.")

    job = jobs.wait(jobs.start("test", "Play", stop), 60)

    assert (job.state, job.error["message"]) == ("cancelled", "Step 1 was cancelled.")


def test_results_and_failures_are_kept(client):
    def fail(progress):
        raise SegscopeError("bad-value", "No.", field="topic")

    done, failed = jobs.start("test", "Sum", lambda progress: {"sum": 3}), jobs.start("test", "Fail", fail)

    assert jobs.wait(done, 60).result == {"sum": 3}
    assert jobs.wait(failed, 60).error == {"code": "bad-value", "message": "No.", "field": "topic"}


def test_the_pool_is_bounded(client, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_UNFINISHED", jobs.WORKERS + 1)
    for _ in range(jobs.WORKERS):
        jobs.start("test", "Endless", endless(started := threading.Event()))
        assert started.wait(60)
    waiting = jobs.start("test", "Waiting", lambda progress: None)

    assert jobs.wait(waiting, 0.3).state == "queued"
    with pytest.raises(SegscopeError, match="waiting already"):
        jobs.start("test", "One too many", lambda progress: None)
    jobs.cancel(waiting.pk)
    assert jobs.get(waiting.pk).state == "cancelled"


def test_what_was_running_shows_as_interrupted_after_a_restart(client):
    job = jobs.wait(jobs.start("test", "Check", lambda progress: None), 60)
    Job.objects.filter(pk=job.pk).update(state="running", ended_at=None)

    assert client.get(f"/api/v1/jobs/{job.pk}").json()["state"] == "interrupted"


def test_a_server_sees_nothing_that_was_made_under_other_options(browse, tmp_path):
    browse()
    job = jobs.wait(jobs.start("search", "Search", lambda progress: "a payload"), 60)
    store.save("result", "a payload")
    assert store.load("result") == "a payload"
    assert store.load("result", version=2) is None

    for client in (lambda: browse(tmp_path), lambda: browse(hide_payloads=True)):
        assert client().get(f"/api/v1/jobs/{job.pk}").status_code == 404
        assert store.load("result") is None


def test_links_that_a_job_makes_stay_under_the_prefix(client, settings):
    settings.SEGSCOPE = replace(settings.SEGSCOPE, url_prefix="/kafka")

    assert jobs.wait(jobs.start("test", "Link", lambda _: reverse("doctor")), 60).result == "/kafka/doctor"
