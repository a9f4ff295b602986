import time

import pytest

from inspector.web import answers as slow
from inspector.web import jobs
from tests.answers.logs import commit, write_log
from tests.browser.harness import settle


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
        for address in ("/groups", "/transactions", "/history"):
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
    assert "5 transactions hang" in text and "abort --topic forgotten --partition 0 --start-offset 2" in text


def test_a_bad_filter_gets_a_message_beside_its_field(browse, cluster):
    client = browse(cluster)
    response = client.get("/history?since=soon")
    assert response.status_code == 400 and b'id="id_since_error"' in response.content
    assert client.get("/api/v1/history?partition=x").json()["error"]["code"] == "bad-value"


def test_a_slow_answer_becomes_a_job_that_can_be_cancelled_and_started_again(browse, copy_of, monkeypatch):
    def dawdle(progress, total):
        while held:
            progress()
            time.sleep(0.01)
        return lambda size: None

    held, client = True, browse(copy_of())
    monkeypatch.setattr(slow, "QUICK_SECONDS", -1)
    monkeypatch.setattr(slow, "_reporting", dawdle)
    assert b"Cancel" in client.get("/groups").content
    job = jobs.latest("answer")
    jobs.cancel(job.pk)
    jobs.wait(job, 60)
    assert b"Start again" in client.get("/groups").content
    held = False
    client.get(f"/groups?again={job.pk}")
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
