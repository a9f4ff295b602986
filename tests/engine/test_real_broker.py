"""A real broker starts on partitions that the engine wrote, and a real consumer gets every record."""

import pytest

from segments.engine.options import ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.format.batch import CODECS
from tests.support.oracle.broker import Broker
from tests.support.oracle.kafka import need_kafka
from tests.support.sandboxes import START, folder, keyed, records

pytestmark = pytest.mark.kafka


@pytest.mark.full
def test_a_consumer_gets_every_record(make, tmp_path):
    kafka = need_kafka()
    box, sent, aborted = make({"segment.bytes": 2000}), [], []
    box.create_topic("filler", configs={"segment.bytes": 100_000})
    box.perf("filler", 500, 1000)
    box.create_topic("keys", configs={"segment.bytes": 2000, "cleanup.policy": "compact"})
    for number, codec in enumerate(CODECS * 2):
        new = [
            r._replace(headers=[(b"codec", codec.encode())], timestamp=START - number)
            for r in keyed(30, first=len(sent))
        ]
        new.append(ProducerRecord(b"k%d" % number, None, [], START))
        ending = ("commit", "abort", None)[number % 3]
        options = ProducerOptions(codec=codec, batch_records=7, transactional_id=ending, ending=ending or "commit")
        box.produce("t", new, options)
        box.produce("keys", new, options)
        sent += new
        aborted += [ending == "abort"] * len(new)
    box.roll("keys")
    assert box.compact("keys").has_event("compact")
    folders = [folder(box, name) for name in ("t-0", "filler-0", "keys-0")]

    with Broker(kafka, [tmp_path / "logs"], tmp_path / "work") as broker:
        broker.adopt(folders, {"retention.ms": -1})
        everything, committed = broker.consume(), broker.consume(isolation="read_committed")

    def received(consumed):
        assert consumed.error is None
        return [
            (r.key, r.value, [(name.encode(), value) for name, value in r.headers], r.timestamp)
            for r in consumed.records
        ]

    kept = [record[:4] for record, lost in zip(sent, aborted, strict=True) if not lost]
    assert received(everything["t-0"]) == [record[:4] for record in sent]
    assert received(committed["t-0"]) == kept
    assert sorted(received(committed["keys-0"])) == sorted({record[0]: record for record in kept}.values())
    assert [(r.offset, r.value) for r in everything["filler-0"].records] == list(
        enumerate(r.value for r in records(box, "filler-0"))
    )
    assert len(everything["filler-0"].records) == 500
    # Kafka verified every batch and rebuilt every index, and found nothing to change.
    for ours in (path for each in folders for path in sorted(each.glob("*.log"))[:-1]):
        for suffix in (".log", ".index", ".timeindex"):
            theirs = tmp_path / "logs" / ours.parent.name / ours.with_suffix(suffix).name
            assert theirs.read_bytes() == ours.with_suffix(suffix).read_bytes(), theirs
