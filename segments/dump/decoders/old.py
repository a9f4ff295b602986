"""The two decoders of Kafka 0.11. They know only the record versions of their day, and throw at any other."""

from collections.abc import Callable
from functools import partial

from segments.dump.decoders import scala_order
from segments.dump.decoders.current import Texts
from segments.errors import FormatError
from segments.format.cursor import Cursor
from segments.format.dump_text import java_text
from segments.format.records import Record
from segments.payloads import internal
from segments.payloads.schemas import Family, Fields
from segments.policy.placement import java_hash


def _decode(family: Family, record: Record, last_type: int, last_version: int) -> tuple[Fields, Fields]:
    if record.key is None or record.value is None:
        raise FormatError(f"Kafka 0.11's decoder needs a key and a value, and offset {record.offset} lacks one")
    key = internal.decode_key(family, record.key)
    value = internal.decode_value(family, key.type_id, record.value)
    if key.type_id > last_type or value.version > last_version:
        raise FormatError(f"Kafka 0.11 does not know version {value.version} of {value.name}; leave out --style 0.11")
    return key.fields, value.fields


def _hex(data: bytes) -> str:
    return f"{int.from_bytes(data):X}" if data else ""


def _consumer_assignment(blob: bytes) -> str:
    cursor, partitions = Cursor(blob), []
    if cursor.integer(2, "an assignment's version") < 0:
        raise FormatError("an assignment has a negative version")
    for _ in range(cursor.integer(4, "the number of topics")):
        topic = java_text(cursor.take(cursor.integer(2, "a topic's length"), "a topic")).decode()
        count = cursor.integer(4, "the number of partitions")
        partitions += [f"{topic}-{cursor.integer(4, 'a partition')}" for _ in range(count)]
    user_data = _hex(cursor.take(cursor.integer(4, "the user data's length"), "the user data"))
    return f"[{', '.join(partitions)}]" + (f":{user_data}" if user_data else "")


def _offsets(record: Record) -> tuple[str | None, str | None]:
    if record.value is None:
        return None, None
    key, value = _decode("group", record, 2, 1)
    if "topic" in key:
        metadata = f":{value['metadata']}" if value["metadata"] else ""
        return f"offset::{key['group']}:{key['topic']}:{key['partition']}", f"{value['offset']}{metadata}"
    assignments = {member["memberId"]: member["assignment"] for member in value["members"]}
    protocol_type = value["protocolType"] if assignments else ""
    show = _consumer_assignment if protocol_type == "consumer" else _hex
    members = ",".join(f"{name}={show(assignments[name])}" for name in scala_order.hash_map(assignments, java_hash))
    protocol = "null" if value["protocol"] is None else value["protocol"]
    return f"metadata::{key['group']}", f"{protocol_type}:{protocol}:{value['generation']}:{{{members}}}"


def _partition_hash(partition: tuple[str, int]) -> int:
    return 31 * (31 + partition[1]) + java_hash(partition[0])


def _transaction(record: Record) -> tuple[str, str]:
    key, value = _decode("transaction", record, 0, 0)
    state, topics = internal.TRANSACTION_STATES.get(value["transactionStatus"]), value["transactionPartitions"]
    if state is None or (topics is None and state != "Empty"):
        raise FormatError(f"Kafka 0.11 cannot read the transaction state at offset {record.offset}")
    if state == "Empty":
        topics = []
    added = []
    for topic in topics:
        added += scala_order.immutable_set([(topic["topic"], n) for n in topic["partitionIds"]], _partition_hash)
    partitions = ", ".join(f"{topic}-{number}" for topic, number in scala_order.hash_set(added, _partition_hash))
    return f"transactionalId={key['transactionalId']}", (
        f"producerId:{value['producerId']},producerEpoch:{value['producerEpoch']},state={state},"
        f"partitions=Set({partitions}),txnLastUpdateTimestamp={value['transactionLastUpdateTimestampMs']},"
        f"txnTimeoutMs={value['transactionTimeoutMs']}"
    )


def _encoded(decode: Callable[[Record], tuple[str | None, str | None]], record: Record) -> Texts:
    key, value = (None if text is None else text.encode() for text in decode(record))
    return key, value


BUILT_IN: dict[str, Callable[[Record], Texts]] = {
    "offsets-decoder": partial(_encoded, _offsets),
    "transaction-log-decoder": partial(_encoded, _transaction),
}
