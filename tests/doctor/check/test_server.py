"""The server's checks, their cache, and the Doctor page."""

import html
import os
import re
import threading
import time

import pytest
from django.db import OperationalError
from django.db.backends.utils import CursorWrapper
from django.db.models import F, QuerySet

from inspector.models import CachedScan
from inspector.services import background, check_cache, checks, inventories, jobs
from segments.doctor.check import scheduler
from tests.support.crawl import settled
from tests.support.damage import harm as h
from tests.support.damage.harm import BATCH, log

PATIENCE = 300


@pytest.fixture(autouse=True)
def _no_hurry(monkeypatch):
    """Pages wait for the check however busy the machine is, and files that were just copied may be cached."""
    monkeypatch.setattr(checks, "PAGE_WAIT_SECONDS", PATIENCE)
    monkeypatch.setattr("inspector.views.doctor.findings.API_WAIT_SECONDS", PATIENCE)
    monkeypatch.setattr(check_cache, "_has_settled", lambda _: True)


@pytest.fixture
def read(monkeypatch):
    """The logs that checks have read."""
    paths, real = [], scheduler.scan_piece
    monkeypatch.setattr(scheduler, "scan_piece", lambda one, *rest: paths.append(one.log.path) or real(one, *rest))
    return paths


def text(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def cluster():
    return inventories.current().clusters[0]


def test_the_first_visit_starts_a_gentle_check_and_shows_what_it_found(browse, node):
    h.both(h.inside("b/plain-0", h.bad_crc(90, 4)), h.make_folder("b/<b>x"))(root := node("unclean"))
    client = browse(root)
    page = client.get("/doctor")
    assert checks.state(cluster()).mode.gentle
    for words in ("Broker 1 will not start", "A batch fails its CRC", "offsets 102–104", "Checked ", "'<b>x'"):
        assert words in text(page)
    assert "<b>x" not in page.text
    link = html.unescape(re.search(r'href="([^"]+)">Show the bytes', page.text)[1])
    assert link.endswith(f"/plain-0/files/{log(90)}?position={4 * BATCH}") and client.get(link).status_code == 200
    assert "A batch fails its CRC" not in text(client.get("/doctor?q=foreign"))
    assert "Give the start" in text(client.get("/doctor?severity=note"))
    assert client.get("/doctor?severity=dire").status_code == 400
    report = client.get("/doctor/report")
    assert report["Content-Disposition"].startswith("attachment") and "offsets 102–104" in report.text


def test_health_is_known_by_topic_partition_and_log_dir(browse, node):
    h.inside("b/plain-0", h.bad_crc(30, 4))(root := node())
    browse(root).get("/doctor")
    h.copy("b/plain-0", "b/later-0")(root)
    health, (a, b) = checks.last(cluster()), cluster().log_dirs
    subjects = [
        "plain",
        b,
        b.partitions["plain-0"],
        "txn",
        a,
        a.partitions["plain-1"],
        "later",
        b.partitions["later-0"],
    ]
    assert [health.of(each).label for each in subjects] == ["1 error"] * 3 + ["No damage"] * 3 + ["Not checked"] * 2


def test_a_second_check_reads_only_what_changed_and_says_so(browse, node, read):
    root = node(own=True)
    client, path = browse(root), root / "b/plain-0" / log(30)
    first = client.get("/api/v1/check").json()
    assert (first["verdict"]["tone"], first["checked"]["unchanged_segments"]) == ("ok", 0)

    read.clear()
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(200)
        file.write(b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    page = text(client.get("/doctor"))
    assert read == [path]
    assert "A batch fails its CRC" in page and "Full check" in page
    assert f"{first['checked']['segments'] - 1} unchanged segments not read again" in page

    read.clear()
    assert client.post("/api/v1/check").json()["findings"][0]["code"] == "bad-crc" and read == []
    assert client.post("/api/v1/check?deep=1").json()["checked"]["unchanged_segments"] == 0


def test_only_a_full_check_finds_bit_rot_and_later_ones_remember_it(browse, node, monkeypatch):
    monkeypatch.setattr(check_cache, "_stamp", lambda _: "as it was")
    client = browse(root := node())
    client.get("/api/v1/check")
    h.bad_crc(30, 4)(root / "b/plain-0")
    tones = [client.post(f"/api/v1/check{query}").json()["verdict"]["tone"] for query in ("", "?full=1", "")]
    assert tones == ["ok", "error", "error"]


def test_the_result_outlives_the_server(browse, node, read):
    h.bad_crc(90, 4)((root := node("unclean")) / "b/plain-0")
    browse(root).get("/doctor")
    before = checks.last(cluster())
    browse(root)
    assert checks.last(cluster()) is not before and checks.last(cluster()).result == before.result


@pytest.mark.parametrize("spoil", [QuerySet.delete, lambda rows: rows.update(scan=b"junk")], ids=["deleted", "junk"])
def test_the_cache_can_be_lost_at_any_time(browse, node, spoil):
    client = browse(node())
    segments = client.get("/api/v1/check").json()["checked"]["segments"]
    spoil(CachedScan.objects.all())
    assert [client.post("/api/v1/check").json()["checked"]["unchanged_segments"] for _ in "12"] == [0, segments]


def test_rows_that_could_not_be_replaced_do_not_hide_bit_rot(browse, node, monkeypatch):
    def disk_full(*args, **kwargs):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(check_cache, "_stamp", lambda _: "as it was")
    client = browse(root := node())
    client.get("/api/v1/check")
    h.bad_crc(30, 4)(root / "b/plain-0")
    with monkeypatch.context() as patch:
        patch.setattr(CursorWrapper, "executemany", disk_full)
        patch.setattr(CachedScan.objects, "all", disk_full)
        assert client.post("/api/v1/check?full=1").json()["verdict"]["tone"] == "error"
    assert client.post("/api/v1/check").json()["verdict"]["tone"] == "error"


def test_the_cache_is_bounded_in_size_and_in_age(browse, node, monkeypatch):
    monkeypatch.setattr(check_cache, "MAX_BYTES", 300_000)
    for _ in range(5):
        client = browse(node())
        client.get("/api/v1/check")
        sizes = [len(row.path) + len(row.folder) + len(row.stamp) + len(row.scan) for row in CachedScan.objects.all()]
        assert sum(sizes) <= 300_000
    assert sum(sizes) > 290_000
    assert client.post("/api/v1/check").json()["checked"]["unchanged_segments"] > 100
    CachedScan.objects.update(read_at=F("read_at") - 8 * 86400)
    assert client.post("/api/v1/check").json()["checked"]["unchanged_segments"] == 0


def test_pages_answer_while_a_check_runs_and_a_cancelled_one_stays_so(browse, node, monkeypatch):
    def held(segment, *rest):
        if segment.log.folder.name == "plain-0":
            reached.set()
            go_on.wait(PATIENCE)
        return real(segment, *rest)

    reached, go_on, real = threading.Event(), threading.Event(), scheduler.scan_piece
    monkeypatch.setattr(scheduler, "scan_piece", held)
    monkeypatch.setattr(checks, "PAGE_WAIT_SECONDS", 0)
    monkeypatch.setattr("inspector.views.doctor.findings.API_WAIT_SECONDS", 0)
    h.make_folder("a/lost+found")(root := node())
    client = browse(root)
    client.get("/doctor")
    assert reached.wait(PATIENCE)
    page = text(client.get("/doctor"))
    assert "Checking…" in page and "A foreign folder" in page and "Go on at full speed" in page
    assert client.get("/").status_code == 200
    waiting = client.get("/api/v1/check")
    assert waiting.status_code == 202
    jobs.cancel(waiting.json()["job"]["id"])
    go_on.set()
    checks.wait(cluster(), PATIENCE)
    assert "Not checked" in text(client.get("/doctor")) and len(jobs.recent("check")) == 1
    assert 'id="so-far"' in client.get("/doctor/verdict").text  # a page that still polls needs its target


def test_the_schedule_checks_again_and_again_and_finds_bit_rot(browse, node, monkeypatch):
    def sleep(seconds):
        if seconds > 1:
            tones.append(checks.last(cluster()).result.verdict.tone)
            h.bad_crc(30, 4)(root / "b/plain-0")
            if len(tones) == 2:
                raise KeyboardInterrupt

    monkeypatch.setattr(check_cache, "_stamp", lambda _: "as it was")
    root, tones = node(), []
    browse(root, check_every=3600)
    monkeypatch.setattr(time, "sleep", sleep)
    with pytest.raises(KeyboardInterrupt):
        checks.keep_watch()
    assert tones == ["ok", "error"]


def test_a_server_that_is_stopping_starts_no_check_of_its_own(browse, node, monkeypatch):
    browse(node())
    monkeypatch.setattr(background, "stopping", threading.Event())
    checks.end_watch()
    checks.keep_watch()
    assert checks.state(cluster()).job_id is None


@pytest.fixture
def rotten(browse, node, monkeypatch):
    """A client of a server that has found its cluster healthy. Since then a bit has flipped, and no stamp shows it."""
    monkeypatch.setattr(check_cache, "_stamp", lambda _: "as it was")
    monkeypatch.setattr(checks, "_stamp", lambda *_: 1)
    client = browse(root := node(), check_every=3600)
    assert client.get("/api/v1/check").json()["verdict"]["tone"] == "ok"
    h.bad_crc(30, 4)(root / "b/plain-0")
    return client


@pytest.mark.parametrize("first", ["a page's check", "the scheduled check"])
def test_no_other_check_takes_the_place_of_a_scheduled_one(rotten, monkeypatch, first):
    def held(*arguments):
        reached.set()
        go_on.wait(PATIENCE)
        return real(*arguments)

    def wait_and_release(cluster, seconds):
        if first == "the scheduled check" and not go_on.is_set():
            reached.wait(PATIENCE)
            go_on.set()
            checks.start(cluster)  # as "Go on at full speed" does
        go_on.set()
        real_wait(cluster, seconds)

    reached, go_on, real, real_wait = threading.Event(), threading.Event(), checks.check_inventory, checks.wait
    monkeypatch.setattr(checks, "check_inventory", held)
    monkeypatch.setattr(checks, "wait", wait_and_release)
    if first == "a page's check":
        checks.start(cluster())
    checks._check_when_free(cluster())
    result = checks.last(cluster()).result
    assert (result.verdict.tone, result.checked.unchanged_segments) == ("error", 0)


def test_a_plan_reads_every_byte_and_the_verdict_follows(rotten):
    (step,) = settled(rotten, "/api/v1/doctor/repair")["steps"]
    assert step["path"].endswith(f"plain-0/{log(30)}")
    checks.wait(cluster(), PATIENCE)
    assert rotten.get("/api/v1/check").json()["verdict"]["tone"] == "error"


def test_what_compare_finds_reaches_the_verdict_and_the_metrics(browse, node, monkeypatch):
    monkeypatch.setattr(check_cache, "_stamp", lambda _: "as it was")
    monkeypatch.setattr(checks, "_stamp", lambda *_: 1)
    h.copy("b/plain-0", f"a/plain-0.{'a' * 32}-future")(root := node())
    client = browse(root)
    assert client.get("/api/v1/check").json()["verdict"]["tone"] == "ok"
    h.bad_crc(30, 4)(root / "b/plain-0")
    assert settled(client, "/api/v1/doctor/compare")["partitions"][0]["status"] == "damaged"
    checks.wait(cluster(), PATIENCE)
    assert "A batch fails its CRC" in text(client.get("/"))
    assert re.search(r'segscope_findings\{.*severity="error"\} 1', client.get("/metrics").text)


def test_what_explain_finds_reaches_the_verdict_and_replaces_a_kept_plan(rotten, monkeypatch):
    monkeypatch.setattr("inspector.presentation.answers.QUICK_SECONDS", -1)  # so each plan is a job, and is kept
    folder = cluster().log_dirs[1].path / "plain-0"
    h.bad_crc(30, 4)(folder)  # flips the bit back
    assert settled(rotten, "/api/v1/doctor/repair")["steps"] == []
    h.bad_crc(30, 4)(folder)

    error = "Record batch for partition plain-0 at offset 42 is invalid, cause: Record is corrupt"
    assert settled(rotten, f"/api/v1/doctor/explain?error={error}")["incidents"][0]["findings"]
    assert len(settled(rotten, "/api/v1/doctor/repair")["steps"]) == 1
    checks.wait(cluster(), PATIENCE)
    assert rotten.get("/api/v1/check").json()["verdict"]["tone"] == "error"


def test_in_a_browser_from_the_verdict_to_the_bytes(live, page, node):
    h.bad_crc(90, 4)((root := node("unclean")) / "b/plain-0")
    page.goto(live(root).link)
    page.get_by_role("link", name="Doctor", exact=True).click()
    page.get_by_role("heading", name="Broker 1 will start, but lose data").wait_for()
    page.get_by_role("button", name="Check again").click()
    page.get_by_text("not read again").first.wait_for()
    with page.expect_download() as download:
        page.get_by_role("link", name="Save a report").click()
    assert "offsets 102–104" in download.value.path().read_text()
    page.get_by_role("link", name="Show the bytes").click()
    page.wait_for_url(f"**/{log(90)}?position={4 * BATCH}")


def test_a_quick_check_calls_nothing_healthy_and_keeps_known_damage(browse, node):
    h.inside("b/plain-0", h.bad_crc(30, 4))(root := node())
    client = browse(root)
    client.get("/doctor")
    answer = client.post("/api/v1/check?quick=1").json()
    assert answer["checked"]["quick"] and answer["checked"]["skipped_segments"]
    assert [checks.last(cluster()).of(topic).label for topic in ("plain", "txn")] == ["1 error", "Quick check only"]
    assert "--quick" in text(client.get("/doctor"))
