import re
import time

import pytest

from inspector.presentation import answers as slow
from inspector.services import jobs
from tests.support.browser import confirmed, settle
from tests.support.plain_logs import FIRST, NOW, commit, overrun, write_broker, write_log, write_segments


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """On a busy machine, any answer would turn into a job."""
    monkeypatch.setattr(slow, "QUICK_SECONDS", 600)


@pytest.mark.parametrize(
    ("address", "command"), [("groups", "groups"), ("transactions", "transactions"), ("history", "metadata")]
)
def test_the_api_serves_the_commands_json(browse, ask, cluster, address, command):
    timed = ["--now", "1798178305267"] if command == "transactions" else []
    served = browse(cluster).get(f"/api/v1/{address}?now=1798178305267").json()
    assert served.pop("paging") and served == ask(command, cluster, *timed)


def test_every_page_opens_on_every_set_of_the_corpus(browse, corpus):
    for folder in sorted(corpus.iterdir()):
        client = browse(folder)
        for address in ("/groups", "/transactions", "/history", "/retention", "/capacity", "/placement", "/configs"):
            assert client.get(address).status_code == 200, (folder, address)


def test_names_stay_text_and_any_name_has_an_address(browse, tmp_path):
    write_log(tmp_path / "__consumer_offsets-0", commit(1, "<script>a/b\x1b</script>", "<img src=x>"), commit(1, ""))
    client = browse(tmp_path)
    for address in ("/groups", "/groups/~3Cscript~3Ea~2Fb~1B~3C~2Fscript~3E", "/groups/~"):
        response = client.get(address)
        assert response.status_code == 200
        assert not any(raw in response.content for raw in (b"<script>a", b"<img src=x", b"\x1b"))
    assert client.get("/groups/nobody").status_code == 404


@pytest.mark.kafka
def test_a_hanging_transaction_comes_first_with_its_command(browse, written):
    text = browse(written).get("/transactions").content.decode()
    assert "4 transactions hang" in text and "abort --topic forgotten --partition 0 --start-offset 2" in text


def test_a_bad_filter_gets_a_message_beside_its_field(browse, cluster):
    client = browse(cluster)
    response = client.get("/history?since=soon")
    assert response.status_code == 400 and b'id="id_since_error"' in response.content
    assert client.get("/api/v1/history?partition=x").json()["error"]["code"] == "bad-value"


def test_a_slow_answer_becomes_a_job_that_can_be_cancelled_and_started_again(browse, copy_of, monkeypatch):
    def dawdle(progress, total):
        while held:
            progress(0, None, "")
            time.sleep(0.01)
        return lambda size: None

    held, client = True, browse(copy_of())
    monkeypatch.setattr(slow, "QUICK_SECONDS", -1)
    monkeypatch.setattr("inspector.views.groups.counting", dawdle)
    while b"group coordinators" not in (text := client.get("/groups").content):  # the metadata log comes first
        jobs.wait(jobs.latest("answer"), 60)
    assert b"Cancel" in text and b"Partition folders" in text and b"No groups" not in text
    job = jobs.latest("answer")
    jobs.cancel(job.pk)
    jobs.wait(job, 60)
    assert b"Start again" in client.get("/groups").content
    client.get(f"/groups?again={job.pk}")
    held = False
    jobs.wait(jobs.latest("answer"), 60)
    text = client.get(f"/groups?again={job.pk}").content
    assert b"billing-service" in text and b"Read again" in text


@pytest.mark.browser
def test_from_a_group_to_its_transaction_and_through_the_history(live, page, cluster):
    page.goto(live(cluster).link)
    page.get_by_role("link", name="Groups", exact=True).click()
    page.locator(".chart .bars .point").first.wait_for()
    page.get_by_role("link", name="payment-settler").click()
    page.get_by_text("A commit of 193").wait_for()
    page.get_by_role("link", name="open transaction").click()
    page.get_by_text("No transaction hangs").wait_for()
    page.get_by_role("link", name="History", exact=True).click()
    page.locator(".chart .scatterlayer .point").first.wait_for()
    page.get_by_label("Topic", exact=True).fill("tmp-migration")
    page.get_by_role("button", name="Filter").click()
    page.get_by_text("Topic tmp-migration was deleted").wait_for()
    settle(page)
    assert "topic=tmp-migration" in page.url


def _text(client, address, status=200):
    response = client.get(address)
    assert response.status_code == status, address
    return response.content.decode()


@pytest.mark.parametrize(
    ("address", "command"),
    [
        ("retention?retention_ms=10s", "retention --dry-run --config retention.ms=10000 --now 1798178305267"),
        ("configs?topic=orders", "configs --describe --topic orders"),
        ("placement?group=search-indexer", "placement --group search-indexer"),
    ],
)
def test_the_api_serves_the_json_of_the_other_commands(browse, ask, cluster, address, command):
    name, *flags = command.split()
    served = browse(cluster).get(f"/api/v1/{address}&now=1798178305267").json()
    served.pop("paging", None)
    assert served == ask(name, cluster, *flags)


def test_long_lists_come_in_pages(browse, cluster):
    client = browse(cluster)
    for address, key in (("retention?limit=7", "segments"), ("capacity?partitions.limit=7", "partitions")):
        served = client.get(f"/api/v1/{address}").json()
        assert len(served[key]) == 7 < served["paging"][key]["total"]
    served = client.get("/api/v1/placement?brokers=2&partitions=3&replication_factor=1&limit=1&page=2").json()
    assert [len(each["replicas"]) for each in served["placements"][0]["brokers"]] == [1, 0]
    assert _text(client, "/placement?brokers=500&partitions=10000").count('class="chip') < 5000


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("/retention?retention_ms=soon", "id_retention_ms_error"),
        ("/retention?config=retention.mss%3D1", "The nearest name is retention.ms"),
        ("/capacity?local_retention=x", "id_local_retention_error"),
        ("/placement?brokers=0", "id_brokers_error"),
    ],
)
def test_a_bad_what_if_keeps_the_page_and_explains_itself(browse, tmp_path, address, said):
    assert said in _text(browse(write_segments(tmp_path / "t-0", [NOW])), address, 400)


def test_whole_segments_are_read_only_on_request(browse, tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.views.retention.READ_BUDGET", 100)
    overrun(write_segments(write_broker(tmp_path, {"log.cleanup.policy": "compact"}) / "t-0", [NOW], [NOW]) / FIRST)
    client = browse(tmp_path)
    for address in ("/retention", re.search(r'"(/[^"]*/t-0/retention)', _text(client, "/retention"))[1]):
        assert "Read them too" in (text := _text(client, address)) and "A damaged batch stops" not in text
        assert "A damaged batch stops" in _text(client, f"{address}?deep=1")


def test_pasted_settings_reach_every_page_until_they_are_forgotten(browse, tmp_path):
    write_segments(write_broker(tmp_path, {}) / "t-0", [NOW])
    client = browse(tmp_path)

    def action():
        return client.get("/api/v1/retention").json()["segments"][0]["action"]

    assert "Assumed" in _text(client, "/configs?topic=t") and action() == "delete"
    assert client.post("/configs", {"text": "hello"}).status_code == 400
    assert client.post("/configs", {"text": "Configs for topic 't' are retention.ms=-1"}).status_code == 302
    assert "no limit" in _text(client, "/configs?topic=t") and action() == "keep"
    confirmed(client, "/configs", {"forget": "1"})
    assert action() == "delete"


@pytest.mark.browser
def test_from_a_blocker_through_a_what_if_to_capacity_and_placement(live, page, cluster):
    page.goto(live(cluster).link)
    page.get_by_role("link", name="Retention", exact=True).first.click()
    page.get_by_text("A timestamp from the future blocks it").wait_for()
    page.get_by_role("link", name="sensor-readings-0").first.click()
    page.get_by_text("The age of each segment").wait_for()
    assert page.locator(".tall .fate.goes").count() == 0
    page.get_by_label("retention.bytes").fill("20KiB")
    page.get_by_role("button", name="Show what would go").click()
    page.locator(".tall .fate.goes").first.wait_for()
    page.get_by_role("link", name="Capacity", exact=True).click()
    page.get_by_text("The days ahead").wait_for()
    page.locator(".chart .bars .point").first.wait_for()
    page.get_by_label("retention.ms").fill("1h")
    page.get_by_role("button", name="Work it out").click()
    page.locator("a[href*='/retention?'][href*='retention_ms=1h']").first.click()
    page.wait_for_url("**/retention?*")
    assert page.get_by_label("retention.ms").input_value() == "1h"
    page.get_by_role("link", name="Placement", exact=True).click()
    page.get_by_label("Partitions", exact=True).fill("6")
    page.get_by_role("button", name="Draw").click()
    page.get_by_text("Two replicas on one broker").wait_for()
    settle(page)


def test_whatever_has_a_folder_has_a_settings_page(browse, cluster):
    client = browse(cluster)
    text = _text(client, "/configs?topic=__cluster_metadata")
    assert "metadata.max.retention.ms" in text and "cleanup.policy" not in text and "Assumed" not in text
    assert "Assumed" in _text(client, "/configs?topic=tmp-migration")
    assert client.get("/configs?topic=nothing").status_code == 404
