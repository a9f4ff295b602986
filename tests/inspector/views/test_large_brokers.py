"""On a large broker, every page answers before its files are read, and the API gives its lists in pages."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import pytest

from benchmarks.brokers import write_broker
from inspector.presentation import answers, paging, tables
from inspector.services import checks, inventories, jobs, pacing, totals
from inspector.urls import urlpatterns
from segments.disk import metadata
from tests.support.plain_logs import FIRST

ROWS = 16
# Each is paged by its own cursor or bounded, or else takes only POST.
NOT_LISTS = ("search", "lookup", "lab", "job", "doctor-explain", "doctor-repair-undo")


@pytest.fixture
def serve(browse, tmp_path):
    def start(shape, count):
        write_broker(tmp_path, shape, count, tmp_path)
        return browse(tmp_path / "server.properties")

    return start


def addresses(prefix="", skipped=NOT_LISTS, folder="topic0-0", group="group-0"):
    """The address of each route that the API has too."""
    (log_dir,) = inventories.current().log_dirs
    for pattern in urlpatterns:
        if pattern.name.startswith("api-") and not pattern.name[4:].startswith(skipped):
            name = {"api-file": FIRST, "api-root-file": "replication-offset-checkpoint"}.get(pattern.name, group)
            address = str(pattern.pattern).removeprefix("api/v1/")
            for part, value in {"dir_id": log_dir.id, "folder": folder, "topic": "topic0", "name": name}.items():
                address = address.replace(f"<name:{part}>", value)
            yield f"/{prefix}{address}"


def lists_in(value, name=""):
    """Each list in the JSON, with the names that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from lists_in(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        yield name, value
        for item in value:
            yield from lists_in(item, name) if isinstance(item, dict) else ()


def rows_of(document, name):
    """The rows of the lists of this name. Their own lists are paged apart, and figures of free space may move."""
    rows = (row for found, rows in lists_in(document) if found == name for row in rows)
    flat = ({k: v for k, v in row.items() if not isinstance(v, list)} if isinstance(row, dict) else row for row in rows)
    return [json.dumps(row) for row in flat]


@pytest.mark.parametrize(
    ("shape", "count", "folder", "only", "expected"),
    [
        (
            "damage",
            60,
            "topic0-0",
            "",
            {"findings", "restart.partitions", "partitions", "rows", "segments", "unrepaired", "alone"},
        ),
        ("groups", 18, "topic0-0", ("groups", "topic0-0"), {"groups", "offsets", "usage"}),
        ("transactions", 20, "payments-0", ("transactions", "payments-0"), {"transactions", "transactions.open"}),
        ("metadata", 50, "topic0-0", "placement", {"placements.brokers.replicas"}),
    ],
)
def test_the_pages_of_each_list_together_are_the_whole(serve, monkeypatch, shape, count, folder, only, expected):
    def get(address, rows):
        for module in (tables, paging):
            monkeypatch.setattr(module, "MAX_PAGE_ROWS", rows)
        return client.get(address).json()

    monkeypatch.setattr(answers, "QUICK_SECONDS", 600)
    client, paged = serve(shape, count), set()
    checks.current(cluster := inventories.current().clusters[0])
    checks.wait(cluster, 600)
    for address in addresses("api/v1/", folder=folder):
        if not address.endswith(only) or address.endswith(FIRST):  # A file's batches have a cursor.
            continue
        asked = f"{address}?now=1800000000000"
        whole, first = get(asked, 10**6), get(asked, ROWS)
        assert max((len(rows) for _, rows in lists_in(first)), default=0) <= ROWS, address
        is_flat = address.endswith("placement")
        for name in {name for name, rows in lists_in(whole) if len(rows) > ROWS}:
            rows, page = rows_of(first, name), first
            while following := (page["paging"] if is_flat else page["paging"][name])["next"]:
                page = get(following, ROWS)
                rows += rows_of(page, name)
            assert Counter(rows) == Counter(rows_of(whole, name)), (address, name)
            paged.add(name)
    assert paged >= expected


def test_no_page_waits_for_the_metadata_log_or_says_what_it_does_not_know(serve, monkeypatch):
    def held(*arguments, **named):
        assert threading.current_thread() is not threading.main_thread(), "a request replays the metadata log"
        go_on.wait(600)
        return real(*arguments, **named)

    go_on, real = threading.Event(), metadata.MetadataReader.load
    monkeypatch.setattr(metadata.MetadataReader, "load", held)
    monkeypatch.setattr(pacing, "PAGE_SECONDS", 0)
    client = serve("transactions", 2)
    pages = [address.replace("/check", "/doctor").replace("/overview", "/") for address in addresses()]
    try:
        for address in (*pages, "/search?topic=topic0", "/find?q=topic"):
            response = client.get(address)
            assert response.status_code in (200, 302), address
            assert not any(claim in response.text for claim in ("No groups", "No damage", "Nothing needs", "No trans"))
        assert ">JSON</a>" not in client.get("/doctor/rescue").text
        assert all(word in client.get("/transactions").text for word in ("data-filling", "Reading the metadata log"))
    finally:
        go_on.set()
    while "data-filling" in (text := client.get("/transactions").text):
        for job in jobs.recent("answer", limit=50):
            jobs.wait(job, 600)
    assert "2 transactions hang" in text or "2 open transactions" in text


def test_a_large_answer_gives_way_to_one_that_is_being_worked_out(serve, rf, monkeypatch):
    def ask(key, work):
        return answers.answer(rf.get("/"), "A question", key, work)[1]

    def large(_):
        go_on.wait(600)
        return [None] * 100_000

    serve("partitions", 20)
    monkeypatch.setattr(answers, "QUICK_SECONDS", 0)
    monkeypatch.setattr(answers, "_KEEP_SECONDS", 3600)
    asked = []
    for key in ("oldest", "newer", "at work"):
        go_on = threading.Event()
        asked.append(ask(key, large))
        kept = [job.pk in answers._results for job in asked]
        go_on.set()
        jobs.wait(asked[-1], 600)
    assert kept == [False, True, False]

    go_on = threading.Event()
    alone = answers.answer(rf.get("/"), "A plan", "alone", large, alone=True)[1]
    assert not any(job.pk in answers._results for job in asked)
    go_on.set()
    jobs.wait(alone, 600)


def test_other_jobs_pause_while_the_files_are_counted(monkeypatch):
    def pauses():
        with mock.patch("time.sleep", side_effect=InterruptedError) as sleep, suppress(InterruptedError):
            pacing.give_way()
        return sleep.called

    def count(cluster, progress):
        with ThreadPoolExecutor(1) as other_job:
            return pauses(), other_job.submit(pauses).result()

    monkeypatch.setattr(totals, "count", count)
    monkeypatch.setattr(pacing, "_turn", threading.local())
    assert totals.count_now(mock.Mock(log_dirs=[]), None) == (False, True)
