"""A rescue of all the metadata. test_against_kafka.py shows that Kafka accepts what these tests expect."""

import json
import shutil
import subprocess
import sys
from functools import partial

import pytest

from segments.doctor.check.options import CheckOptions
from segments.doctor.rescue import placement, settings, topics
from segments.doctor.rescue.nodes import derived_id
from segments.errors import SegscopeError
from segments.format.build import Producer, frame_batch
from segments.format.checkpoints import encode_partition_metadata
from segments.format.record_layout import encode_record
from segments.insight.settings.pasted_text import parse_pasted
from segments.insight.settings.sources import Settings
from segments.repair.undo import undo
from tests.doctor.rescue.conftest import Nodes
from tests.repair.moments import put_back, states_during
from tests.support.checkout import ROOT
from tests.support.commands import confine
from tests.support.damage.nodes import contents, no_guard

KEEP_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def topic_of(plan, name):
    return next(topic for topic in plan.topics if topic.name == name)


def append(folder, offset, epoch, producer_id=-1, count=1, time=1, value=b"v"):
    with max(folder.glob("*.log")).open("ab") as log:
        for each in range(offset, offset + count):
            times, offsets = {"base_timestamp": time, "max_timestamp": time}, {"base_offset": each, "last_offset": each}
            record, producer = encode_record(0, 0, b"k", value), Producer(producer_id, 0, 0)
            log.write(frame_batch(record, record_count=1, **offsets, **times, leader_epoch=epoch, producer=producer))


def given(text):
    return CheckOptions(settings=partial(Settings, pasted=parse_pasted(text.encode())))


def test_the_topics_come_back_with_their_ids_and_keep_every_record(healthy):
    before = healthy.image()
    done = healthy.without_metadata().rescue()
    assert done.succeeded and done.after.findings == ()
    assert "ACLs, SCRAM credentials" in done.plan.lost[0]
    for id in (1, 2, 3):
        after = healthy.image(id)
        assert {name: (each.id, len(each.partitions)) for name, each in after.topics.items()} == {
            name: (each.id, len(each.partitions)) for name, each in before.topics.items()
        }
        assert after.topic_configs("orders") == after.topic_configs("users") == KEEP_ALL
        assert after.topic_configs("__consumer_offsets")["cleanup.policy"] == "compact"
    assert any("--entity-name orders --add-config retention.ms=" in command for command in done.plan.commands)
    assert healthy.refusal().code == "healthy-quorum"


def test_a_snapshot_from_the_data_alone_could_never_outvote_a_quorum_elsewhere(healthy):
    assert healthy.without_metadata().plan().snapshot == "00000000000000000001-0000000000.checkpoint"


def test_all_that_one_voter_still_has_is_kept(healthy):
    before, old = healthy.image(3), healthy.cluster.brokers[2].metadata_partition.last_batch
    done = healthy.remove("[12]/logs/__cluster_metadata-0").rescue()
    after = healthy.image(1)
    assert (after.configs, after.features, after.brokers) == (before.configs, before.features, before.brokers)
    kept = {key: each for key, each in after.carried.items() if key[0] != "RegisterBrokerRecord"}
    assert kept.items() <= before.carried.items() and after.carried.keys() == before.carried.keys()
    assert {"AccessControlEntryRecord", "UserScramCredentialRecord", "ClientQuotaRecord"} <= {key[0] for key in kept}
    assert done.plan.snapshot > f"{old.last_offset + 1:020d}" and int(done.plan.snapshot[21:31]) > old.leader_epoch
    assert done.plan.lost == done.plan.commands == ()


@pytest.mark.parametrize("lost", [(), ("1/logs/__cluster_metadata-0",)])
def test_a_healthy_quorum_is_left_to_mend_its_nodes(healthy, lost):
    refusal = healthy.remove(*lost).refusal()
    assert refusal.code == "healthy-quorum" and "it fetches the metadata from them" in refusal.message


def test_metadata_that_is_damaged_everywhere_is_written_anew(healthy):
    for log in healthy.root.glob("*/logs/__cluster_metadata-0/*.log"):
        data = bytearray(log.read_bytes())
        data[data.index(b"users") + 1] ^= 1
        log.write_bytes(data)
    done = healthy.rescue()
    assert done.succeeded and "is damaged" in done.plan.reasons[0] and "Look them over" in done.plan.lost[0]
    assert healthy.image().topic_configs("users") == KEEP_ALL and "segscope repair" in done.plan.warnings[0]


def test_old_metadata_whose_retention_the_data_has_outlived_deletes_nothing(healthy):
    for id in (1, 2, 3):
        append(healthy.logs(id) / "orders-2", 18, epoch=40, time=1 << 42)
    plan = healthy.plan()
    assert "is older than" in plan.reasons[0] and "Look them over" in plan.lost[0]
    assert topic_of(plan, "orders").settings.items() > {"retention.ms": "-1", "internal.segment.bytes": "1000"}.items()
    assert topic_of(plan, "users").settings == {"cleanup.policy": "compact"}


def test_metadata_of_a_later_kafka_is_not_taken_for_damage(healthy):
    for broker in healthy.cluster.brokers:
        folder = broker.metadata_partition
        append(folder.path, folder.log_end_offset, folder.last_batch.leader_epoch, value=bytes([1, 99, 0, 0]))
    assert healthy.refusal().code == "unknown-metadata"


def test_a_snapshot_that_may_not_be_read_is_not_taken_for_lost(healthy):
    for path in healthy.root.glob("*/logs/__cluster_metadata-0/*.log"):
        path.chmod(0)
    command = [sys.executable, "-m", "inspector", "rescue", healthy.root]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, preexec_fn=confine)
    assert result.returncode == 2 and "Run the rescue as the broker's user" in result.stderr


def test_an_epoch_that_nothing_can_follow_is_refused(healthy):
    append(healthy.without_metadata().logs(1) / "users-0", 6, epoch=(1 << 31) - 1)
    assert healthy.refusal().code == "damaged"


def test_check_and_explain_lead_to_the_rescue(healthy, deleted, run):
    assert (
        "segscope rescue"
        in json.loads(run("check", healthy.without_metadata().root, "--json").stdout)["findings"][0]["advice"]
    )
    error = "Error while fetching metadata with correlation id 7 : {orders=UNKNOWN_TOPIC_OR_PARTITION}"
    (incident,) = json.loads(run("explain", deleted.root, "--error", error, "--json").stdout)["incidents"]
    assert incident["findings"][0]["code"] == "deleted-folder" and "rescue PATH --topic" in incident["advice"]


def test_a_voter_that_is_left_out_is_refused_even_with_allow_loss(healthy):
    refusal = healthy.without_metadata().remove("3").refusal(allow_loss=True)
    assert refusal.code == "missing-voter" and "These voters are not here: 3." in refusal.message


def test_a_voter_whose_disk_is_gone_joins_with_an_empty_log_dir(healthy):
    shutil.rmtree(healthy.without_metadata().logs(3))
    assert healthy.refusal().code == "missing-voter"
    healthy.logs(3).mkdir()
    healthy.rescue()
    assert healthy.cluster.brokers[2].log_dirs[0].identity.node_id == 3
    assert sorted(healthy.image(3).partition("users", 0).replicas) == [1, 2]


def test_a_metadata_log_dir_that_was_wiped_gets_the_snapshot_in_a_copy_too(healthy, run, tmp_path):
    for path in healthy.without_metadata().root.glob("*/server.properties"):
        path.write_text(path.read_text() + "metadata.log.dir=meta\n")
        path.with_name("meta").mkdir()
    assert run("rescue", healthy.root, "--out", tmp_path / "out").returncode == 0
    assert healthy.rescue().succeeded
    for root in (healthy.root, tmp_path / "out"):
        assert [path.parts[-3] for path in root.glob("*/*/*/*.checkpoint")] == ["meta"] * 3


def test_a_dynamic_quorum_needs_as_many_controllers_as_its_settings_name(healthy):
    for path in healthy.without_metadata().root.glob("*/server.properties"):
        text = path.read_text().replace("quorum.voters", "quorum.bootstrap.servers")
        path.write_text(text.replace("1@", "").replace("2@", "").replace("3@", ""))
    assert healthy.plan().quorum == "dynamic"
    assert healthy.remove("3").refusal().code == "missing-voter"


@pytest.mark.parametrize("lost", ["orders-1", "orders-2", "__consumer_offsets-1"])
def test_a_partition_without_a_folder_needs_allow_loss(healthy, lost):
    """The last one of orders is known from a group's commit, and that of __consumer_offsets from the settings."""
    healthy.without_metadata().remove(f"*/logs/{lost}")
    refusal = healthy.refusal()
    assert refusal.code == "missing-data" and lost in refusal.message
    assert lost in healthy.rescue(allow_loss=True).plan.lost[0]
    assert len(healthy.image().topics["orders"].partitions) == 3


def test_the_later_epoch_leads_and_then_the_longer_log(healthy):
    healthy.without_metadata()
    append(healthy.logs(1) / "users-0", 6, epoch=40, count=3)
    append(healthy.logs(2) / "users-0", 6, epoch=41, count=1)
    append(healthy.logs(3) / "users-0", 6, epoch=41, count=2)
    healthy.rescue()
    state = healthy.image().partition("users", 0)
    assert (state.isr, sorted(state.replicas), state.leader, state.leader_epoch) == ((3,), [1, 2, 3], -1, 42)


def test_a_damaged_copy_does_not_lead_beside_a_whole_one(healthy):
    log = healthy.without_metadata().logs(1) / "users-0" / f"{0:020d}.log"
    log.write_bytes(log.read_bytes().replace(b"version 2", b"version X"))
    assert topic_of(healthy.plan(), "users").partitions[0].leaders == (2, 3)


def test_producer_ids_go_on_above_one_that_no_snapshot_has(healthy):
    folder = healthy.without_metadata().logs(2) / "users-0"
    append(folder, 6, epoch=0, producer_id=7_000_000_000)
    append(folder, 7, epoch=0)
    assert healthy.plan().next_producer_id > 7_000_000_000


def test_given_settings_are_kept(healthy):
    text = (
        "Dynamic configs for topic users are:\n  cleanup.policy=compact\n  segment.bytes=5000\n"
        "Dynamic configs for topic orders are:\n  max.message.bytes=2000000\n"
    )
    healthy.without_metadata().rescue(checking=given(text))
    assert healthy.image().topic_configs("users") == {"cleanup.policy": "compact", "internal.segment.bytes": "5000"}
    # Nothing says what the brokers' dynamic default was.
    assert healthy.image().topic_configs("orders") == {"max.message.bytes": "2000000", "retention.ms": "-1"}


def test_stray_folders_come_back_with_their_log_start(healthy):
    healthy.without_metadata().set_aside("*/logs/*-[0-9]")
    for path in healthy.root.glob("*/logs/*-offset-checkpoint"):
        path.write_text("0\n0\n")
    done = healthy.rescue()
    assert done.succeeded and done.after.findings == () and not list(healthy.root.glob("*/logs/*-stray"))
    assert [each.log_start_offset for each in healthy.cluster.topic("orders").replicas[0]] == [4, 4, 4]


def test_an_epoch_file_that_lacks_its_first_rows_hides_no_record(healthy):
    healthy.without_metadata()
    for path in healthy.root.glob("*/logs/users-0/leader-epoch-checkpoint"):
        path.write_text("0\n1\n9 4\n")
    healthy.set_aside("*/logs/users-0")
    assert topic_of(healthy.plan(), "users").partitions[0].log_start_offset == 0


def test_what_a_reassignment_left_and_a_deleted_topic_stay_aside(healthy):
    healthy.without_metadata().set_aside("3/logs/users-0")
    healthy.set_aside("*/logs/orders-?", "delete")
    plan = healthy.plan()
    assert sorted(topic_of(plan, "users").partitions[0].replicas) == [1, 2]
    assert "orders" not in [topic.name for topic in plan.topics] and "erases its -delete folders" in plan.warnings[0]


def test_a_copied_folder_with_another_topics_id_is_refused(healthy):
    shutil.copytree(healthy.without_metadata().logs(1) / "users-0", healthy.logs(1) / "users.backup-0")
    assert healthy.refusal().code == "bad-folder"


def test_two_clusters_are_never_merged(healthy, deleted):
    for path in deleted.root.glob("*/logs/meta.properties"):
        path.write_text(path.read_text().replace("cluster.id=c2", "cluster.id=d2"))
    assert healthy.refusal(paths=(healthy.root, deleted.root)).code == "several-clusters"


def test_a_zookeeper_disk_without_ids_gets_them(node):
    made = node("zk-clean", "plain-0", "trimmed-0")
    nodes = Nodes(made.root).remove("*/*/partition.metadata", "server.properties")
    plan = nodes.rescue().plan
    assert "ZooKeeper" in plan.reasons[0] and "controller.quorum.voters=1@" in plan.warnings[0]
    assert {each.identity.version for each in nodes.cluster.log_dirs} == {1}
    assert nodes.cluster.topic("plain").replicas[0][0].topic_id == topic_of(plan, "plain").id


@pytest.mark.parametrize(
    ("module", "name", "mistake", "said"),
    [
        (topics, "partition_state", lambda state: state._replace(leader_epoch=0), "leader epoch"),
        (topics, "partition_state", lambda state: state._replace(isr=state.replicas), "behind could lead"),
        (topics, "partition_state", lambda state: state._replace(replicas=state.isr), "would set"),
        (topics, "place", lambda found: placement.Placement(found.replicas[::-1], found.replicas[-1:]), "behind"),
        (settings, "TopicSettings", lambda found: found._replace(values={"retention.ms": "-1"}), "could delete"),
    ],
)
def test_the_verifier_stops_a_planner_that_errs(healthy, monkeypatch, module, name, mistake, said):
    append(healthy.without_metadata().logs(2) / "users-0", 6, epoch=0)
    right, before = getattr(module, name), contents(healthy.root)
    monkeypatch.setattr(module, name, lambda *arguments: mistake(right(*arguments)))
    with pytest.raises(SegscopeError, match=f"The verifier rejected.*{said}"):
        healthy.rescue()
    assert contents(healthy.root) == before


def test_the_command_plans_writes_a_copy_and_is_undone(healthy, run, tmp_path):
    healthy.remove("[12]/logs/__cluster_metadata-0").set_aside("*/logs/users-0")
    before = contents(healthy.root)
    printed = run("rescue", healthy.root)
    assert printed.returncode == 0 and b"4 topics with 8 partitions, on 3 nodes. Nothing was changed." in printed.stdout
    copied = json.loads(run("rescue", healthy.root, "--out", tmp_path / "out", "--json").stdout)
    assert copied["after"]["findings"] == [] and contents(healthy.root) == before
    assert Nodes(tmp_path / "out").image().topics.keys() == {topic["name"] for topic in copied["topics"]}
    assert run("rescue", healthy.root, "--in-place", "--backup", tmp_path / "backup").returncode == 0
    assert run("undo", tmp_path / "backup").returncode == 0
    assert contents(healthy.root) == before


@pytest.mark.full
def test_killed_at_every_write(node, tmp_path):
    nodes = Nodes(node("clean", "trimmed-0").root)
    nodes.remove("a/__cluster_metadata-0/*.log", "a/meta.properties").set_aside("*/trimmed-0")

    def without_locks():
        return {name: file for name, file in contents(nodes.root).items() if ".lock" not in name}

    original = without_locks()
    states = states_during(nodes.rescue, tmp_path)
    assert len(states) > 20
    for state in states:
        put_back(state, tmp_path)
        if nodes.backups[0].exists():
            undo(nodes.backups[0], no_guard)
        assert without_locks() == original


def earlier_stray(nodes, topic, time=None):
    """A folder that a cluster from before this one has left. Without `time`, it has no record."""
    folder = nodes.logs(1) / f"{topic}-0.{'0' * 32}-stray"
    folder.mkdir()
    (folder / "partition.metadata").write_bytes(encode_partition_metadata(derived_id(topic)))
    (folder / f"{0:020d}.log").touch()
    if time:
        append(folder, 0, epoch=0, time=time)


def test_commits_from_before_every_record_do_not_replace_those_in_service(healthy):
    in_service = healthy.image().topics["__consumer_offsets"].id
    earlier_stray(healthy, "__consumer_offsets", time=1)
    assert healthy.refusal().code == "healthy-quorum"
    asked = healthy.plan(topics=("__consumer_offsets",), replace=True, allow_loss=True)
    assert asked.topics[0].id == derived_id("__consumer_offsets")
    assert topic_of(healthy.without_metadata().plan(), "__consumer_offsets").id == in_service


@pytest.mark.parametrize("records_are_stray", [False, True])
def test_stray_commits_come_back_with_the_records_that_they_are_about(healthy, records_are_stray):
    earlier_stray(healthy.without_metadata(), "__consumer_offsets", time=1 if records_are_stray else 1 << 42)
    if records_are_stray:
        earlier_stray(healthy, "invoices", time=1)
    assert topic_of(healthy.plan(allow_loss=True), "__consumer_offsets").id == derived_id("__consumer_offsets")


def test_an_empty_stray_does_not_replace_an_empty_topic_in_service(healthy):
    in_service = healthy.image().topics["users"].id
    healthy.remove("[12]/logs/__cluster_metadata-0", "1/logs/users-0", "*/logs/users-0/0*")
    earlier_stray(healthy, "users")
    users = topic_of(healthy.plan(), "users")
    assert (users.id, users.settings) == (in_service, {"cleanup.policy": "compact"})


def test_metadata_from_a_backup_lacks_a_stray_topic_that_was_written_after_its_snapshot(healthy):
    healthy.remove("[12]/logs/__cluster_metadata-0").rescue()  # so that the metadata begins with a snapshot
    earlier_stray(healthy, "invoices", time=1)
    assert healthy.refusal().code == "healthy-quorum"  # it may have been deleted before the snapshot
    append(next(healthy.logs(1).glob("invoices-0.*")), 1, epoch=0, time=1 << 42)
    assert topic_of(healthy.plan(), "invoices").offsets == 2


def test_metadata_that_would_give_out_a_producer_id_again_is_not_healthy(healthy):
    taken = healthy.image().next_producer_id
    for id in (1, 2, 3):
        append(healthy.logs(id) / "users-0", 6, epoch=0, producer_id=taken)
    plan = healthy.plan()
    assert "is older than, the folders of users" in plan.reasons[0] and plan.next_producer_id > taken


@pytest.mark.parametrize(("line", "expected"), [("min.isr=1", "1"), ("unrelated=1", "2"), ("min.isr=5", "3")])
def test_the_transaction_log_keeps_its_own_min_insync_replicas(healthy, line, expected):
    for path in healthy.without_metadata().root.glob("*/server.properties"):
        path.write_text(path.read_text().replace("log.min.isr=1", f"log.{line}"))
    assert topic_of(healthy.plan(), "__transaction_state").settings["min.insync.replicas"] == expected


@pytest.mark.parametrize(("short", "is_lost"), [("1", False), ("[123]", True)])
def test_a_log_that_was_cut_short_is_a_loss_only_if_no_leader_has_the_rest(healthy, short, is_lost):
    done = healthy.without_metadata().remove(f"{short}/logs/orders-1/{24:020d}.*").rescue()
    assert done.succeeded is not is_lost and bool(done.after.findings) is is_lost
    assert done.after.restart[0].outcome == ("loses-data" if is_lost else "starts")


def test_a_dynamic_node_that_was_rescued_without_its_settings_is_led_to_a_second_rescue(node, run):
    made = node("clean", "trimmed-0")
    text = made.properties.read_text()
    made.properties.unlink()
    nodes = Nodes(made.root).remove("a/__cluster_metadata-0/*")
    assert nodes.rescue().plan.quorum == "static"
    dynamic = (
        "listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093\ncontroller.listener.names=CONTROLLER\n"
        "controller.quorum.bootstrap.servers=localhost:9093\n"
    )
    made.properties.write_text(text + dynamic)
    printed = run("check", made.properties)
    assert printed.returncode == 1 and b"`segscope rescue` with this server.properties" in printed.stdout
    done = nodes.rescue()
    assert done.plan.quorum == "dynamic" and done.after.restart[0].outcome == "starts"


def test_check_does_not_advise_fetching_again_what_a_reclaim_took(healthy, run):
    flags = "--broker=1", "--bytes=2000", "--allow-loss", "--topic=orders", "--in-place", "--no-backup"
    assert run("reclaim", healthy.root, *flags).returncode == 0
    found = json.loads(run("check", healthy.root, "--json").stdout)["findings"]
    (advice,) = {each["advice"] for each in found if each["severity"] != "note"}
    assert advice.startswith("Nothing needs doing if they were removed to make room")
