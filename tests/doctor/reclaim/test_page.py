"""The Doctor's page that makes room, and the ways that lead to it."""

import json
import os
import re
import shlex

import pytest
from playwright.sync_api import expect

from segments.lab.scenarios.outcome import log_shape
from segments.lab.scenarios.player import go_to
from tests.support.crawl import settled
from tests.support.damage.harm import log
from tests.support.damage.nodes import contents, logs

API = "/api/v1/doctor/reclaim"


@pytest.fixture
def made(node, full):
    made = node("clean", "aged-0")
    full(made.root / "a")
    return made


def test_the_plan_is_the_commands_and_is_carried_out_only_as_shown(browse, made, run):
    client, address, before = (
        browse(made.properties, allow_repair=True),
        f"{API}?bytes=9KB&allow_loss=1",
        contents(made.root),
    )
    shown = settled(client, address)
    printed = json.loads(run("reclaim", made.properties, "--bytes", "9KB", "--allow-loss", "--json").stdout)
    assert len(shown["steps"]) == 3 and all(
        shown[key] == printed[key] for key in ("id", "steps", "partitions", "moves")
    )

    for target, fields, code in (
        (address, {"plan": shown["id"]}, "unconfirmed"),
        (address.replace("9KB", "1GB"), {"plan": shown["id"], "confirm": 1}, "changed"),
        (f"{API}?bytes=lots", {"plan": shown["id"], "confirm": 1}, "bad-value"),
    ):
        assert client.post(target, fields).json()["error"]["code"] == code and contents(made.root) == before
    done = client.post(address, {"plan": shown["id"], "confirm": 1}).json()
    assert done["succeeded"] and min(logs(made.folder("aged-0"))) == log(90)
    assert not settled(client, "/api/v1/doctor/repair")["backups"]
    (backup,) = settled(client, address)["backups"]
    undone = client.post("/doctor/repair/undo", {"backup": backup["name"], "confirm": 1})
    assert undone["Location"].startswith("/doctor/reclaim") and contents(made.root) == before


def test_a_server_on_the_full_disk_deletes_for_good_only_when_told(browse, node, full, tmp_path):
    made = node("clean", "aged-0")
    full(tmp_path.parent)
    client = browse(made.properties, allow_repair=True)
    fields = {"plan": settled(client, f"{API}?bytes=1")["id"], "confirm": 1}
    assert "Keep no backup" in client.get("/doctor/reclaim?bytes=1").text
    assert client.post(f"{API}?bytes=1", fields).json()["error"]["code"] == "bad-backup"
    assert client.post(f"{API}?bytes=1", fields | {"no_backup": 1}).json()["backup"] is None
    assert min(logs(made.folder("aged-0"))) == log(30)


def test_check_and_explain_lead_to_it(browse, made, run, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda path: os.statvfs_result((4096, 4096, 2560, 0, 0, 99, 9, 9, 0, 255)))
    step = json.loads(run("check", made.properties, "--json").stdout)["verdict"]["next_step"]
    command = re.search(r"`segscope (reclaim .*?)`", step)[1]
    assert json.loads(run(*shlex.split(command), "--json").stdout)["wanted_bytes"] == 1 << 20
    error = "java.io.IOException: No space left on device"
    assert command in run("explain", made.properties, "--error", error).stdout.decode()

    client = browse(made.properties)
    settled(client, "/api/v1/check")
    assert 'primary" href="/doctor/reclaim' in client.get("/doctor").text
    address = client.post("/doctor/explain", {"error": error})["Location"]
    settled(client, f"/api/v1{address}")
    assert 'button" href="/doctor/reclaim' in client.get(address).text


def test_the_scenario_takes_what_is_expired_and_then_what_is_read(tmp_path):
    shapes = []
    for number in range(1, 5):
        observed = go_to(tmp_path / "story", "full-disk", number).observed
        shapes.append(log_shape(tmp_path / "story", "orders"))
    filled, expired, lossy, started = shapes
    assert 0 == filled.start < expired.start < lossy.start == started.start and filled.end == started.end == 280
    assert sum(filled.sizes) > sum(expired.sizes) > sum(filled.sizes) / 2 and sum(lossy.sizes) <= sum(expired.sizes) / 2
    assert f"offset {lossy.start}. invoicing loses {max(0, lossy.start - 200)} unread" in observed[2]


@pytest.mark.full
def test_in_a_browser(live, page, tmp_path):
    box = tmp_path / "home" / "sandboxes" / "story"
    go_to(box, "full-disk", 1)
    before, server = log_shape(box, "orders"), live(box)
    page.goto(server.link)
    page.get_by_role("link", name="Doctor", exact=True).click()
    page.get_by_role("link", name="Make room").click()
    expect(page.get_by_role("heading", name="loses no record that Kafka would keep")).to_be_visible()
    page.get_by_label("Free", exact=True).fill("1 MiB")
    page.get_by_role("button", name="Plan", exact=True).click()
    page.get_by_role("link", name="Plan with loss").click()
    expect(page.get_by_role("cell", name="invoicing", exact=True)).to_be_visible()
    page.get_by_role("button", name="Reclaim in place").click()
    page.get_by_role("button", name="Carry out the reclaim").click()
    expect(page.get_by_role("heading", name=re.compile("^Freed"))).to_be_visible()
    assert log_shape(box, "orders").sizes == before.sizes[-1:]
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Undo the reclaim").click()
    expect(page.get_by_role("heading", name="The reclaim is undone")).to_be_visible()
    assert log_shape(box, "orders") == before
