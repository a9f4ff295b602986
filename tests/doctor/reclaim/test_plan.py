"""What a reclaim takes, in which order, and what it never takes."""

import os
import shutil

import pytest

from segments.disk.discovery import discover
from segments.doctor.check.options import CheckOptions
from segments.engine.creation import create_sandbox
from segments.engine.options import ProducerOptions
from segments.engine.sandbox import open_sandbox
from segments.format.names import CLEANER_OFFSETS, LOG_START_OFFSETS
from segments.insight.settings.pasted_text import parse_pasted
from segments.insight.settings.sources import Settings
from segments.lab import consumers
from segments.payloads.encode import encode_framed
from segments.payloads.internal import OFFSETS_TOPIC, REMOTE_TOPIC
from tests.doctor.reclaim.asking import carry_out, kept, plan, taken
from tests.support.batches import NewRecord, build_batch
from tests.support.damage import harm
from tests.support.damage.harm import log
from tests.support.damage.nodes import shred
from tests.support.sandboxes import DAY, SINGLY, START, bases, folder, keyed, offsets

DELETED, STRAY = (f"plain-0.{'0' * 32}-{stage}" for stage in ("delete", "stray"))
CLOSED = (0, 30, 60, 90)


def told(text):
    return CheckOptions(settings=lambda cluster: Settings(cluster, parse_pasted(text.encode())))


@pytest.fixture
def mixed(node):
    made = node("unclean", "plain-0", "aged-0", "compacted-0", "__transaction_state-0")
    made.harm("plain-0", harm.write(log(7, "log.deleted"), bytes(range(200))))
    for name in (DELETED, STRAY):
        shutil.copytree(made.folder("plain-0"), made.folder("plain-0").with_name(name))
    return made


def test_the_cheapest_go_first_and_no_more_than_is_needed(mixed):
    whole = plan(mixed.properties, allow_loss=True)
    assert taken(whole) == [
        ("leftovers", "plain-0"),
        ("expired", "aged-0", 0),
        ("expired", "aged-0", 30),
        ("deleted-folder", DELETED),
        ("oldest", "plain-0", 0),
        ("oldest", "plain-0", 30),
        ("oldest", "aged-0", 60),
        ("oldest", "plain-0", 60),
        ("oldest", "aged-0", 90),
        ("oldest", "plain-0", 90),
    ]
    assert kept(whole) == {STRAY: "stray", "compacted-0": "compacted"} and not whole.suffices
    for count in (1, 2, 5):
        size = sum(step.bytes for step in whole.steps[:count])
        assert plan(mixed.properties, size, allow_loss=True).steps == whole.steps[:count]
        assert plan(mixed.properties, size + 1, allow_loss=True).steps == whole.steps[: count + 1]


def test_without_allow_loss_it_says_what_that_would_give(mixed):
    found = plan(mixed.properties)
    assert {step.code for step in found.steps} == {"leftovers", "expired"} and not found.is_lossy
    assert [kept(found)[name] for name in (DELETED, "plain-0", "aged-0")] == ["needs-loss"] * 3
    assert [(each.path.name, each.new_log_start_offset) for each in found.partitions] == [("aged-0", 60)]


def test_topic_narrows_the_loss(mixed):
    found = plan(mixed.properties, allow_loss=True, topics=("aged", "compacted"))
    assert {step.topic for step in found.steps if step.is_loss} == {"aged"} and kept(found)[DELETED] == "other-topic"


def test_a_retention_that_is_only_assumed_condemns_nothing(node):
    made = node("clean", "plain-0", "sized-0", "trimmed-0")
    made.properties.unlink()  # its retention is thirty years; Kafka's default would take all of these
    assert sorted(taken(plan(made.root))) == [
        ("expired", "sized-0", 0),
        ("expired", "sized-0", 30),
        ("expired", "trimmed-0", 0),
    ]


def test_a_zookeeper_topic_goes_only_once_its_policy_is_known(node):
    made = node("zk-clean", "aged-0")
    assert kept(found := plan(made.root, allow_loss=True)) == {"aged-0": "unknown-settings"} and not found.steps
    assert len(plan(made.root, allow_loss=True, topics=("aged",)).steps) == 4
    settings = told("Configs for topic 'aged' are cleanup.policy=delete,retention.ms=946080000000")
    assert taken(plan(made.root, checking=settings)) == [("expired", "aged-0", 0), ("expired", "aged-0", 30)]
    made.harm("aged-0", harm.checkpoint(CLEANER_OFFSETS, 30))
    assert kept(plan(made.root, allow_loss=True, topics=("aged",))) == {"aged-0": "compacted"}


def test_a_broker_that_compacts_by_default_is_known_by_its_cleaner(node):
    made = node("clean", "plain-0", "aged-0").harm("plain-0", harm.checkpoint(CLEANER_OFFSETS, 30))
    made.properties.unlink()
    assert kept(plan(made.root, allow_loss=True)) == {"plain-0": "compacted", "aged-0": "compacted"}


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (harm.write("partition.metadata", b"version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAqg"), "unknown-settings"),
        (harm.copy(log(0), log(0, "log.swap")), "unsettled"),
        (lambda path: os.link(path / log(0), path.parents[1] / "kept"), "hard-link"),
    ],
)
def test_a_doubtful_folder_keeps_its_segments(node, damage, code):
    found = plan(node("clean", "aged-0").harm("aged-0", damage).properties, allow_loss=True)
    assert not found.steps and kept(found) == {"aged-0": code}


def test_a_young_segment_with_a_zeroed_time_index_is_not_expired(node):
    made = node("clean", "plain-0").harm("plain-0", harm.append(log(0, "timeindex"), bytes(24)))
    assert not plan(made.properties).steps


def test_damage_does_not_keep_a_segment(node):
    made = node("clean", "plain-0").harm("plain-0", shred(30, 2), harm.cut(log(120), 50))
    assert taken(plan(made.properties, allow_loss=True)) == [("oldest", "plain-0", base) for base in CLOSED]


def test_only_the_fullest_disk_is_touched(mixed, full):
    full(mixed.folder("aged-0").parent)
    assert {step.topic for step in plan(mixed.properties, allow_loss=True).steps} == {"aged"}


@pytest.mark.parametrize(
    ("uploads", "expected"),
    [
        ([], ()),
        ([(0, 29, 0, 1), (30, 59, 0, 1), (60, 89, 0, 0)], (0, 30)),
        ([(0, 44, 0, 1), (60, 89, 0, 1)], (0,)),
        ([(0, 29, 0, 1), (30, 59, 7, 1)], (0,)),
        ([(0, 29, 0, 2), (30, 59, 0, 1)], ()),
    ],
)
def test_a_tiered_segment_goes_only_once_it_is_uploaded(node, uploads, expected):
    """An upload has its offsets, its leader epoch, and its state: started, finished, or being deleted."""
    made = node("clean", "aged-0").harm("aged-0", harm.checkpoint(LOG_START_OFFSETS, 0))
    shutil.rmtree(made.folder("__cluster_metadata-0"))
    topic_id = (made.folder("aged-0") / "partition.metadata").read_text().split()[-1]
    values = []
    for number, (start, end, epoch, state) in enumerate(uploads):
        place = {"topicIdPartition": {"name": "aged", "id": topic_id, "partition": 0}, "id": f"{number:B<21}A"}
        epochs = [{"leaderEpoch": epoch, "offset": start}]
        started = {"remoteLogSegmentId": place, "startOffset": start, "endOffset": end, "segmentLeaderEpochs": epochs}
        values.append(encode_framed("remote", "RemoteLogSegmentMetadataRecord", 0, started))
        update = {"remoteLogSegmentId": place, "remoteLogSegmentState": state}
        values.append(encode_framed("remote", "RemoteLogSegmentMetadataUpdateRecord", 0, update))
    (remote := made.root / "a" / f"{REMOTE_TOPIC}-0").mkdir()
    (remote / log(0)).write_bytes(build_batch([NewRecord(0, None, value) for value in values]) if values else b"")

    settings = told("Configs for topic 'aged' are remote.storage.enable=true,retention.ms=-1,local.retention.ms=1000")
    found = plan(made.properties, allow_loss=True, checking=settings)
    assert (
        taken(found) == [("expired", "aged-0", base) for base in expected] and kept(found)["aged-0"] == "not-uploaded"
    )
    assert all(each.new_log_start_offset == 0 for each in found.partitions)
    unknown = plan(made.properties, allow_loss=True, topics=("aged",))  # it may be tiered
    assert not unknown.steps and not unknown.settings and "active segments hold" in unknown.warnings[0]
    made.harm("aged-0", harm.checkpoint(LOG_START_OFFSETS, 1))  # so that only its uploads show it
    assert bool(plan(made.properties, allow_loss=True, topics=("aged",)).steps) is not bool(uploads)


@pytest.fixture
def box(tmp_path):
    create_sandbox(tmp_path / "box", brokers=2, clock=START)
    with open_sandbox(tmp_path / "box") as opened:
        yield opened


def write(box, topic, segments, options=SINGLY):
    """Closed segments of ten records, a minute apart."""
    for _ in range(segments):
        box.produce(topic, keyed(10), options)
        box.roll(topic)
        box.advance_clock(60_000, jobs=False)


def test_what_is_read_and_replicated_goes_before_what_is_older(box):
    box.create_topic(OFFSETS_TOPIC, consumers.PARTITIONS, 2, configs={"cleanup.policy": "compact"})
    for topic, replicas in (("unread", [1, 2]), ("unwanted", [1, 2]), ("alone", [1]), ("read", [1, 2])):
        box.create_topic(topic, assignment=[replicas])
        write(box, topic, 2)
    for group, topic, offset in (("a", "unread", 4), ("b", "unread", 20), ("a", "alone", 20), ("a", "read", 15)):
        box.produce(OFFSETS_TOPIC, consumers.commits(group, topic, {0: offset}, START))
    box.roll(OFFSETS_TOPIC)

    found = plan(box.root, allow_loss=True, broker=1)
    assert [(step.topic, step.offsets[0]) for step in found.steps] == [
        *(("read", 0), ("alone", 0), ("alone", 10), ("unwanted", 0), ("unwanted", 10)),
        *(("unread", 0), ("unread", 10), ("read", 10)),
    ]
    assert found.unread == (("a", "read", 0, 15, 19, 5), ("a", "unread", 0, 4, 19, 16)) and found.unread_complete
    held = {each.topic: each.held_by for each in found.partitions}
    assert held == {"alone": (), "read": (2,), "unread": (2,), "unwanted": (2,)}
    assert set(kept(found).values()) == {"internal"} and "only until this broker leads" in " ".join(found.warnings)
    assert not any(each.held_by for each in plan(box.root, allow_loss=True).partitions)  # both are on this disk


def test_groups_that_are_not_at_hand_are_not_taken_to_have_read(box):
    box.create_topic(OFFSETS_TOPIC, assignment=[[2], [2], [2]], configs={"cleanup.policy": "compact"})
    box.create_topic("t", assignment=[[1]])
    write(box, "t", 1)
    shutil.rmtree(folder(box, f"{OFFSETS_TOPIC}-1", 2))
    found = plan(box.root, allow_loss=True, broker=1)
    assert found.steps and not found.unread_complete and "More groups may lose" in " ".join(found.warnings)


@pytest.mark.parametrize("snapshots", ["kept", "lost", "empty"])
def test_an_open_transaction_keeps_its_segments_even_past_retention(box, snapshots):
    box.create_topic("t", assignment=[[1]])
    write(box, "t", 1, ProducerOptions(transactional_id="done"))
    write(box, "t", 1, ProducerOptions(transactional_id="stuck", ending="hang"))
    write(box, "t", 2)
    box.advance_clock(8 * DAY, jobs=False)
    for path in folder(box).glob("*.snapshot") if snapshots != "kept" else ():
        path.unlink() if snapshots == "lost" else path.write_bytes(b"")
    found = plan(box.root, allow_loss=True)
    assert taken(found) == [("expired", "t-0", 0)] and kept(found) == {"t-0": "open-transaction"}


def test_a_compacted_topic_loses_only_what_its_own_retention_condemns(box):
    for policy in ("compact", "compact,delete"):
        box.create_topic(policy.replace(",", "."), assignment=[[1]], configs={"cleanup.policy": policy})
        write(box, policy.replace(",", "."), 1)
    box.advance_clock(8 * DAY, jobs=False)
    write(box, "compact.delete", 1)
    assert taken(plan(box.root, allow_loss=True)) == [("expired", "compact.delete-0", 0)]


@pytest.mark.parametrize("stopped", [True, False])
def test_a_sandbox_goes_on_after_a_reclaim(tmp_path, stopped):
    create_sandbox(root := tmp_path / "box", clock=START)
    with open_sandbox(root) as box:
        box.create_topic("t")
        write(box, "t", 3)
        if stopped:
            box.broker(1, "stop")
        carry_out(root, tmp_path / "backup", 1, allow_loss=True)
        if stopped:
            box.broker(1, "start")
        box.produce("t", keyed(1))
        assert offsets(box) == [*range(10, 31)]
        box.advance_clock(8 * DAY)
        assert bases(box) == [31]


def test_the_settings_leave_a_fifth_of_the_disk_free(node, full):
    made = node("clean", "plain-0", "plain-3", "txn-0", "trimmed-0")
    full(made.root)
    for name, size in (("plain-0", 30 << 20), ("plain-3", 30 << 20), ("txn-0", 40 << 20)):
        made.harm(name, harm.append(log(0), bytes(size)))
    found = {each.topic: each for each in plan(made.properties, 1).settings}
    assert {topic: each.configs for topic, each in found.items()} == {
        "plain": {"retention.bytes": pytest.approx(24 << 20, abs=1 << 20)},
        "txn": {"retention.bytes": pytest.approx(32 << 20, abs=1 << 20)},
    }
    assert found["txn"].command.endswith(f"txn --add-config retention.bytes={found['txn'].configs['retention.bytes']}")


@pytest.mark.full
def test_the_verifier_approves_the_plan_for_every_real_broker(corpus):
    steps = 0
    for path in sorted(corpus.iterdir()):
        for cluster in discover([path]).clusters:
            topics = tuple(cluster.topics)
            for flags in ({}, {"allow_loss": True}, {"allow_loss": True, "topics": topics}):
                found = plan(path, cluster=cluster.key, **flags)
                assert not any(step.offsets and step.topic.startswith("__") for step in found.steps)
                steps += len(found.steps)
    assert steps > 100
