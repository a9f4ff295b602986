"""Odd framings of compressed records: Segscope reads those that Kafka's own classes read, and no others."""

import zlib
from pathlib import Path

import cramjam
import pytest

from segments.doctor.check.scan.records import damaged_records
from segments.format import codecs
from segments.format.batch import CODECS, HEADER_SIZE
from segments.format.kernel import kernel
from segments.format.source import BytesSource
from segments.format.walk import walk
from tests.support.batches import NewRecord, build_batch
from tests.support.oracle import kafka

PLAIN = build_batch([NewRecord(1, b"key", b"value %d " % number * 20) for number in range(9)])
BODY = PLAIN[HEADER_SIZE:]
GZIP, SNAPPY, LZ4, ZSTD = (codecs.compress(codec, BODY) for codec in CODECS[1:])
BLOCKS, END = LZ4[7:-4], bytes(4)
SUMMED = bytes(cramjam.lz4.compress(BODY))  # it ends in a checksum of the content
# As Java writes it: a window instead of the content's size. Here with one stored block.
STREAMED = ZSTD[:4] + b"\0\x58" + (len(BODY) << 3 | 1).to_bytes(3, "little") + BODY


def halves(codec):
    return codecs.compress(codec, BODY[:500]) + codecs.compress(codec, BODY[500:])


def lz4_header(flags, more=b""):
    start = LZ4[:4] + bytes([flags, 0x40]) + more
    return start + codecs._lz4_header_checksum(start)


def flipped(data, at, bits=1):
    return data[:at] + bytes([data[at] ^ bits]) + data[at:][1:]


def reaching_before_its_start():
    """A gzip stream that copies its first zeros from before its start. Some decoders supply zeros there."""
    deflater = zlib.compressobj(wbits=-15, zdict=bytes(64))
    return GZIP[:10] + deflater.compress(BODY) + deflater.flush() + GZIP[-8:]


WHOLE = {
    "gzip, bytes follow": GZIP + b"trailing bytes, and more than a header has",
    "gzip, a zero follows": GZIP + b"\0",
    "gzip, half a header follows": GZIP + GZIP[:6],
    "gzip, two members": halves("gzip"),
    "gzip, two members and a zero": halves("gzip") + b"\0",
    "gzip, a reserved flag": flipped(GZIP, 3, 0x80),
    "lz4, bytes follow": LZ4 + b"trailing",
    "lz4, a second frame after all records": LZ4 + LZ4,
    "lz4, right content checksum": lz4_header(0x64) + BLOCKS + END + SUMMED[-4:],
    "lz4, wrong content checksum": lz4_header(0x64) + BLOCKS + END + b"oops",
    "lz4, wrong content size": lz4_header(0x68, (7).to_bytes(8, "little")) + BLOCKS + END,
    "lz4, an empty stored block as the end": LZ4[:-1] + b"\x80",
    "snappy, a zero follows": SNAPPY + b"\0",
    "snappy, two streams": halves("snappy"),
    "zstd, two frames": halves("zstd"),
}
REFUSED = {
    "gzip, wrong checksum": flipped(GZIP, -5),
    "gzip, wrong size": flipped(GZIP, -1),
    "gzip, no trailer": GZIP[:-8],
    "gzip, a broken member follows": GZIP + GZIP[:40],
    "gzip, a distance too far back": reaching_before_its_start(),
    "gzip, zlib's framing": zlib.compress(BODY),
    "lz4, linked blocks": lz4_header(0x40) + BLOCKS + END,
    "lz4, two frames": halves("lz4"),
    "lz4, no end mark": LZ4[:-4],
    "lz4, no content checksum": lz4_header(0x64) + BLOCKS + END,
    "lz4, wrong header checksum": flipped(LZ4, 6),
    "lz4, wrong header checksum with a size": flipped(lz4_header(0x68, bytes(8)), 14) + BLOCKS + END,
    "lz4, wrong block checksum": lz4_header(0x70) + BLOCKS + b"oops" + END,
    "lz4, a dictionary": lz4_header(0x61, bytes(4)) + BLOCKS + END,
    "lz4, a skippable frame first": bytes.fromhex("502a4d1800000000") + LZ4,
    "snappy, bytes follow": SNAPPY + b"trailing",
    "zstd, bytes follow": ZSTD + b"trailing",
    "zstd, a zero follows": ZSTD + b"\0",
    "zstd, cut short": ZSTD[:-1],
}
EXPECTED = dict.fromkeys(WHOLE, "whole") | dict.fromkeys(REFUSED, "refused")


def batch_of(name, stream=None):
    stream = stream or (WHOLE | REFUSED)[name]
    covered = CODECS.index(name.partition(",")[0]).to_bytes(2) + PLAIN[23:HEADER_SIZE] + stream
    return PLAIN[:8] + (len(covered) + 9).to_bytes(4) + PLAIN[12:17] + kernel.crc32c(covered).to_bytes(4) + covered


def damage_in(*batches):
    return [each for run in walk(BytesSource(b"".join(batches))) for each in damaged_records(run)]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_check_refuses_what_kafka_refuses(name):
    assert [each.kind for each in damage_in(batch_of(name))] == ["bad-records"] * (name in REFUSED)
    sound = batch_of(name, codecs.compress(name.partition(",")[0], BODY))
    assert [each.position for each in damage_in(sound, batch_of(name), sound)] == [len(sound)] * (name in REFUSED)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_no_batch_makes_up_for_its_neighbour(codec):
    stream = codecs.compress(codec, BODY)
    shifted_records = codecs.compress(codec, BODY + BODY[:500]), codecs.compress(codec, BODY[500:])
    shifted_bytes = stream[:-9], stream[-9:] + stream
    for streams in (shifted_records, shifted_bytes):
        assert len(damage_in(*(batch_of(codec, each) for each in streams))) == 2


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_small_batches_share_a_decoder(codec, monkeypatch):
    library, calls = getattr(cramjam, codec), []
    decode = library.decompress_into
    monkeypatch.setattr(library, "decompress_into", lambda *arguments: calls.append(1) or decode(*arguments))
    streams = {"lz4": [LZ4, lz4_header(0x64) + BLOCKS + END + SUMMED[-4:]], "zstd": [ZSTD, STREAMED]}[codec]
    assert not damage_in(*(batch_of(codec, each) for each in streams * 25))
    assert len(calls) == 1


@pytest.mark.kafka
def test_kafka_reads_them_as_listed(tmp_path):
    files = [tmp_path / str(number) for number in range(len(EXPECTED))]
    for file, name in zip(files, EXPECTED, strict=True):
        file.write_bytes(batch_of(name))
    done = kafka.need_kafka().run(Path(kafka.__file__).with_name("java") / "ReadRecords.java", *files, heap="128M")
    assert dict(zip(EXPECTED, done.stdout.split(), strict=True)) == EXPECTED
