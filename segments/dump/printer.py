"""Turns stretches of a log into text in a reused buffer: by the kernel where it can, and by `BatchText` otherwise."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, cast

from segments.dump import framing
from segments.dump.contents import prints_plain_text
from segments.dump.options import Line, Options, Write
from segments.errors import FormatError
from segments.format.batch import CODEC_MASK, CRC_FROM, HEADER_SIZE, LOG_OVERHEAD, MAGIC_AT, Batch
from segments.format.kernel import kernel
from segments.format.large import untouched_buffer
from segments.format.source import Source, Window

if TYPE_CHECKING:
    from segments.dump.batches import BatchText

_TEXT_BYTES = 8 << 20
_BODY_BYTES = 4 << 20


class Printer:
    """`await_turn` is called before any write, and before any work whose memory follows the size of a batch."""

    def __init__(self, source: Source, options: Options, write: Write, await_turn: Callable[[], object] = int) -> None:
        self._source = source
        self._write = write
        self._await_turn = await_turn
        self._options = options
        self._out, self._used = untouched_buffer(_TEXT_BYTES), 0
        self._in_line = False
        self._body = untouched_buffer(_BODY_BYTES)
        self._window = Window(source)
        self._mode = _kernel_mode(options)

    @cached_property
    def _text(self) -> "BatchText":
        from segments.dump.batches import BatchText  # the kernel prints most logs alone, and start-up time counts

        return BatchText(self._options, in_pieces=True)

    def stretch(self, data: memoryview, position: int, on_error: Callable[[FormatError], object] | None = None) -> None:
        """`data` holds whole batches. Raises where Kafka throws, unless `on_error` takes the error."""
        at, mode, body = 0, self._mode, None
        while at < len(data):
            if mode is not None:
                done, self._used, full = kernel.dump_lines(data[at:], position + at, mode, body, self._out, self._used)
                at += done
                if at == len(data):
                    return
                if done:
                    body = None
                if full and self._used:
                    self.flush()
                    continue
                if not full and body is None and (body := self._decompressed(data, at)) is not None:
                    continue
                body = None
            size = _size(data, at)
            try:
                self._any_batch(data[at : at + size], position + at)
            except FormatError as error:
                if on_error is None:
                    raise
                self.end_line()
                on_error(error)
            at += size

    def _any_batch(self, data: memoryview, position: int) -> None:
        self._await_turn()
        if header := framing.header_at(self._window, position, self._window.size):
            # A large batch is not copied: nothing keeps it beyond this call.
            stored = bytes(data) if len(data) < _BODY_BYTES else cast(bytes, data)
            self.lines(self._text.lines(Batch._make((*header[:-1], stored))))

    def end_line(self) -> None:
        if self._in_line:
            self.lines([Line(b"\n")])

    def lines(self, lines: Iterable[Line]) -> None:
        for text, _, _ in lines:
            self._in_line = not text.endswith(b"\n")
            if len(text) > len(self._out) - self._used:
                self.flush()
            if len(text) > len(self._out):
                self._write(text)
            else:
                self._out[self._used : self._used + len(text)] = text
                self._used += len(text)

    def flush(self) -> None:
        self._await_turn()
        used, self._used = self._used, 0
        if used:
            self._write(self._out[:used])

    def _decompressed(self, data: memoryview, at: int) -> memoryview | None:
        size = _size(data, at)
        if size <= HEADER_SIZE or data[at + MAGIC_AT] != 2 or not (codec_id := data[at + CRC_FROM + 1] & CODEC_MASK):
            return None
        from segments.format import codecs

        try:
            length = codecs.decompress_into(codec_id, data[at + HEADER_SIZE : at + size], self._body)
        except FormatError:
            return None
        return None if length is None else self._body[:length]


def _size(data: memoryview, at: int) -> int:
    return LOG_OVERHEAD + int.from_bytes(data[at + 8 : at + LOG_OVERHEAD])


def _kernel_mode(options: Options) -> int | None:
    if options.old:
        return None
    if not options.prints_records:
        return 0
    if options.escape or not prints_plain_text(options):
        return None
    from segments.format import dump_text

    metadata = 0 if options.skip_record_metadata else dump_text.METADATA
    return dump_text.RECORDS | metadata | (dump_text.CONTENTS if options.prints_contents else 0)


def is_worth_threads(options: Options) -> bool:
    """Only the kernel and the codecs work outside the interpreter's lock."""
    return _kernel_mode(options) is not None and "Python" not in kernel.describe()
