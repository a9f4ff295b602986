"""The Lab as a speaker clicks through it."""

import re

import pytest
from playwright.sync_api import expect

from segments.disk.sandbox import read_state
from segments.engine.creation import create_sandbox
from segments.engine.producer import ProducerRecord
from segments.engine.sandbox import open_sandbox
from segments.units import DAY
from tests.support.browser import follow, settle

pytestmark = pytest.mark.browser


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).first.click()
    settle(page)


def operate(page, label, **fields):
    click(page, "link", label)
    expect(page.locator("#action button")).to_have_text(label)
    for name, value in fields.items():
        page.fill(f"#action [name={name}]", value)
    page.click("#action button")
    return page.locator("#last-run")


def test_produce_roll_retention_chart_batch_hex(page, live):
    page.goto(live().link)
    click(page, "link", "Lab")
    expect(operate(page, "Create a topic", new_topic="talk", partitions="1")).to_contain_text("talk")
    expect(operate(page, "Produce", num_records="100")).to_contain_text("Wrote 100 records to talk")
    expect(operate(page, "Roll")).to_contain_text("00000000000000000100.log")
    operate(page, "Move the clock", advance="6d")
    expect(page.locator("#last-run")).to_contain_text("6 days")
    expect(operate(page, "Produce", num_records="200")).to_contain_text("Wrote 200 records")

    page.locator("#stop").fill("7")
    expect(page.locator("#tried-words")).to_contain_text("1 segment would go")
    click(page, "button", "Set retention.ms to this")
    expect(page.locator("#lanes a.doomed")).to_have_count(1)
    expect(operate(page, "Run retention")).to_contain_text("00000000000000000000.log.deleted")
    expect(page.locator("#lanes .lane-track .lingering")).to_have_count(1)

    page.locator("#lanes a.active").click()
    expect(page.locator("h1")).to_contain_text("00000000000000000100.log")
    page.goto(page.url.replace(".log", ".index"))
    settle(page)
    page.locator(".chart .points .point").nth(2).click(force=True)
    expect(page).to_have_url(re.compile(r"100\.log\?.*position=[1-9]"))
    settle(page)
    page.get_by_text("baseOffset", exact=True).first.click()
    expect(page.locator(".hex .lit")).to_have_count(2 * 8)  # as digits and as text


def test_a_scenario_is_stepped_by_key(page, live, home_with_demo):
    page.goto(live(home=(home := home_with_demo())).url + "/lab/scenarios")
    click(page, "button", "Start: Retention deletes whole segments")
    expect(page.locator("#lanes a.doomed")).to_have_count(2)
    expect(page.locator(".result")).to_have_count(12)
    total = page.locator(".lane-sum").inner_text().splitlines()[0]
    page.keyboard.press("ArrowRight")
    expect(page.locator("#lanes .lane-track .lingering")).to_have_count(2)
    expect(page.locator(".observed")).to_contain_text(f"still take {total}")
    expect(page.locator(".lane-sum")).to_contain_text(total)
    settle(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#lanes a.doomed")).to_have_count(2)

    # A change by hand is named, a step that it spoils is answered in place, and it is discarded only after a question.
    follow(page, "/lab/scenarios/hanging-transaction")
    click(page, "button", "Start")
    click(page, "button", "Next step")
    expect(page.locator(".result")).to_have_count(2)
    with open_sandbox(home / "sandboxes/scenario-hanging-transaction") as box:
        box.abort_hanging("orders", 0, 17)
    click(page, "button", "Next step")
    expect(page.locator("form .notice.error")).to_contain_text("Step 3 no longer applies")
    expect(page.locator("#changed-by-hand")).to_contain_text("1 run")
    click(page, "button", "Play it again from the start, up to step 3")
    expect(page.locator("dialog:modal")).to_contain_text("scenario-hanging-transaction?")
    click(page, "button", "Discard and play again")
    expect(page.locator("[aria-current=step]")).to_contain_text("Abort it by hand")
    expect(page.locator(".notice")).to_have_count(0)


def test_typing_survives_the_command_follows_it_and_a_double_click_deletes_once(page, live, home_with_demo):
    demo = (home := home_with_demo()) / "sandboxes/demo"
    page.goto(live(home=home).url + "/lab?topic=payments&action=alter-topic")
    settings, copy = page.locator("#action [name=settings]"), page.locator("[data-command-of] button:enabled")
    for typed in ("retention.ms=5", "retention.m=6"):
        settings.fill(typed)
        if typed.endswith("6"):  # what the server has refused is the user's work too
            page.click("#action button")
            expect(page.locator(".field-error")).to_be_visible()
        clock = page.locator(".lab-clock").inner_text()
        click(page, "button", "+1 minute")
        expect(page.locator(".lab-clock")).not_to_have_text(clock)
        expect(settings).to_have_value(typed)
        expect(copy).to_have_attribute("data-copy", re.compile(f"payments --add-config {typed}$"))

    operate(page, "Perf test", num_records="10000000", throughput="2000")
    expect(page.locator(".job")).to_contain_text("Perf test: payments in Demo")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.fill("#action [name=record_size]", "77")
    page.locator("#stop").fill("0")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#last-run")).to_contain_text("Cancelled")
    expect(page.locator("#action [name=record_size]")).to_have_value("77")
    expect(copy).to_have_attribute("data-copy", re.compile("--record-size 77"))
    expect(page.locator("#tried-words")).to_contain_text("1 minute")

    click(page, "link", "Delete the topic")
    expect(page.locator("#action")).to_contain_text("log.segment.delete.delay.ms, which is 1 minute")
    before = {topic.name for topic in read_state(demo).topics}
    page.dblclick("#action button")
    expect(page.locator("dialog:modal")).to_contain_text("Delete the topic payments in the sandbox Demo?")
    settle(page)
    page.get_by_role("button", name="Delete payments").dblclick()
    expect(page.locator("#last-run")).to_contain_text("Deleted topic payments")
    assert {topic.name for topic in read_state(demo).topics} == before - {"payments"}


def test_the_chart_shows_every_segment_and_a_lane_its_partition(page, live, tmp_path):
    topic = "a-name-that-is-much-too-long-for-the-title-of-its-lane"
    create_sandbox(tmp_path / "box")
    with open_sandbox(tmp_path / "box") as box:
        box.create_topic(topic, 2, configs={"retention.ms": DAY})
        for wait in (400 * DAY, 1000, 2 * DAY, 1000):
            for partition in (0, 1):
                box.produce(topic, [ProducerRecord(None, b"v", partition=partition)])
            box.roll(topic)
            box.advance_clock(wait, jobs=False)
    page.goto(live(tmp_path / "box").url + "/lab")
    settle(page)
    expect(page.locator("#tried-words")).to_contain_text("6 segments")
    plot = page.locator("#tried .nsewdrag").bounding_box()
    columns = page.locator("#tried .bars .point path").evaluate_all(
        "(all) => all.map((each) => each.getBoundingClientRect())"
    )
    assert len(columns) == 8
    for column in columns:
        assert column["width"] > 20 and plot["y"] < column["y"] < plot["y"] + plot["height"] - 3
    title = page.locator(".lane-title a").last
    assert title.text_content().endswith("-1") and title.evaluate("(link) => link.scrollWidth <= link.clientWidth")
