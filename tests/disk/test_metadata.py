"""A narrowed replay gives the whole one's answers, and a command decodes only what it needs."""

import pytest

from inspector.cli.main import main
from segments.disk.discovery import discover
from segments.disk.metadata import NO_TOPIC, MetadataReader, _replay, cluster_metadata
from segments.insight.history import events
from segments.insight.history.report import HistoryQuery, cluster_history
from segments.payloads.encode import encode_framed
from segments.replay.metadata import ClusterImage
from tests.support.batches import NewRecord, build_batch
from tests.support.plain_logs import FIRST, commit, write_broker, write_log

IDS = {name: letter * 21 + "Q" for name, letter in {"old": "b", "t": "c", "other": "d"}.items()}


def record(kind, topic, **fields):
    return encode_framed("metadata", f"{kind}Record", 0, {"topicId": IDS[topic], **fields})


def topic(id, name, count):
    state = {"replicas": (1, 2), "isr": (1, 2), "leader": 1, "leaderEpoch": 0}
    made = [record("Partition", id, partitionId=number, **state) for number in range(count)]
    changed = [record("PartitionChange", id, partitionId=number, leader=2, isr=(2,)) for number in range(count)]
    return [record("Topic", id, name=name), *made, *changed]


# `t` is made twice, and the batches end in the middle of topics.
VALUES = [*topic("old", "t", 3), record("RemoveTopic", "old"), *topic("other", "other", 50), *topic("t", "t", 2)]


def broker_with(root, values):
    data = write_broker(root, {})
    write_log(data / "t-0", commit(0))
    some = ([NewRecord(1, None, value) for value in values[at : at + 11]] for at in range(0, len(values), 11))
    (folder := data / "__cluster_metadata-0").mkdir()
    (folder / FIRST).write_bytes(b"".join(build_batch(each, 11 * number) for number, each in enumerate(some)))
    return root


@pytest.fixture
def applied(monkeypatch):
    """The topic id of each partition's record that a replay applies."""
    ids, apply, change = [], ClusterImage.apply, ClusterImage.change_partition

    def counted(image, message):
        if message.name == "PartitionRecord":
            ids.append(message.fields["topicId"])
        apply(image, message)

    monkeypatch.setattr(ClusterImage, "apply", counted)
    monkeypatch.setattr(
        ClusterImage, "change_partition", lambda image, fields: ids.append(fields["topicId"]) or change(image, fields)
    )
    return ids


@pytest.mark.parametrize("spoil", [bytes, lambda value: value[:-2], lambda value: value + b"\0", lambda _: None])
@pytest.mark.parametrize("only", [NO_TOPIC, "t"])
def test_a_narrowed_replay_finds_the_same_topics_and_problems(tmp_path, only, spoil):
    values = [spoil(value) if at == 80 else value for at, value in enumerate(VALUES)]
    folder = discover([broker_with(tmp_path, values)]).brokers[0].metadata_partition
    whole, narrow = (_replay(MetadataReader(folder, only=each)) for each in (None, only))
    assert whole.complete == (spoil is bytes) == (whole.refused is None)
    assert len(whole.image.topics["t"].partitions) == 2
    for name in whole.image.topics.keys() - {only}:
        whole.image.topics[name].partitions.clear()
    assert narrow == whole._replace(only=only, refused=None)


def test_a_second_topic_is_the_last_replay(tmp_path, applied):
    cluster = discover([broker_with(tmp_path, VALUES)]).one_cluster()
    counts = []
    for only in (NO_TOPIC, "t", NO_TOPIC, "t", "other", "t", None):
        assert cluster_metadata(cluster, only=only).covers(only)
        counts.append(len(applied))
    assert counts == [0, 10, 10, 10, 120, 120, 120]


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("read --topic t --max-messages 1", 10),
        ("offsets --topic t", 10),
        ("topics --describe --topic t", 10),
        ("topics --list", 0),
        ("configs --describe --topic t", 0),
        ("check", 110),
    ],
)
def test_a_command_replays_only_what_it_needs_and_that_once(tmp_path, applied, capsysbinary, command, count):
    name, *flags = command.split()
    main([name, str(broker_with(tmp_path, VALUES)), *flags])
    assert capsysbinary.readouterr().out and len(applied) == count


def test_the_history_replays_once_and_words_only_what_it_keeps(tmp_path, applied, monkeypatch):
    worded = []
    monkeypatch.setattr(events, "brokers_text", lambda brokers: worded.append(brokers) or "")
    found = cluster_history(discover([broker_with(tmp_path, VALUES)]).one_cluster(), HistoryQuery(limit=1))
    assert (len(applied), found.events_omitted, worded) == (110, 168, [(1,), (2,)])
    assert [(each.name, len(each.partitions)) for each in found.topics] == [("other", 50), ("t", 2)]


@pytest.mark.parametrize(("query", "count"), [({"topic": "t"}, 10), ({"kinds": ("topic", "config")}, 0)])
def test_a_filtered_history_has_the_same_events_for_less_work(tmp_path, applied, query, count):
    cluster, query = discover([broker_with(tmp_path, VALUES)]).one_cluster(), HistoryQuery(**query)
    cluster_metadata(cluster)
    expected = [each for each in cluster_history(cluster, HistoryQuery()).events if query.admits(None, each)]
    applied.clear()
    assert cluster_history(cluster, query).events == expected != []
    assert len(applied) == count


def test_equal_lists_of_brokers_are_kept_once(tmp_path):
    image = cluster_metadata(discover([broker_with(tmp_path, VALUES)]).one_cluster()).image
    partitions = image.topics["other"].partitions
    assert len({id(each) for state in partitions.values() for each in (state.replicas, state.isr)}) == 2
