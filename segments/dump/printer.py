"""The text of whole batches: from the kernel where it can print them, and from `BatchText` otherwise."""

import threading
from collections.abc import Callable, Iterable, Iterator

from segments.dump.batches import BatchText
from segments.dump.contents import prints_plain_text
from segments.dump.options import DumpOptions, Line
from segments.dump.reading import whole_header
from segments.errors import FormatError, SegscopeError
from segments.format import codecs, dump_text
from segments.format.batch import HEADER_SIZE, parse_header
from segments.format.cursor import as_bytes
from segments.format.framing import stated_size
from segments.format.kernel import kernel

_BUFFER_BYTES = 4 << 20
_BLOCK_BYTES = 256 << 10
_LARGE_BATCH_BYTES = 8 << 10  # with one line for each, such batches are printed as fast as they are read


class _Buffers(threading.local):
    """Each thread's own room for the kernel's text and for one batch's decompressed records."""

    def __init__(self) -> None:
        self.text = codecs.lazy_buffer(_BUFFER_BYTES)
        self.body = codecs.lazy_buffer(_BUFFER_BYTES)


class Printer:
    """Turns batches into the dump's text. Several threads may use one at the same time."""

    def __init__(self, options: DumpOptions) -> None:
        self._any_batch = BatchText(options)
        self._buffers = _Buffers()
        self._mode = _kernel_mode(options)

    def gains_from_threads(self, sample: memoryview) -> bool:
        """Whether batches like these give threads more work than it takes to hand them over."""
        if self._mode is None or "Python" in kernel.describe():  # Only the C kernel and the codecs release the GIL.
            return False
        found = kernel.scan(sample, False)
        return bool(self._mode) or found.size <= found.batch_count * _LARGE_BATCH_BYTES

    def text(
        self, data: memoryview, size: int, position: int, on_error: Callable[[FormatError], object] | None = None
    ) -> Iterator[bytes]:
        """Yield blocks of text for the whole batches in `data[:size]`, which lies at `position` in the file.

        Raises where Kafka throws, unless `on_error` takes the error.
        """
        at = 0
        while at < size:
            done, block = self._by_kernel(data[at : min(size, at + _BUFFER_BYTES)], position + at)
            if done:
                yield block
                at += done
                continue
            end = at + stated_size(data[at:])
            try:
                batch = whole_header(data[at:], position + at).with_data(as_bytes(data[at:end]))
                for block in in_blocks(self._any_batch.lines(batch)):
                    yield block
            except FormatError as error:
                if on_error is None:
                    raise
                if block and not block.endswith(b"\n"):
                    yield b"\n"
                on_error(error)
            at = end

    def _by_kernel(self, data: memoryview, position: int) -> tuple[int, bytes]:
        """How many bytes of `data` the kernel has printed, and their text."""
        out, at, used, body = self._buffers.text, 0, 0, None
        while self._mode is not None:
            done, used, is_full = kernel.dump_lines(data[at:], position + at, self._mode, body, out, used)
            at += done
            if is_full or (body is not None and not done) or (body := self._decompressed(data[at:])) is None:
                break
        return at, bytes(out[:used])

    def _decompressed(self, data: memoryview) -> memoryview | None:
        """The records of the compressed magic 2 batch that `data` starts with, if they are sound and fit the buffer."""
        header, out = parse_header(data), self._buffers.body
        if not (header and header.magic == 2 and header.codec_id and HEADER_SIZE < header.size <= len(data)):
            return None
        try:
            length = codecs.decompress_into(header.codec_id, data[HEADER_SIZE : header.size], out)
        except FormatError:
            return None
        return None if length is None else out[:length]


def in_blocks(lines: Iterable[Line]) -> Iterator[bytes]:
    """The lines' text, joined into blocks that are worth a write. What comes before an error is yielded first."""
    block = bytearray()
    try:
        for line in lines:
            block += line.text
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except SegscopeError:
        if block:
            yield bytes(block)
        raise
    if block:
        yield bytes(block)


def _kernel_mode(options: DumpOptions) -> int | None:
    """What `kernel.dump_lines` is to print, or None if it cannot print with these options."""
    if options.old:
        return None
    if not options.prints_records:
        return 0
    if options.escape or not prints_plain_text(options):
        return None
    metadata = 0 if options.skip_record_metadata else dump_text.METADATA
    return dump_text.RECORDS | metadata | (dump_text.CONTENTS if options.prints_contents else 0)
