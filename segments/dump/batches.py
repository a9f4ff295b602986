"""The lines of any one batch, in either style. The kernel prints the ordinary ones faster, and the same."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from segments.dump.contents import HIDDEN, Parser, parser_for
from segments.dump.entries import DumpedRecord, entries, is_valid, require_known
from segments.dump.options import DumpOptions, Line
from segments.errors import FormatError, SegscopeError
from segments.format import control, dump_text
from segments.format.batch import HEADER_SIZE, Batch
from segments.format.dump_text import BOOLEANS, java_text, java_text_pieces
from segments.format.records import Record

_MARKER_TYPES = 2
_MAX_LINE_BYTES = 1 << 20
_MAX_GROWTH = 64  # how many times its record's size a line can have, decoded


class BatchText:
    """Formats batches in Python. A line of over 1 MiB comes as several `Line`s, and only the last has a line end."""

    def __init__(self, options: DumpOptions, parse: Parser | None = None) -> None:
        self._options = options
        self._old = options.old
        self._parse = parse or parser_for(options)

    def lines(self, batch: Batch) -> Iterator[Line]:
        """Yield a batch's lines. Raises where Kafka throws, after as much as Kafka has printed by then."""
        if not (self._old and self._options.deep_iteration):
            parts = [_old_identity(batch) if self._old else dump_text.batch_identity(batch)]
            try:
                require_known(batch, self._old)
            except FormatError as error:
                yield from self._cut_short(parts, error, batch, batch.position, batch.size)
            parts.append((_old_storage if self._old else dump_text.batch_storage)(batch, is_valid(batch)))
            yield from self._in_pieces(parts, batch.position, batch.size, b"\n")
        if self._options.prints_records:
            if batch.magic < 2 or batch.record_count:
                require_known(batch, self._old)
            yield from self._record_lines(batch)

    def _record_lines(self, batch: Batch) -> Iterator[Line]:
        options, parse, is_control, has_headers = self._options, self._parse, batch.is_control, batch.magic >= 2
        with_metadata, with_contents = not options.skip_record_metadata, options.prints_contents and not is_control
        metadata = partial(_old_metadata, batch) if self._old else _metadata(batch)
        start, is_packed = batch.position + (HEADER_SIZE if has_headers else 0), batch.codec_id
        for entry in entries(batch):
            record, parts = entry.record, []
            position, length = (batch.position, batch.size) if is_packed else (start + record.position, record.size)
            try:
                if with_metadata:
                    parts.append(metadata(entry))
                    if has_headers:
                        parts += dump_text.header_keys(self._header_keys(record) if record.headers else ())
                    if is_control:
                        parts.append(self._control(record))
                if with_contents:
                    if entry.unreadable:
                        raise FormatError(entry.unreadable)
                    key, payload = parse(record)
                    parts += dump_text.contents(key, payload, with_metadata)
                    del key, payload
            except SegscopeError as error:
                yield from self._cut_short(parts, error, batch, position, length)
            if record.size * _MAX_GROWTH > _MAX_LINE_BYTES or options.escape:
                yield from self._in_pieces(parts, position, length, b"\n")
            else:
                yield tuple.__new__(Line, (java_text(b"".join(parts)) + b"\n", position, length))
            del entry, record, parts  # before the next, which may be large, is read

    def _in_pieces(self, parts: list[bytes], position: int, length: int, end: bytes) -> Iterator[Line]:
        done = bytearray()
        for piece in chain.from_iterable(map(java_text_pieces, parts)):
            done += piece
            if len(done) > _MAX_LINE_BYTES:
                yield Line(self._escaped(done), position, length)
                done.clear()
        if done or end:
            yield Line(self._escaped(done) + end, position, length)

    def _cut_short(self, parts: list[bytes], error: SegscopeError, batch: Batch, at: int, size: int) -> Iterator[Line]:
        """Yield as much of a line as there is, and then raise."""
        yield from self._in_pieces(parts, at, size, b"")
        cause = error.cause if isinstance(error, FormatError) else error.message
        raise FormatError(cause, position=batch.position, code=error.code) from None

    def _escaped(self, text: bytearray) -> bytes:
        escape = self._options.escape
        return escape(text.decode()).encode() if escape else bytes(text)

    def _header_keys(self, record: Record) -> list[bytes]:
        return [HIDDEN if self._options.hide_payloads else key for key, _ in record.headers]

    def _control(self, record: Record) -> bytes:
        type_id = control.control_type_id(record.key)
        if marker := control.parse_marker(record.key, record.value):
            if record.value and record.value[0] >= 0x80:
                raise FormatError("a transaction marker has a negative version")
            return dump_text.marker(*marker)
        if self._old or not _MARKER_TYPES <= type_id < len(control.CONTROL_TYPES):
            return b" controlType: UNKNOWN(%d)" % type_id
        from segments.dump.decoders.current import control_text  # only the metadata log has such records

        return control_text(type_id, record.value)


def _metadata(batch: Batch) -> Callable[[DumpedRecord], bytes]:
    """What starts the line of each of this batch's records."""
    identity, is_legacy = dump_text.record_identity(batch), batch.magic < 2
    no_sequence = dump_text.sequence_text(batch, 0) if batch.base_sequence < 0 else None

    def text(entry: DumpedRecord) -> bytes:
        record = entry.record
        start = identity % (record.offset, record.timestamp, entry.key_size, entry.value_size)
        if is_legacy:
            return start + dump_text.legacy_extras(entry.valid, entry.crc)
        return start + (no_sequence or dump_text.sequence_text(batch, record.offset))

    return text


def _old_identity(batch: Batch) -> bytes:
    if batch.magic < 2:
        return b"offset: %d" % batch.last_offset
    return (
        f"baseOffset: {batch.base_offset} lastOffset: {batch.last_offset} baseSequence: {batch.base_sequence}"
        f" lastSequence: {batch.last_sequence} producerId: {batch.producer_id}"
        f" producerEpoch: {batch.producer_epoch} partitionLeaderEpoch: {batch.leader_epoch} isTransactional: "
    ).encode() + BOOLEANS[batch.is_transactional]


def _old_storage(batch: Batch, valid: bool) -> bytes:
    return (
        f" position: {batch.position} {batch.timestamp_type}: {batch.max_timestamp} isvalid: {str(valid).lower()}"
        f" size: {batch.size} magic: {batch.magic} compresscodec: {batch.codec.upper()} crc: {batch.crc}"
    ).encode()


def _old_metadata(batch: Batch, entry: DumpedRecord) -> bytes:
    record = entry.record
    text = (
        f"offset: {record.offset} position: {batch.position} {batch.timestamp_type}: {record.timestamp}"
        f" isvalid: {str(entry.valid).lower()} keysize: {entry.key_size} valuesize: {entry.value_size}"
        f" magic: {batch.magic} compresscodec: {batch.codec.upper()}"
    )
    if batch.magic < 2:
        return f"{text} crc: {entry.crc}".encode()
    return (
        f"{text} producerId: {batch.producer_id} producerEpoch: {batch.producer_epoch}"
        f" sequence: {dump_text.record_sequence(batch, record.offset)}"
        f" isTransactional: {str(batch.is_transactional).lower()}"
    ).encode()
