"""The Python parsers on fuzzed bytes. Each may return, or raise `SegscopeError`; anything else is a fault."""

from contextlib import suppress

from segments import units
from segments.doctor.explain.clues import find_clues
from segments.doctor.explain.entries import split_entries
from segments.doctor.explain.recognise import recognise
from segments.errors import SegscopeError
from segments.format import checkpoints, control, fields, names
from segments.format.batch import Batch
from segments.format.indexes import OffsetIndex, TimeIndex, TransactionIndex
from segments.format.properties import parse_properties
from segments.format.records import crc_matches, iter_records, records_bytes
from segments.format.resync import first_batch
from segments.format.snapshot import parse_snapshot
from segments.format.source import BytesSource
from segments.format.walk import flatten, walk
from segments.insight import offsets
from segments.insight.capacity.log4j import parse_appenders
from segments.insight.records import query as search_query
from segments.insight.settings.pasted_text import parse_pasted
from segments.payloads import internal
from segments.payloads.avro import AvroSchema
from segments.payloads.meaning import interpret
from segments.payloads.registry import Registry
from segments.policy.config.checks import check_server_properties, check_topic_config
from tests.fuzz import file_targets
from tests.support.logs import with_valid_crcs


def log(data):
    position = 0
    for item in flatten(walk(BytesSource(data), chunk=512)):
        assert item.position == position < item.end
        position = item.end
        if isinstance(item, Batch):
            assert crc_matches(item)
            with suppress(SegscopeError):
                _records(item)
    assert position == len(data)
    assert len(data) // 2 <= first_batch(BytesSource(data), len(data) // 2) <= len(data)


def _records(batch):
    fields.header_fields(batch, batch.data)
    body = records_bytes(batch)
    for record in iter_records(batch, body):
        fields.record_fields(batch, body, record)
        interpret(None, record.key, record.value, control=batch.is_control, spans=True)
    control.marker_of(batch)


def payloads(data):
    """A topic, a key's length, the key and the value."""
    topics, (choice, length) = [None, *internal.FAMILIES], data[:2].ljust(2, b"\0")
    key, value = data[2 : 2 + length], data[2 + length :]
    for meaning in interpret(topics[choice % len(topics)], key, value, control=choice > 200, spans=True):
        meaning.text(indent=2)
        meaning.fields(0)


def avro(data):
    schema, _, value = data.partition(b"\0")
    AvroSchema(schema.decode(errors="replace")).decode(value)


def indexes(data):
    for kind in (OffsetIndex, TimeIndex, TransactionIndex):
        index = kind(BytesSource(data), 5)
        assert len(list(index)) == len(index)


def schema_registry(data):
    registry = Registry(data.splitlines)
    for schema in registry.find(1, "t", "value").schemas:
        registry.parsed(schema)


def pasted_error(text):
    for entry in split_entries(text):
        recognise(entry)
        find_clues(entry.message, {"orders"}).described()


def typed_words(text):
    for parse in (offsets.parse_rules, offsets.parse_partitions, search_query.parse_offset, search_query.parse_header):
        with suppress(SegscopeError):
            parse(text)
    search_query.parse_key(text, search_query.KEY_ENCODINGS[len(text) % 3])


def _text(parse):
    return lambda data: parse(data.decode(errors="surrogateescape"))


def _log4j(name):
    return lambda data: parse_appenders(name, data)


TARGETS = {
    "log": log,
    "log with valid CRCs": lambda data: log(with_valid_crcs(data)),
    "payloads": payloads,
    "avro": avro,
    "indexes": indexes,
    "snapshot": parse_snapshot,
    "offset checkpoint": checkpoints.parse_offset_checkpoint,
    "leader epochs": checkpoints.parse_leader_epochs,
    "partition.metadata": checkpoints.parse_partition_metadata,
    "properties": parse_properties,
    "pasted settings": parse_pasted,
    "broker settings": lambda data: check_server_properties(parse_properties(data).values),
    "topic settings": lambda data: check_topic_config(parse_properties(data).values),
    "produce jsonl": file_targets.produce_input("jsonl"),
    "produce text": file_targets.produce_input("text", {"parse.key": "true", "parse.headers": "true"}),
    "delete-records": file_targets.delete_records,
    "dump": file_targets.dump,
    "dump with a decoder": file_targets.dump_decoders,
    "digest": file_targets.digest,
    "sandbox.json": file_targets.sandbox_state,
    "repair journal": file_targets.repair_journal,
    "schema registry": schema_registry,
    "pasted error": _text(pasted_error),
    "typed words": _text(typed_words),
    "log4j.properties": _log4j("log4j.properties"),
    "log4j2.yaml": _log4j("log4j2.yaml"),
    "log4j2.xml": _log4j("log4j2.xml"),
    "time": _text(units.parse_time),
    "duration": _text(units.parse_duration),
    "size": _text(units.parse_size),
    "file name": _text(names.parse_file_name),
    "folder name": _text(names.parse_folder_name),
}
_IN_ORDER = list(TARGETS.values())


def parse(fuzzed):
    """The first byte chooses the parser."""
    with suppress(SegscopeError):
        _IN_ORDER[fuzzed[0] % len(_IN_ORDER) if fuzzed else 0](fuzzed[1:])
