"""`topics` and `configs` on real directories, and pasted settings."""

import os
import textwrap

import pytest

from segments.errors import FormatError
from segments.insight.settings.pasted_text import parse_pasted
from tests.support.plain_logs import DAY, NOW, write_broker, write_segments

SOURCES = {
    "DYNAMIC_TOPIC_CONFIG": "topic",
    "DYNAMIC_DEFAULT_BROKER_CONFIG": "cluster",
    "STATIC_BROKER_CONFIG": "static",
    "DEFAULT_CONFIG": "default",
}
OWN = "retention.ms=86400000,cleanup.policy=compact,delete"
ID = "A" * 22
ENTRIES = (
    "  retention.ms=86400000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=86400000}\n"
    "  cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, "
    "DEFAULT_CONFIG:log.cleanup.policy=delete}\n"
)
PARTITION = "\tTopic: t\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1\n"
RELEASES = {
    "configs 0.11": f"Configs for topic 't' are {OWN}\n",
    "configs 2.5": f"Dynamic configs for topic t are:\n{ENTRIES}",
    "topics 0.11": f"Topic:t\tPartitionCount:1\tReplicationFactor:2\tConfigs:{OWN}\n{PARTITION}",
    "topics 2.8": f"Topic: t\tTopicId: {ID}\tPartitionCount: 1\tReplicationFactor: 2\tConfigs: {OWN}\n{PARTITION}",
}
SAVED = {
    "plain": str.encode,
    "terminal": lambda text: f"me@kafka1:~$ bin/kafka-topics.sh --describe\n\x1b[0m{text.expandtabs()}$ ".encode(),
    "mail": lambda text: "".join(f"> {line}\r\n" for line in text.splitlines()).replace(" ", "\xa0").encode(),
    "chat": lambda text: "\n".join(["```", *(_wrapped(line) for line in text.splitlines()), "```"]).encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def _wrapped(line):
    return textwrap.fill(line, 60, break_long_words=False, break_on_hyphens=False)


def test_every_setting_of_the_live_cluster_with_its_true_source(ask, cluster, answers):
    entities = ask("configs", cluster, "--describe", "--entity-type", "topics")["entities"]
    assert [each["entity_name"] for each in entities] == sorted(answers["topics"])
    for each in entities:
        for name, theirs in answers["topics"][each["entity_name"]]["configs"].items():
            # A broker calls a value from log.retention.hours a default.
            source = "static" if (name, theirs["value"]) == ("retention.ms", "345600000") else SOURCES[theirs["source"]]
            assert (each["configs"][name]["value"], each["configs"][name]["source"]) == (theirs["value"], source)


def test_a_setting_names_what_it_overrides(ask, cluster):
    configs = ask("configs", cluster, "--describe", "--entity-type", "topics", "--entity-name", "orders")["configs"]
    overridden = [tuple(each.values()) for each in configs["retention.ms"]["overrides"]]
    assert overridden == [("static", "log.retention.hours", "96"), ("default", "log.retention.hours", "168")]


def test_without_server_properties_only_what_it_could_set_is_assumed(ask, copy_of):
    configs = ask("configs", copy_of("server.properties"), "--describe", "--topic", "web.clicks")["configs"]
    names = ("internal.segment.bytes", "retention.bytes", "retention.ms")
    assert [configs[name]["source"] for name in names] == ["topic", "cluster", "assumed"]


def test_every_topic_of_the_live_cluster(ask, cluster, answers):
    found = {
        each["topic"]: (each["topic_id"], {str(item["partition"]): item["replicas"] for item in each["partitions"]})
        for each in ask("topics", cluster, "--describe")["topics"]
    }
    assert found == {
        name: (topic["id"], {number: each["replicas"] for number, each in topic["partitions"].items()})
        for name, topic in answers["topics"].items()
    }


def test_kafkas_filters(say, cluster):
    assert say("topics", cluster, "--list", "--topic", "pay.*,refunds").out == "payments\nrefunds\n"
    assert "__" not in say("topics", cluster, "--list", "--exclude-internal").out
    lines = say("topics", cluster, "--describe", "--unavailable-partitions").out.splitlines()
    assert lines and all("Leader: none" in line for line in lines)
    assert "Did you mean 'orders'" in say("topics", cluster, "--describe", "--topic", "order", exits=2).err


def test_an_incomplete_metadata_log_is_owned_up_to(say, corpus):
    assert "The metadata is incomplete" in say("topics", corpus / "kraft-snapshots-nologs", "--describe").err


@pytest.mark.parametrize("change", [["topics", "--delete"], ["configs", "--alter", "--add-config", "retention.ms=1"]])
def test_only_a_sandbox_is_changed(ask, tmp_path, change):
    write_segments(tmp_path / "t-0", [NOW])
    assert ask(change[0], tmp_path, *change[1:], "--topic", "t", exits=2)["error"]["code"] == "not-a-sandbox"
    assert [path.name for path in tmp_path.iterdir()] == ["t-0"]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("release", RELEASES)
def test_pasted_text_of_any_release_as_people_save_it(release, saved):
    topic = parse_pasted(SAVED[saved](RELEASES[release])).topics["t"]
    assert (topic.own or topic.listed) == {"retention.ms": "86400000", "cleanup.policy": "compact,delete"}
    assert topic.partitions == ({0: (1, (1, 2), (1,))} if release.startswith("topics") else {})


@pytest.mark.parametrize(
    ("text", "said"),
    [("retention.ms=5\n", "no settings found"), ("\nConfigs for topic 't' are retention.ms=8.64E+07\n", "line 2")],
)
def test_pasted_text_that_is_mangled_is_refused(text, said):
    with pytest.raises(FormatError) as refusal:
        parse_pasted(text.encode())
    assert said in refusal.value.message


def test_a_zookeeper_cluster_assumes_until_it_is_told(ask, say, tmp_path):
    write_segments(write_broker(tmp_path, {"log.retention.minutes": 14400}) / "t-0", [NOW - 2 * DAY], [NOW])
    (told := tmp_path / "told.txt").write_text(RELEASES["topics 0.11"])
    assert "ZooKeeper clusters keep no topic settings" in say("configs", tmp_path, "--describe", "--topic", "t").err
    for flags, value, source, action in (([], 10, "assumed", "keep"), (["--settings", told], 1, "topic", "delete")):
        setting = ask("configs", tmp_path, "--describe", "--topic", "t", *flags)["configs"]["retention.ms"]
        assert (setting["value"], setting["source"]) == (str(value * DAY), source)
        assert ask("retention", tmp_path, "--dry-run", "--now", NOW, *flags)["segments"][0]["action"] == action
    assert "Leader: unknown" in say("topics", tmp_path, "--describe").out
    assert "Leader: 1\tReplicas: 1,2\tIsr: 1" in say("topics", tmp_path, "--describe", "--settings", told).out


def test_a_cleaned_topic_is_not_assumed_to_expire(ask, corpus):
    rows = ask("retention", corpus / "zk-2.7-compacted", "--dry-run", "--topic", "__consumer_offsets")["segments"]
    assert rows and {row["action"] for row in rows} == {"keep"}


def test_every_command_answers_on_every_set_of_the_corpus(say, ask, corpus):
    fixed = {
        "offsets": {"group", "topic", "partition", "committed_offset", "log_end_offset", "lag"},
        "transactions": {"transactional_id", "producer_id", "producer_epoch", "topic", "partition", "first_offset"},
        "segments": {"broker", "log_dir", "topic", "partition", "base_offset", "action", "reason", "deletable_at"},
        "blockers": {"broker", "topic", "partition", "offset", "code", "message"},
    }
    commands = (
        "topics --describe",
        "configs --describe --all --entity-type topics",
        "configs --describe --all --entity-type brokers",
        "retention --dry-run",
        "capacity",
        "placement",
        "groups --offsets --members --state --usage --verbose",
        "transactions --list --producers",
        "metadata",
    )
    seen = set()
    for folder in sorted(corpus.iterdir()):
        for name, *flags in map(str.split, commands):
            assert say(name, folder, *flags).out
            result = ask(name, folder, *flags)
            for key in fixed.keys() & result.keys() if name != "capacity" else ():
                assert all(fixed[key] <= row.keys() for row in result[key])
                seen |= {key} if result[key] else set()
    assert seen == set(fixed)


def test_the_metadata_log_wins_over_pasted_text_and_says_so(say, cluster, tmp_path):
    (told := tmp_path / "told.txt").write_text("Configs for topic 'orders' are retention.ms=5000\n")
    printed = say("configs", cluster, "--describe", "--topic", "orders", "--settings", told)
    assert "retention.ms=2592000000 " in printed.out and "win over the pasted settings" in printed.err


ALL_OF_BROKER = (
    "All configs for broker {} are:\n"
    "  log.retention.ms=null sensitive=false synonyms={{}}\n"
    "  log.retention.hours=24 sensitive=false synonyms={{STATIC_BROKER_CONFIG:log.retention.hours=24, "
    "DEFAULT_CONFIG:log.retention.hours=168}}\n"
    "Dynamic configs for topic t are:\n"
)


@pytest.mark.parametrize(
    ("in_file", "described", "days", "source"),
    [
        ({"log.retention.ms": 5 * DAY}, 1, 1, "static"),
        ({"log.retention.ms": 5 * DAY}, 2, 5, "static"),
        ({"log.retention.hours": "${env:HOURS}"}, 1, 1, "static"),
        ({"log.retention.hours": "${env:HOURS}"}, 2, 7, "assumed"),
        ({"log.retention.ms": "${env:MILLIS}", "log.retention.hours": 48}, 2, 2, "assumed"),
        ({"log.retention.ms": 5 * DAY, "log.retention.hours": "${env:HOURS}"}, 2, 5, "static"),
    ],
)
def test_a_brokers_own_description_wins_and_a_providers_value_is_unknown(
    ask, tmp_path, in_file, described, days, source
):
    write_segments(write_broker(tmp_path, {"config.providers": "env", **in_file}) / "t-0", [NOW])
    (told := tmp_path / "told.txt").write_text(ALL_OF_BROKER.format(described))
    setting = ask("configs", tmp_path, "--describe", "--topic", "t", "--settings", told)["configs"]["retention.ms"]
    assert (setting["value"], setting["source"]) == (str(days * DAY), source)
    (row,) = ask("retention", tmp_path, "--dry-run", "--now", NOW, "--settings", told)["segments"]
    assert row["assumed"] == (source == "assumed")


@pytest.mark.parametrize(
    ("topic", "action"),
    [
        ("docker-connect-configs", "keep"),
        ("connect-status", "keep"),
        ("_confluent-ksql-default__command_topic", "keep"),
        ("disconnect-status", "delete"),
    ],
)
def test_topics_that_tools_keep_their_state_in_are_not_assumed_to_expire(ask, tmp_path, topic, action):
    write_segments(write_broker(tmp_path, {}) / f"{topic}-0", [NOW - 30 * DAY], [NOW])
    row = ask("retention", tmp_path, "--dry-run", "--now", NOW)["segments"][0]
    assert (row["action"], row["assumed"]) == (action, True)


def test_a_tiered_segment_goes_only_if_it_was_uploaded(ask, tmp_path):
    write_segments(write_broker(tmp_path, {}) / "t-0", [NOW - 3 * DAY], [NOW])
    (told := tmp_path / "told").write_text("Configs for topic 't' are remote.storage.enable=true,local.retention.ms=9")
    row = ask("retention", tmp_path, "--dry-run", "--now", NOW, "--settings", told)["segments"][0]
    assert (row["action"], row["assumed"]) == ("delete", True)
    assert "only once it has been uploaded" in row["reason"]


def test_preallocated_space_does_not_count_towards_retention_bytes(ask, tmp_path, monkeypatch):
    settings = {"log.preallocate": "true", "log.retention.bytes": 50_000}
    folder = write_segments(write_broker(tmp_path, settings) / "t-0", [NOW], [NOW])
    os.truncate(max(folder.glob("*.log")), 1 << 20)
    monkeypatch.setattr("segments.disk.inventory.lock_holder", lambda _: 0)
    rows = ask("retention", tmp_path, "--dry-run", "--now", NOW)["segments"]
    assert [row["action"] for row in rows] == ["keep", "keep"]
