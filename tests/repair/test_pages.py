"""The Repair and Compare pages, and their twins under /api/v1/."""

import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from tests.conftest import copy_sparse
from tests.forecast import harm
from tests.repair.nodes import contents, logs, shred

API = "/api/v1/doctor/repair"


def settled(client, address):
    """A busy machine turns any answer into a job."""
    while (response := client.get(address)).status_code == 202:
        pass
    assert response.status_code == 200, response.content
    return response.json()


@pytest.fixture
def damaged(node):
    return node("unclean", "plain-0").harm("plain-0", shred(90, 4))


def test_the_plan_is_the_commands(browse, damaged, segscope):
    shown = settled(browse(damaged.root), f"{API}?allow_loss=1")
    printed = json.loads(segscope("repair", damaged.root, "--allow-loss", "--json").stdout)
    assert shown["steps"] and all(shown[key] == printed[key] for key in ("id", "steps", "unrepaired", "partitions"))


def test_a_real_directory_needs_the_flag_a_confirmation_and_the_plan_that_was_shown(browse, damaged):
    before, address = contents(damaged.root), f"{API}?allow_loss=1"
    client = browse(damaged.root)
    form = {"plan": settled(client, address)["id"], "confirm": "1"}
    assert client.post(address, form).status_code == client.post(f"{API}/undo", form).status_code == 403

    client = browse(damaged.root, allow_repair=True)
    for asked, sent, code in [
        (address, {"plan": form["plan"]}, "unconfirmed"),
        (address, {"confirm": "1"}, "bad-value"),
        (API, form, "changed"),
        (f"{address}&broker=7", form, "unknown-broker"),
        (f"{API}/undo", {"backup": "..", "confirm": "1"}, "not-found"),
    ]:
        assert client.post(asked, sent).json()["error"]["code"] == code
    assert contents(damaged.root) == before

    assert client.post(address, form).json()["succeeded"]
    after = settled(client, address)
    assert after["steps"] == [] and [each["status"] for each in after["backups"]] == ["done"]
    assert client.post(f"{API}/undo", {"backup": after["backups"][0]["name"]}).status_code == 400
    assert client.post(f"{API}/undo", {"backup": after["backups"][0]["name"], "confirm": "1"}).json()["restored"]
    assert contents(damaged.root) == before


def test_a_digest_stands_in_for_a_replica(browse, node, damaged, segscope, tmp_path):
    other = node("unclean", "plain-0", name="other").harm("plain-0", harm.remove(harm.log(120, "*")))
    segscope("digest", other.root, "--topic", "plain", "--out", tmp_path / "other.digest")
    client, address = browse(damaged.root), "/api/v1/doctor/compare"
    assert settled(client, address)["partitions"] == []
    refused = client.post(address, {"digest": SimpleUploadedFile("notes.txt", b"[")}).json()["error"]
    assert refused["message"].startswith("notes.txt: not valid JSON")

    client.post(address, {"digest": SimpleUploadedFile("other.digest", (tmp_path / "other.digest").read_bytes())})
    (compared,) = settled(client, address)["partitions"]
    assert (compared["status"], compared["first_difference"]) == ("damaged", 102)
    assert [(each["whole"], each["ahead"]) for each in compared["replicas"]] == [(False, True), (True, False)]
    client.post(address, {"forget": "other.digest"})
    assert settled(client, address)["partitions"] == []


def test_a_sandbox_is_repaired_and_undone_in_a_browser(live, page, demo, tmp_path):
    home = tmp_path / "home"
    box = copy_sparse(demo, home / "sandboxes" / "demo")
    damaged, whole = (next(box.glob(f"broker-{broker}/*/orders-1")) for broker in (2, 3))
    before, server = logs(damaged), live(home=home)
    patience = {"timeout": 120_000}

    page.goto(server.link)
    page.goto(f"{server.url}/doctor/compare")
    expect(page.get_by_text("Damaged: broker 2")).to_be_visible(**patience)
    page.get_by_role("link", name="the repair plan").click()
    expect(page.get_by_text(re.compile(r"Copy offsets .* from"))).to_be_visible(**patience)
    page.get_by_label("Copy from the other replicas").uncheck()
    expect(page.get_by_text("Flip bit 2")).to_be_visible(**patience)
    expect(page.locator(".offsets .unreadable")).to_have_count(1)

    page.get_by_role("button", name="Repair in place").click()
    expect(page.get_by_role("heading", name="Repaired, in 1 step")).to_be_visible(**patience)
    assert logs(damaged) == logs(whole) != before
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("heading", name="The repair is undone")).to_be_visible(**patience)
    assert logs(damaged) == before
