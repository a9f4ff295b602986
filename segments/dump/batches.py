"""The lines of any one batch, in either style. The kernel prints the ordinary ones faster, and the same."""

from collections.abc import Iterator

from segments.dump.contents import HIDDEN, parser_for
from segments.dump.entries import Entry, entries, is_valid, require_known
from segments.dump.options import Line, Options
from segments.errors import FormatError, SegscopeError
from segments.format import control, dump_text
from segments.format.batch import HEADER_SIZE, Batch
from segments.format.dump_text import BOOLEANS, java_text
from segments.format.pieces import joined, pieces
from segments.format.records import LONG_RECORD, Record

_MARKER_TYPES = 2


class BatchText:
    """With `in_pieces`, the line of a long record comes as several, of which only the last has a line end."""

    def __init__(self, options: Options, *, in_pieces: bool = False) -> None:
        self._in_pieces = in_pieces
        self._options = options
        self._old = options.old
        self._parse = parser_for(options)
        self._prints_contents = options.prints_contents

    def lines(self, batch: Batch) -> Iterator[Line]:
        """Raises where Kafka throws, after as much as Kafka has printed by then."""
        if not (self._old and self._options.deep_iteration):
            yield from self._line(self._batch_parts(batch), batch, batch.position, batch.size)
        if not self._options.prints_records:
            return
        if batch.magic < 2 or batch.record_count:
            require_known(batch, self._old)
        records_at = batch.position + (HEADER_SIZE if batch.magic >= 2 else 0)
        for entry in entries(batch):
            record = entry.record
            place = (batch.position, batch.size) if batch.codec_id else (records_at + record.position, record.size)
            if record.size <= LONG_RECORD:
                yield from self._line(self._record_parts(batch, entry), batch, *place)
            else:
                yield from self._line(self._long_record_parts(batch, entry), batch, *place, self._in_pieces)

    def _line(
        self, parts: Iterator[bytes], batch: Batch, position: int, length: int, in_pieces: bool = False
    ) -> Iterator[Line]:
        done: list[bytes] = []
        try:
            if in_pieces:
                yield from (Line(self._escaped([part]), position, length) for part in parts if part)
            else:
                done.extend(parts)
        except SegscopeError as error:
            if done:
                yield Line(self._escaped(done), position, length)
            cause = error.cause if isinstance(error, FormatError) else error.message
            raise FormatError(cause, position=batch.position, code=error.code) from None
        yield Line(self._escaped(done) + b"\n", position, length)

    def _escaped(self, parts: list[bytes]) -> bytes:
        text, escape = b"".join(parts), self._options.escape
        return escape(text.decode()).encode() if escape else text

    def _batch_parts(self, batch: Batch) -> Iterator[bytes]:
        yield _old_identity(batch) if self._old else dump_text.batch_identity(batch)
        require_known(batch, self._old)
        yield (_old_storage if self._old else dump_text.batch_storage)(batch, is_valid(batch))

    def _record_parts(self, batch: Batch, entry: Entry) -> Iterator[bytes]:
        record, with_metadata = entry.record, not self._options.skip_record_metadata
        if with_metadata:
            keys = [HIDDEN if self._options.hide_payloads else key for key, _ in record.headers]
            yield (_old_metadata if self._old else _metadata)(batch, entry, keys)
            if batch.is_control:
                yield self._control(record)
        if self._prints_contents and not batch.is_control:
            if entry.unreadable:
                raise FormatError(entry.unreadable)
            key, payload = self._parse(record)
            key, payload = key and java_text(key), payload and java_text(payload)
            yield dump_text.contents(key, payload, after_metadata=with_metadata)

    def _long_record_parts(self, batch: Batch, entry: Entry) -> Iterator[bytes]:
        """The same text as `_record_parts`, from fields that may be views."""
        record, with_metadata = entry.record, not self._options.skip_record_metadata
        if with_metadata:
            metadata = (_old_metadata if self._old else _metadata)(batch, entry, [])
            if record.headers:
                keys = (HIDDEN if self._options.hide_payloads else key for key, _ in record.headers)
                yield metadata.removesuffix(b"]")
                yield from joined(b",", (map(java_text, pieces(key)) for key in keys))
            yield b"]" if record.headers else metadata
            if batch.is_control:
                yield self._control(record._replace(value=record.value and bytes(record.value)))
        if self._prints_contents and not batch.is_control:
            if entry.unreadable:
                raise FormatError(entry.unreadable)
            key, payload = self._parse(record)
            yield dump_text.contents(None if key is None else b"", None, after_metadata=with_metadata)
            yield from map(java_text, pieces(key or b""))
            after = with_metadata or key is not None
            yield dump_text.contents(None, None if payload is None else b"", after_metadata=after)
            yield from map(java_text, pieces(payload or b""))

    def _control(self, record: Record) -> bytes:
        type_id = control.control_type_id(record.key)
        if marker := control.parse_marker(record.key, record.value):
            if record.value and record.value[0] >= 0x80:
                raise FormatError("a transaction marker has a negative version")
            return dump_text.marker(*marker)
        if self._old or not _MARKER_TYPES <= type_id < len(control.CONTROL_TYPES):
            return b" controlType: UNKNOWN(%d)" % type_id
        from segments.dump.decoders import control_text  # only KRaft's own log needs the schemas

        return control_text(type_id, record.value).encode(errors="replace")


def _metadata(batch: Batch, entry: Entry, header_keys: list[bytes]) -> bytes:
    record = entry.record
    identity = dump_text.record_identity(batch, record.offset, record.timestamp, entry.key_size, entry.value_size)
    if batch.magic < 2:
        return identity + dump_text.legacy_extras(entry.valid, entry.crc)
    return identity + dump_text.record_extras(batch, record.offset, header_keys)


def _old_identity(batch: Batch) -> bytes:
    if batch.magic < 2:
        return b"offset: %d" % batch.last_offset
    return (
        f"baseOffset: {batch.base_offset} lastOffset: {batch.last_offset} baseSequence: {batch.base_sequence}"
        f" lastSequence: {dump_text.last_sequence(batch)} producerId: {batch.producer_id}"
        f" producerEpoch: {batch.producer_epoch} partitionLeaderEpoch: {batch.leader_epoch} isTransactional: "
    ).encode() + BOOLEANS[batch.is_transactional]


def _old_storage(batch: Batch, valid: bool) -> bytes:
    return (
        f" position: {batch.position} {batch.timestamp_type}: {batch.max_timestamp} isvalid: {str(valid).lower()}"
        f" size: {batch.size} magic: {batch.magic} compresscodec: {batch.codec.upper()} crc: {batch.crc}"
    ).encode()


def _old_metadata(batch: Batch, entry: Entry, header_keys: list[bytes]) -> bytes:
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
    ).encode() + dump_text.header_keys(header_keys)
