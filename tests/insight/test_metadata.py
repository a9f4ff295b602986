import pytest

from segments.disk.discovery import discover
from segments.disk.inventory import Broker
from segments.disk.metadata import broker_metadata, cluster_metadata
from segments.insight.history.events import replay
from segments.insight.history.report import HistoryQuery, cluster_history
from segments.payloads.internal import Message
from segments.replay.metadata import ClusterImage, in_effect
from tests.support.batches import NewRecord, build_batch
from tests.support.plain_logs import FIRST, harm
from tests.support.tools import copy_sparse

SNAPSHOTS = "*-0000000001.checkpoint"


def of_broker_3(root):
    return broker_metadata(discover([root / "broker-3"]).brokers[0])


def folder_in(root):
    return root / "broker-3" / "data" / "__cluster_metadata-0"


def history(path, **query):
    return cluster_history(discover([path]).one_cluster(), HistoryQuery(**query))


def test_every_answer_of_the_live_cluster(cluster, answers):
    metadata = cluster_metadata(discover([cluster]).one_cluster())
    assert (metadata.broker, metadata.end_offset, metadata.complete, metadata.problems) == (3, 368, True, ())
    image = metadata.image
    assert image.topics.keys() == answers["topics"].keys()
    for name, topic in answers["topics"].items():
        assert image.topics[name].id == topic["id"]
        replicas = {str(index): list(state.replicas) for index, state in image.topics[name].partitions.items()}
        assert replicas == {index: partition["replicas"] for index, partition in topic["partitions"].items()}
        own = {key: each["value"] for key, each in topic["configs"].items() if each["source"] == "DYNAMIC_TOPIC_CONFIG"}
        assert {key: value for key, value in image.topic_configs(name).items() if key in topic["configs"]} == own
    assert image.cluster_configs() == {"log.retention.bytes": "536870912", "min.insync.replicas": "1"}


def test_each_replica_is_in_the_log_dir_that_the_metadata_names(cluster):
    inventory = discover([cluster])
    image = cluster_metadata(inventory.one_cluster()).image
    for copy in inventory.partitions:
        if not copy.stage and (state := image.partition(*copy.key)):
            # The replica that a reassignment added was never reported to the controller.
            unassigned = (copy.name, copy.log_dir.broker.id) == ("web.clicks-0", 2)
            expected = None if unassigned else copy.log_dir.identity.directory_id
            assert state.directory_of(copy.log_dir.broker.id) == expected, copy


def test_the_whole_log_gives_what_kafkas_snapshot_and_the_rest_give(cluster, copy_of):
    replayed, loaded = of_broker_3(copy_of(SNAPSHOTS)), of_broker_3(cluster)
    assert replayed.snapshot is None and loaded.snapshot
    assert set(replayed.image.removed_topics.values()) == {"tmp-migration", "price-updates"}
    for part in ("topics", "brokers", "controllers", "features"):
        assert getattr(replayed.image, part) == getattr(loaded.image, part)


@pytest.mark.parametrize("spoil", [lambda path: harm(path, 1), lambda path: path.write_bytes(b"")])
def test_a_bad_snapshot_gives_way_to_an_older_one(cluster, copy_of, spoil):
    copy = copy_of()
    *_, older, newest = sorted(folder_in(copy).glob(SNAPSHOTS))
    spoil(newest)
    metadata = of_broker_3(copy)
    assert (metadata.snapshot, metadata.complete) == (older, True)
    assert [problem.path for problem in metadata.problems] == [newest]
    assert metadata.image.topics == of_broker_3(cluster).image.topics


def test_damage_is_named_and_the_replay_goes_on(copy_of):
    copy = copy_of(SNAPSHOTS)
    batch = harm(folder_in(copy) / FIRST, 30)
    metadata = of_broker_3(copy)
    (problem,) = metadata.problems
    assert (metadata.complete, metadata.end_offset, problem.position) == (False, 368, batch.position)
    assert f"offsets {batch.base_offset} to {batch.last_offset} cannot be read" in problem.message
    assert cluster_metadata(discover([copy]).one_cluster()).broker == 2
    assert "metadata-incomplete" in [note.code for note in history(copy / "broker-3").notes]


def test_damage_that_a_snapshot_covers_and_a_torn_tail_lose_nothing(copy_of):
    copy = copy_of()
    log = folder_in(copy) / FIRST
    harm(log, 30)
    log.write_bytes(log.read_bytes()[:-5])
    metadata = of_broker_3(copy)
    assert (metadata.complete, metadata.end_offset, metadata.problems) == (True, 367, ())


def test_a_snapshot_without_its_log_is_not_complete(corpus):
    found = history(corpus / "kraft-snapshots-nologs")
    assert (len(found.topics), found.events, found.complete) == (3, [], False)


def test_an_aborted_or_unfinished_metadata_transaction_changes_nothing():
    names = ["Begin", "A", "Abort", "B", "Begin", "C", "End", "Begin", "D"]
    entries = [(0, 0, 0, Message(name + "TransactionRecord" * (len(name) > 1), 0, 0, {})) for name in names]
    assert [message.name for *_, message in in_effect(entries)] == ["B", "C"]


def test_the_history_of_a_topic_that_was_made_twice(ask, cluster, answers):
    found = ask("metadata", cluster, "--topic", "price-updates", "--kind", "topic")
    assert [event["message"].split()[3].strip(",.") for event in found["events"]] == ["created", "deleted", "created"]
    assert answers["topics"]["price-updates"]["id"] in found["events"][-1]["message"]
    assert found["cluster_id"] == answers["cluster_id"]


def test_settings_leaders_in_sync_sets_and_brokers_have_their_history(cluster, answers):
    messages = [event.message for event in history(cluster).events]
    assert "retention.ms of topic sensor-readings was set to 604800000 (before: -1)." in messages
    assert "orders-1: leader 2 → 3, in epoch 1." in messages
    assert "audit_log-0: broker 2 left the in-sync set, which now holds broker 3." in messages
    stop = history(cluster, kinds=("broker",), broker=1, since=answers["taken_at"]).events
    assert [event.message for event in stop] == [
        "Broker 1 began a controlled shutdown.",
        "Broker 1 was fenced, and serves no clients.",
    ]


def test_the_limit_keeps_the_latest(segscope, cluster):
    everything, few = history(cluster), history(cluster, limit=3)
    assert (few.events, few.events_omitted) == (everything.events[-3:], len(everything.events) - 3)
    result = segscope("metadata", cluster, "--limit", 1)
    assert "Node 3 became the active controller" in result.stdout and "Raise --limit" in result.stderr


def test_secrets_stay_out_of_the_history():
    fields = {"resourceType": 4, "resourceName": "1", "name": "ssl.keystore.password", "value": "hunter2"}
    change, image = Message("ConfigRecord", 0, 0, fields), ClusterImage()
    image.apply(change)
    assert [event.message for event in replay(change, 0, image)] == [
        "ssl.keystore.password of broker 1 was set to (hidden) (before: (hidden))."
    ]


def test_a_zookeeper_cluster_has_only_leader_epochs_and_says_so(corpus):
    found = history(corpus / "zk-2020-shop")
    assert (found.source, [note.code for note in found.notes]) == ("leader-epochs", ["zookeeper"])
    assert {event.kind for event in found.events} == {"leader"} and found.events[-1].timestamp


def test_beside_a_running_controller_only_a_real_change_is_replayed(copy_of, monkeypatch):
    monkeypatch.setattr(Broker, "live", True)
    root = copy_of()

    def append(value):
        with (folder_in(root) / FIRST).open("ab") as log:
            log.write(build_batch([NewRecord(1, None, value)], of_broker_3(root).end_offset, leader_epoch=2))
        return of_broker_3(root)

    before, idle = of_broker_3(root), append(b"\x01\x14\x00\x00")
    assert idle.image is before.image and idle.end_offset == before.end_offset + 1
    assert "new" in append(b"\x01\x02\x00\x04new" + bytes(range(16)) + b"\x00").image.topics


def test_a_sandboxs_history_has_its_topics_settings_brokers_and_leaders(say, ask, demo, tmp_path):
    box = copy_sparse(demo, tmp_path / "demo")
    earlier = len(ask("metadata", box)["events"])
    say("configs", box, "--alter", "--topic", "orders", "--add-config", "retention.ms=1000")
    say("broker", box, "--id", 1, "--stop")
    say("topics", box, "--delete", "--topic", "web.clicks")
    events = ask("metadata", box)["events"][earlier:]
    assert {"config", "broker", "leader", "topic"} <= {event["kind"] for event in events}
    assert [event["topic"] for event in events if event["kind"] == "topic"] == ["web.clicks"]
