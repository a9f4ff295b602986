"""Replicas side by side, as folders and as digests."""

import base64
import json
import shutil
import zlib

import pytest

from segments import parallel
from segments.disk.discovery import discover
from segments.disk.uncached import Throttler
from segments.doctor.check.faults import faults_in
from segments.doctor.compare import keys
from segments.doctor.compare.buckets import unpack
from segments.doctor.compare.digest import encode_digest, make_digest, read_digest
from segments.doctor.compare.run import Comparer
from segments.errors import SegscopeError
from segments.format.batch import Batch, Trait
from segments.format.build import frame_batch
from segments.format.kernel import kernel, twin
from segments.format.names import CLEANER_OFFSETS, LOG_START_OFFSETS
from segments.format.record_layout import encode_record
from segments.insight.settings.sources import Settings
from tests.support.batches import NewRecord, build_batch
from tests.support.damage import harm
from tests.support.logs import START, flipped, legacy

TOPIC_ID = "c2Vnc2NvcGUtY29tcGFyZQ"


def pair(offset, epoch=0, value=b"value"):
    """A batch of two records. There are four keys."""
    records = [NewRecord(START + at, b"key-%d" % (at % 4), value) for at in (offset, offset + 1)]
    return build_batch(records, offset, leader_epoch=epoch)


def pairs(first, end, epoch=0, value=b"value"):
    return [pair(offset, epoch, value) for offset in range(first, end, 2)]


def cleaned(offset, horizon=None, value=b"value"):
    """What a cleaner leaves of `pair(offset)`: its second record."""
    base = horizon or START + offset + 1
    body = encode_record(START + offset + 1 - base, 1, b"key-%d" % ((offset + 1) % 4), value, ())
    bounds = {"base_offset": offset, "last_offset": offset + 1, "max_timestamp": START + offset + 1}
    return frame_batch(body, record_count=1, base_timestamp=base, flags=Trait.DELETE_HORIZON * bool(horizon), **bounds)


@pytest.fixture
def replica(tmp_path):
    def write(broker, *segments, cleaned_to=None, start=None, topic_id=TOPIC_ID):
        folder = tmp_path / f"broker-{broker}" / "t-0"
        folder.mkdir(parents=True)
        (folder.parent / "meta.properties").write_text(f"version=0\nbroker.id={broker}\ncluster.id={TOPIC_ID}\n")
        (folder.parent / CLEANER_OFFSETS).write_text("0\n0\n" if cleaned_to is None else f"0\n1\nt 0 {cleaned_to}\n")
        (folder.parent / LOG_START_OFFSETS).write_text(f"0\n1\nt 0 {start}\n" if start else "0\n0\n")
        (folder / "partition.metadata").write_text(f"version: 0\ntopic_id: {topic_id}")
        for batches in segments:
            (folder / harm.log(int.from_bytes(batches[0][:8]))).write_bytes(b"".join(batches))
        return folder.parent

    return write


def digest_of(path, offsets=None):
    file = path.with_suffix(".digest")
    file.write_bytes(
        encode_digest(make_digest(list(discover([path]).partitions), offsets, Settings, faults_in, int)[0])
    )
    return file


def compared(*paths):
    return (
        Comparer.of_paths(paths, cluster=None, topic=None, settings=Settings, faults_in=faults_in).run(int).partitions
    )


@pytest.fixture(params=["two folders", "a digest and a folder", "two digests"])
def compare(request):
    def run(one, other):
        one = one if request.param == "two folders" else digest_of(one)
        other = digest_of(other) if request.param == "two digests" else other
        (result,) = compared(one, other)
        return result

    return run


@pytest.mark.parametrize("end", [40, 10_000])
def test_segment_boundaries_and_retention_are_no_divergence(replica, compare, end):
    result = compare(replica(1, pairs(0, 10), pairs(10, end)), replica(2, pairs(6, 30), pairs(30, end)))
    assert (result.status, result.first_difference, [each.whole for each in result.replicas]) == (
        "same",
        None,
        [True] * 2,
    )


@pytest.mark.parametrize("end", [40, 10_000])
@pytest.mark.parametrize("swap", [False, True])
def test_who_is_ahead(replica, compare, end, swap):
    both = [replica(1, pairs(0, end)), replica(2, pairs(0, end - 6))]
    result = compare(*(both[::-1] if swap else both))
    assert result.status == "behind" and not result.is_bad
    assert {each.broker: each.ahead for each in result.replicas} == {1: True, 2: False}


@pytest.mark.parametrize("end", [40, 10_000])
def test_what_lies_below_a_log_start_does_not_count(replica, compare, end):
    one = replica(1, pairs(0, 22, value=b"old") + pairs(22, end))
    assert compare(one, replica(2, pairs(0, end), start=22)).status == "same"


@pytest.mark.parametrize("end", [40, 10_000])
def test_a_lost_election_is_found_with_both_epochs(replica, compare, end):
    result = compare(replica(1, pairs(0, end, 3)), replica(2, pairs(0, 26, 3) + pairs(26, end + 4, 4, b"new")))
    assert (result.status, result.first_difference) == ("diverged", 26)
    assert (result.differences[0].leader_epochs, result.differences[0].exact) == ((3, 4), True)


def test_other_records_in_one_epoch_are_found(replica, compare):
    result = compare(replica(1, pairs(0, 40)), replica(2, [*pairs(0, 18), pair(18, value=b"other"), *pairs(20, 40)]))
    assert (result.status, result.first_difference, result.differences[0].kind) == ("diverged", 18, "records")


def test_a_hole_makes_a_copy_less_than_whole(replica, compare):
    result = compare(replica(1, pairs(0, 40)), replica(2, pairs(0, 10), pairs(20, 40)))
    assert (result.status, result.first_difference, result.differences[0].kind) == ("diverged", 10, "missing")
    assert {each.broker: each.whole for each in result.replicas} == {1: True, 2: False}


@pytest.mark.parametrize("end", [40, 10_000])
def test_damage_is_told_from_divergence(replica, compare, end):
    result = compare(replica(1, [*pairs(0, 12), flipped(pair(12), 600), *pairs(14, end)]), replica(2, pairs(0, end)))
    assert (result.status, result.first_difference, result.differences) == ("damaged", 12, ())
    assert {each.broker: each.whole for each in result.replicas} == {1: False, 2: True}


@pytest.mark.parametrize("end", [40, 10_000])
def test_compaction_and_delete_horizons_are_no_divergence(replica, compare, end):
    one = replica(1, [cleaned(0, START + 10**8), cleaned(6), *pairs(8, end)], cleaned_to=0)
    other = replica(2, [cleaned(0, START + 10**9), *pairs(2, 12), cleaned(30), *pairs(32, end)], cleaned_to=0)
    assert compare(one, other).status == "same"


def test_compaction_does_not_explain_another_record(replica):
    one = replica(1, pairs(0, 20), cleaned_to=0)
    (result,) = compared(one, replica(2, [pair(0), cleaned(6, value=b"other"), *pairs(8, 20)], cleaned_to=0))
    assert (result.status, result.first_difference) == ("diverged", 6)


@pytest.mark.parametrize("end", [40, 10_000])
@pytest.mark.parametrize("in_one_segment", [False, True])
@pytest.mark.parametrize(("cleaned_to", "status"), [(0, "diverged"), (12, "diverged"), (24, "same")])
def test_compaction_excuses_a_gap_only_where_the_cleaner_has_been(
    replica, compare, end, in_one_segment, cleaned_to, status
):
    segments = [pairs(0, 8) + pairs(24, end)] if in_one_segment else [pairs(0, 8), pairs(24, end)]
    result = compare(replica(1, pairs(0, end), cleaned_to=0), replica(2, *segments, cleaned_to=cleaned_to))
    assert (result.status, result.replicas[0].whole) == (status, True)


def test_a_follower_may_have_the_gap_of_a_leader_that_was_cleaned(replica):
    fetched = pairs(0, 8) + pairs(24, 40)
    copies = replica(1, fetched, cleaned_to=36), replica(2, fetched), replica(3, pairs(0, 40), cleaned_to=0)
    assert compared(*copies)[0].status == "same"


@pytest.mark.parametrize(
    ("value", "later", "status"), [(b"v", b"other", "diverged"), (b"v", b"rare", "same"), (None, b"other", "same")]
)
@pytest.mark.parametrize("most", [1, 100])
def test_the_cleaner_never_removes_the_last_value_of_a_key(replica, monkeypatch, value, later, status, most):
    def keyed(key, value, offset):
        return build_batch([NewRecord(START, b"%s-%d" % (key, at), value) for at in range(20)], offset)

    monkeypatch.setattr(keys, "MAX_KEYS", 4 * most)
    rest = [keyed(later, b"v", 28), *pairs(48, 60)]
    one = replica(1, [*pairs(0, 8), keyed(b"rare", value, 8)], rest, cleaned_to=0)
    (result,) = compared(one, replica(2, pairs(0, 8), rest, cleaned_to=60))
    assert result.status == status
    assert [(each.kind, 8 <= each.first_offset < 28) for each in result.differences] in ([], [("last-value", True)])


def test_the_third_copy_is_compared_where_the_first_has_nothing(replica):
    odd = [pair(0, value=b"other"), *pairs(2, 40)]
    (result,) = compared(replica(1, pairs(10, 40)), replica(2, pairs(0, 40)), replica(3, odd))
    assert [each.replicas for each in result.differences] == [(1, 2)]


def test_legacy_logs(replica, compare):
    logs = ([legacy(at, b"other" if at == odd else b"value") for at in range(9)] for odd in (None, 5))
    assert compare(*map(replica, (1, 2), logs)).first_difference == 5


def test_another_topic_of_the_same_name(replica, compare):
    assert compare(replica(1, pairs(0, 8)), replica(2, pairs(0, 8), topic_id="A" * 21 + "g")).status == "other-topic"


def test_a_large_digest_narrows_down_to_the_exact_offset(replica):
    one = replica(1, pairs(0, 20_000))
    other = replica(2, [*pairs(0, 12_346), pair(12_346, value=b"other"), *pairs(12_348, 20_000)])
    (coarse,) = compared(digest_of(one), other)[0].differences
    assert not coarse.exact and coarse.first_offset <= 12_346 < coarse.last_offset < coarse.first_offset + 40
    (fine,) = compared(digest_of(one, coarse[1:3]), other)[0].differences
    assert (fine.exact, fine.first_offset) == (True, 12_346)


def test_a_digest_is_small_and_holds_no_key_or_value(replica):
    text = digest_of(replica(1, pairs(0, 40_000, value=b"a secret value"))).read_bytes()
    inflated = zlib.decompress(base64.b64decode(json.loads(text)["replicas"][0]["buckets"]))
    assert len(text) < 10_000
    assert not any(word in data for word in (b"secret", b"key-") for data in (text, inflated))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace('"version": 2', '"version": 3'), "format version 3 is from a newer Segscope"),
        (lambda text: text[:-40], "not valid JSON"),
        (lambda text: text.replace('"buckets": "e', '"buckets": "f'), "the checksums of t-0 are damaged"),
        (lambda text: text.replace('"shift": 0', '"shift": "x"'), r"got `str` - at `\$.replicas\[0\].shift`"),
    ],
)
def test_a_bad_digest_is_refused_by_name(replica, change, words):
    file = digest_of(replica(1, pairs(0, 8)))
    file.write_text(change(file.read_text()))
    with pytest.raises(SegscopeError, match=words):
        compared(file, replica(2, pairs(0, 8)))


def test_duplicate_folders_on_the_command_line(node, segscope, tmp_path):
    made = node("clean", "plain-0").harm("", harm.copy("b/plain-0", "a/plain-0"))
    made.harm("", harm.inside("a/plain-0", harm.remove(harm.log(120, "*"))))
    result = segscope("compare", made.root, "--json")
    (partition,) = json.loads(result.stdout)["partitions"]
    assert (result.returncode, [each["log_end_offset"] for each in partition["replicas"]]) == (0, [120, 141])

    assert segscope("digest", made.root / "b", "--out", made.root / "b/inside").returncode == 2
    assert segscope("digest", made.root / "b", "--out", made.properties).returncode == 2
    assert segscope("digest", made.root / "b", "--out", tmp_path / "b.digest").returncode == 0
    made.harm("", harm.inside("a/plain-0", harm.bad_crc(30, 2)))
    result = segscope("compare", made.root / "a/plain-0", tmp_path / "b.digest")
    assert result.returncode == 1 and "at offsets 36–38" in result.stdout


def test_a_real_cluster_agrees_with_itself(corpus, tmp_path):
    """Its brokers rolled, cleaned and stamped their horizons each in its own time."""
    brokers = sorted((corpus / "kafka-4.4-cluster").glob("broker-*"))
    for broker in brokers:
        digest, _ = make_digest(list(discover([broker]).partitions), None, Settings, faults_in, int)
        (tmp_path / f"{broker.name}.digest").write_bytes(encode_digest(digest))
    digests = sorted(tmp_path.glob("*.digest"))
    for paths in (brokers, digests, [brokers[0], *digests[1:]]):
        results = compared(*paths)
        assert len(results) > 30 and [each.summary for each in results if each.is_bad] == []


def test_threads_change_nothing(run, replica, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "WORTH_A_THREAD", 0)
    sides = replica(1, pairs(0, 40)), replica(2, pairs(0, 20) + pairs(20, 40, value=b"other"))
    for number in range(1, 30):
        shutil.copytree(sides[0] / "t-0", sides[0] / f"t-{number}")
        shutil.copytree(sides[number % 3 == 0] / "t-0", sides[1] / f"t-{number}")

    def outputs(threads):
        digest = tmp_path / f"{threads}.digest"
        assert run("digest", sides[0], "--out", digest, "--threads", threads).returncode == 0
        return digest.read_bytes(), json.loads(run("compare", *sides, "--json", "--threads", threads).stdout)

    alone = outputs(1)
    assert [each["status"] for each in alone[1]["partitions"]] == ["diverged"] * 10 + ["same"] * 20
    assert outputs(5) == alone


def test_a_digest_reads_a_sound_log_once_and_makes_no_object_for_a_batch(replica, monkeypatch):
    batches, read, made = pairs(0, 6000), [], []
    path = replica(1, batches[:1000], batches[1000:])
    monkeypatch.setattr(Throttler, "spend", lambda _, size: read.append(size))
    monkeypatch.setattr(Batch, "with_data", lambda *given, real=Batch.with_data: made.append(1) or real(*given))
    (summary,) = read_digest(digest_of(path)).replicas
    assert (sum(read), summary.shift, summary.log_end_offset) == (sum(map(len, batches)), 3, 6000)
    assert not made or kernel is twin


def test_a_digest_leaves_out_a_batch_whose_wrong_offset_lies_beyond_the_end(replica):
    (summary,) = read_digest(digest_of(replica(1, [pair(0), pair(1 << 40), pair(4)]))).replicas
    assert [bucket.last_offset for bucket in unpack(summary)] == [1, 5]
