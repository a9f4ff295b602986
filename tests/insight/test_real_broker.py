"""A real broker judges our commands' text, what we make of its tools' output, and retention's predictions."""

import re
import shutil
import time
from pathlib import Path

import pytest

from segments.disk.discovery import discover
from segments.insight.settings.pasted_text import parse_pasted
from segments.insight.settings.sources import Settings
from tests.support.oracle.broker import PATIENCE, Broker
from tests.support.oracle.kafka import TOOLS, need_kafka
from tests.support.plain_logs import FIRST, overrun

pytestmark = pytest.mark.kafka

STATIC = {
    "log.retention.hours": 96,
    "log.segment.delete.delay.ms": 3_600_000,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
    "log.cleaner.backoff.ms": 3_600_000,
}
# Kafka's tool and its arguments, then ours.
QUESTIONS = {
    "list": ("topics --list",) * 2,
    "describe": ("topics --describe",) * 2,
    "overrides": ("topics --describe --topics-with-overrides",) * 2,
    "topics": ("configs --describe --entity-type topics",) * 2,
    "topics-all": ("configs --describe --entity-type topics --all",) * 2,
    "broker": ("configs --describe --entity-type brokers --entity-name 1",) * 2,
    "defaults": ("configs --describe --entity-type brokers --entity-default",) * 2,
    "groups": ("groups --list",) * 2,
    "groups-state": ("groups --list --state",) * 2,
    "groups-type": ("groups --list --type --state",) * 2,
    "offsets": ("groups --describe --group billing",) * 2,
    "members": ("groups --describe --group billing --members",) * 2,
    "state": ("groups --describe --group billing --state",) * 2,
    "ids": ("transactions list", "transactions --list"),
}


def _question(name, words):
    tool, *arguments = words.split()
    return f"{name}={','.join([TOOLS[tool], *arguments])}"


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A broker that `Operator.java` has filled. Kafka's answers lie in its `work` folder."""
    root = tmp_path_factory.mktemp("operated")
    with Broker(need_kafka(), [root / "logs"], root / "work", STATIC) as broker:
        broker.format()
        broker.start()
        questions = [_question(name, theirs) for name, (theirs, _) in QUESTIONS.items()]
        broker.kafka.run(Path(__file__).with_name("java") / "Operator.java", broker.address, broker.work, *questions)
        # The tools saw the broker up, and a stop takes its leaderships away.
        shutil.copytree(root / "logs", root / "seen" / "logs", ignore=shutil.ignore_patterns("*index"))
        properties = broker.properties.read_text().replace(str(root / "logs"), "logs")
        (root / "seen" / "server.properties").write_text(properties)
        broker.stop()
        yield broker


def _both(say, stopped, name):
    command, *flags = QUESTIONS[name][1].split()
    return say(command, stopped.work.parent / "seen", *flags).out, (stopped.work / name).read_text()


@pytest.mark.parametrize("name", ["list", "broker", "defaults", "groups", "offsets"])
def test_the_text_is_kafkas(say, stopped, name):
    ours, theirs = _both(say, stopped, name)
    assert ours == theirs


@pytest.mark.parametrize("name", ["groups-state", "groups-type", "members", "state"])
def test_the_text_is_kafkas_with_more_columns_at_most(say, stopped, name):
    ours, theirs = _both(say, stopped, name)
    for our_line, their_line in zip(ours.splitlines(), theirs.splitlines(), strict=True):
        assert our_line.startswith(their_line.rstrip())


def test_transactional_ids_have_kafkas_columns_first(say, stopped):
    ours, theirs = _both(say, stopped, "ids")
    assert [line.split()[:4] for line in ours.splitlines()] == [line.split() for line in theirs.splitlines()]


@pytest.mark.parametrize("name", ["describe", "overrides"])
def test_topics_are_described_as_kafka_does_but_for_its_hash_order(say, stopped, name):
    def lines(text):
        parts = (line.partition("Configs: ") for line in text.splitlines())
        return sorted((head, sorted(configs.split(","))) for head, _, configs in parts)

    ours, theirs = _both(say, stopped, name)
    assert lines(ours) == lines(theirs) and len(lines(ours)) >= 18


@pytest.mark.parametrize("name", ["topics", "topics-all"])
def test_settings_are_described_as_kafka_does_and_hours_get_their_source(say, stopped, name):
    ours, theirs = _both(say, stopped, name)
    hours = "STATIC_BROKER_CONFIG:log.retention.hours=96, DEFAULT_CONFIG:log.retention.hours=168"
    assert hours in ours
    ours = ours.replace(f", {hours}", "").replace(hours, "")
    assert sorted(re.split(r"\n(?! )", ours)) == sorted(re.split(r"\n(?! )", theirs))


@pytest.mark.parametrize(
    ("names", "has_properties"),
    [(["topics-all"], False), (["describe"], True), (["topics", "broker", "defaults"], True)],
)
def test_pasted_output_stands_in_for_the_metadata_log(stopped, tmp_path, names, has_properties):
    seen, pasted = stopped.work.parent / "seen", None
    bare = shutil.copytree(seen, tmp_path / "bare", ignore=shutil.ignore_patterns("__cluster_metadata-0"))
    if not has_properties:
        (bare / "server.properties").unlink()
    for name in names:
        pasted = parse_pasted((stopped.work / name).read_bytes(), pasted)
    told, true = Settings(discover([bare]).one_cluster(), pasted), Settings(discover([seen]).one_cluster())
    assert len(pasted.topics) == 18
    for topic in pasted.topics:
        assert told.log_config(topic) == true.log_config(topic)
        assert not told.is_assumed(topic)


def _bases(folder):
    return sorted(int(log.stem) for log in folder.glob("*.log"))


def test_the_first_check_and_the_cleaner_do_what_was_predicted(ask, stopped):
    logs = stopped.log_dirs[0]
    with (logs / "padded-0" / FIRST).with_suffix(".timeindex").open("ab") as index:
        index.write(bytes(120))
    overrun(logs / "uncleanable-0" / "00000000000000000001.log")
    foreseen = ask("retention", stopped.properties, "--dry-run")
    rows = [row for row in foreseen["segments"] if not row["topic"].startswith("__")]
    doomed = {(row["topic"], row["base_offset"]): row["rule"] for row in rows if row["action"] == "delete"}
    assert set(doomed.values()) == {"time", "size", "log-start-offset"}
    assert {(each["topic"], each["code"], each["offset"]) for each in foreseen["blockers"]} == {
        ("micros", "future-timestamp", 1),
        ("seconds", "timestamp-in-seconds", 0),
        ("unordered", "unordered-timestamps", 0),
        ("padded", "padded-time-index", 0),
        ("quiet", "quiet-partition", 0),
        ("uncleanable", "uncleanable-batch", 1),
        ("compacted", "cleaner-stalled", 0),
    }
    assert {each["topic"] for each in foreseen["compaction"] if each["due"]} == {"compacted", "uncleanable"}

    stopped.settings |= {
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 200,
        "log.cleaner.backoff.ms": 200,
    }
    stopped.start()
    assert stopped.wait_for("Marking its partition (uncleanable-0) as uncleanable")
    assert stopped.wait_for("cleaned log compacted-0")
    deadline = time.monotonic() + PATIENCE
    while any(base in _bases(logs / f"{topic}-0") for topic, base in doomed):
        assert time.monotonic() < deadline, "Kafka kept what we said would go"
        time.sleep(0.2)
    time.sleep(1)  # a few more checks, in which nothing else may go
    stopped.stop()

    gone = {(row["topic"], row["base_offset"]) for row in rows} - {
        (topic, base) for topic in {row["topic"] for row in rows} for base in _bases(logs / f"{topic}-0")
    }
    assert {each for each in gone if each[0] != "compacted"} == set(doomed)
    after = ask("retention", stopped.properties, "--dry-run")
    assert not [row for row in after["segments"] if row["action"] == "delete"]
    cleaned = {each["topic"]: each["first_dirty_offset"] for each in after["compaction"]}
    assert (cleaned["compacted"], cleaned["too-young"], cleaned["uncleanable"]) == (3, 0, 0)
