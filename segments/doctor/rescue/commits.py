"""The groups' commits for a deleted topic. They lie under the coordinator's tombstones, until compaction."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from segments.doctor.rescue.replica import Replica
from segments.doctor.rescue.result import RestoredCommit
from segments.errors import FormatError
from segments.format.build import build_batch
from segments.format.control import marker_of
from segments.format.records import Record, iter_records, records_bytes
from segments.payloads import internal
from segments.payloads.schemas import ZERO_UUID

_CLOCKS_DIFFER_MS = 60_000  # between the controller and a coordinator
_RECORDS_IN_A_BATCH = 100


class Rewrite(NamedTuple):
    """A record to append. Without a value, it takes back a commit that was made for a newer topic of the same name."""

    key: bytes
    value: bytes | None
    commit: RestoredCommit | None = None


def rewrites(log: Replica, topic: str, topic_id: str, deleted_at: int | None) -> list[Rewrite]:
    """What makes the commits in one partition of `__consumer_offsets` those that the topic had at its end."""
    last: dict[bytes, Record] = {}
    wanted: dict[bytes, Rewrite] = {}
    foreign: set[bytes] = set()
    for record in sorted(_commits_in_effect(log, topic), key=lambda record: record.offset):
        assert record.key
        last[record.key] = record
        with suppress(FormatError):
            key = internal.decode_key("group", record.key)
            if record.value is None:
                if deleted_at is not None and record.timestamp < deleted_at - _CLOCKS_DIFFER_MS:
                    wanted.pop(record.key, None)  # it had expired, or its group was deleted
                continue
            value = internal.decode_value("group", key.type_id, record.value).fields
            its_id = value.get("topicId", ZERO_UUID)
            is_earlier = deleted_at is None or record.timestamp <= deleted_at
            if its_id == topic_id or (its_id == ZERO_UUID and is_earlier):
                commit = RestoredCommit(key.fields["group"], topic, key.fields["partition"], value["offset"])
                wanted[record.key] = Rewrite(record.key, record.value, commit)
            else:
                foreign.add(record.key)
    due = (wanted.get(key, Rewrite(key, None)) for key in last if key in wanted or key in foreign)
    return [each for each in due if each.value != last[each.key].value]


def _commits_in_effect(log: Replica, topic: str) -> Iterator[Record]:
    """The topic's commits and their tombstones, without those of transactions that did not commit."""
    name, pending = topic.encode(), dict[int, list[Record]]()
    for batch in (item for segment in log.segments for item in segment.good_batches()):
        with suppress(FormatError):
            if batch.is_control:
                ended = pending.pop(batch.producer_id, [])
                yield from ended if (marker := marker_of(batch)) and marker.committed else ()
            elif name in bytes(body := records_bytes(batch)):
                records = [record for record in iter_records(batch, body) if _is_commit_of(record, topic)]
                if batch.is_transactional:
                    pending.setdefault(batch.producer_id, []).extend(records)
                else:
                    yield from records


def _is_commit_of(record: Record, topic: str) -> bool:
    with suppress(FormatError):
        key = internal.decode_key("group", record.key or b"")
        return key.name == "OffsetCommitKey" and key.fields["topic"] == topic
    return False


def batches_of(records: Sequence[Rewrite], offset: int, epoch: int, timestamp: int) -> bytes:
    """The records as batches that start at `offset`."""
    pairs = [(each.key, each.value) for each in records]
    return b"".join(
        build_batch(pairs[at : at + _RECORDS_IN_A_BATCH], offset + at, timestamp, leader_epoch=epoch)
        for at in range(0, len(pairs), _RECORDS_IN_A_BATCH)
    )
