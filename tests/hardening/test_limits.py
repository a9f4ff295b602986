"""Every limit in docs/limits.md, met by real commands that have 1 GiB of address space."""

import json
import struct
import zlib
from functools import cache

import pytest

from segments.format import codecs
from segments.format.batch import CODECS, HEADER
from segments.format.cursor import INT_MAX, encode_varint
from segments.format.limits import MAX_RECORD_HEADERS, MIB
from tests.hardening.specimen import FIRST, LOG_DIR, make_sandbox
from tests.support.commands import confined, run
from tests.support.logs import START, batch, patched, with_valid_crcs

BEFORE, AFTER = batch(0, b"before"), batch(2, b"after")


def log_of(tmp_path, middle, topic="t"):
    (folder := tmp_path / "logs" / f"{topic}-0").mkdir(parents=True)
    (log := folder / f"{FIRST}.log").write_bytes(BEFORE + middle + AFTER)
    return log


def framed(body, *, codec="none", magic=2, count=1):
    """A batch at offset 1 with a valid CRC, whatever the body."""
    attributes = CODECS.index(codec)
    if magic == 2:
        header = HEADER.pack(1, 49 + len(body), 0, 2, 0, attributes, 0, START, START, -1, -1, -1, count)
        return with_valid_crcs(header + body)
    entry = bytes([magic, attributes]) + START.to_bytes(8) * magic + struct.pack(">ii", -1, len(body)) + body
    return struct.pack(">qiI", 1, len(entry) + 4, zlib.crc32(entry)) + entry


@cache
def bomb(codec):
    """More than the whole address space, when opened. Every codec's pieces can be joined."""
    piece = codecs.compress(codec, bytes(8 * MIB))
    return piece[:7] + piece[7:-4] * 130 + piece[-4:] if codec == "lz4" else piece * 130


def findings_of(result):
    return {finding["code"]: finding for finding in json.loads(result.out)["findings"]}


BOMBS = [(codec, magic) for magic in (2, 1, 0) for codec in CODECS[1 : 5 if magic == 2 else 4]]


@pytest.mark.parametrize(
    ("codec", "magic"), [pytest.param(*each, marks=[pytest.mark.full] * (each[1] == 1)) for each in BOMBS]
)
def test_a_decompression_bomb_is_refused_by_name_and_the_rest_is_read(tmp_path, codec, magic):
    log = log_of(tmp_path, framed(bomb(codec), codec=codec, magic=magic))
    read = confined("read", log)
    assert (read.code, read.out) == (1, "before\nafter\n")
    assert "over the limit of 104,857,600 bytes (--max-batch-bytes)" in read.err and f"{len(BEFORE)}" in read.err


@pytest.mark.parametrize(("codec", "magic"), [("zstd", 2), pytest.param("lz4", 0, marks=pytest.mark.full)])
def test_a_bomb_stops_no_other_command(tmp_path, codec, magic):
    log = log_of(tmp_path, framed(bomb(codec), codec=codec, magic=magic), "__consumer_offsets")
    check = confined("check", log.parent, "--deep", "--json")
    assert check.code and "--max-batch-bytes" in check.out
    assert "--max-batch-bytes" in confined("dump", "--files", log, "--deep-iteration").err
    assert "payload: after" in confined("dump", "--files", log, "--print-data-log", "--salvage").out
    assert "--max-batch-bytes" in confined("groups", log.parent).text
    assert confined("offsets", log.parent, "--time", str(START + 2)).out == "__consumer_offsets:0:2\n"
    confined("repair", log.parent, "--deep", "--allow-loss")


@pytest.mark.full
def test_bombs_in_many_partitions_on_many_threads(tmp_path):
    for topic in "abcdefgh":
        log = log_of(tmp_path, framed(bomb("zstd"), codec="zstd"), topic)
    check = confined("check", log.parent.parent, "--deep", "--threads", "8", "--json")
    assert sum("--max-batch-bytes" in finding["message"] for finding in json.loads(check.out)["findings"]) == 8


@pytest.mark.parametrize("file_size", [0, pytest.param(3 << 30, marks=pytest.mark.full)])
def test_a_length_of_2_gib(tmp_path, file_size):
    log = log_of(tmp_path, patched(batch(1, b"x"), 8, (INT_MAX - 12).to_bytes(4)))
    if file_size:
        with log.open("ab") as file:
            file.truncate(file_size)
    assert confined("read", log, "--max-messages", "2").out == "before\nafter\n"
    assert confined("dump", "--files", log, "--print-data-log").code == (1 if file_size else 0)
    if not file_size:
        assert findings_of(confined("check", log.parent, "--json"))["bad-length"]["position"] == len(BEFORE)


def _record(rest):
    return encode_varint(len(rest) + 3) + bytes(3) + rest


HUGE = encode_varint(INT_MAX)
LIES = {
    "record count": framed(_record(b"\1\1\0"), count=INT_MAX),
    "negative count": framed(_record(b"\1\1\0"), count=-INT_MAX - 1),
    "record length": framed(HUGE + bytes(6)),
    "value length": framed(_record(b"\1" + HUGE + b"\0")),
    "header count": framed(_record(b"\1\1" + HUGE)),
    "snappy length": framed(b"\xff\xff\xff\xff\x07\0a", codec="snappy"),
    "zstd window": framed(bytes.fromhex("28b52ffd00a8010000"), codec="zstd"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_count_or_length_of_2_to_the_31_under_a_valid_crc(tmp_path, lie):
    log = log_of(tmp_path, LIES[lie])
    read = confined("read", log)
    assert read.code == 1 and read.out.startswith("before\n") and read.out.endswith("after\n")
    check = confined("check", log.parent, "--deep", "--json")
    assert check.code and len(BEFORE) in {finding["position"] for finding in findings_of(check).values()}
    assert "payload: after" in confined("dump", "--files", log, "--print-data-log", "--salvage").out


@pytest.mark.parametrize("count", [MAX_RECORD_HEADERS, MAX_RECORD_HEADERS + 1])
def test_a_record_with_countless_headers(tmp_path, count):
    log = log_of(tmp_path, framed(_record(b"\1\2v" + encode_varint(count) + b"\0\1" * count)))
    read, refused = confined("read", log), count > MAX_RECORD_HEADERS
    assert read.out == ("before\nafter\n" if refused else "before\nv\nafter\n")
    assert ("headers, which is over the limit of 524,288" in read.err) == refused


def test_a_count_of_2_to_the_31_in_the_small_files(cluster):
    root = cluster / LOG_DIR
    for name in ("recovery-point-offset-checkpoint", "orders-0/leader-epoch-checkpoint"):
        (root / name).write_text(f"0\n{INT_MAX}\n")
    (root / f"orders-0/{34:020}.snapshot").write_bytes(struct.pack(">hIi", 1, 0, INT_MAX))
    paths = {finding["path"] for finding in json.loads(confined("check", root, "--json").out)["findings"]}
    assert {"recovery-point-offset-checkpoint", "leader-epoch-checkpoint", f"{34:020}.snapshot"} <= {
        path.rpartition("/")[2] for path in paths
    }


@pytest.mark.parametrize(("depth", "decoded"), [(100, True), (101, False), (1_000_000, False)])
def test_nested_json(tmp_path, depth, decoded):
    log = log_of(tmp_path, batch(1, b"[" * depth + b"]" * depth))
    lines = confined("read", log, "--payload", "decoded").out.splitlines()
    assert lines[2] == "after" and ("nested more than 100 deep" not in lines[1]) == decoded


@pytest.mark.parametrize(
    ("schema", "value", "refusal"),
    [
        ({"type": "record", "name": "r", "fields": [{"name": "f", "type": ["null", "r"]}]}, b"\2" * MIB, "100 deep"),
        ({"type": "record", "name": "r", "fields": [{"name": "f", "type": "r"}]}, b"\0", "100 deep"),
        ({"type": "array", "items": "null"}, HUGE + b"\0", "more"),
        ("bytes", HUGE, "bytes"),
    ],
    ids=["nested", "endless", "empty items", "length"],
)
def test_avro(tmp_path, schema, value, refusal):
    (tmp_path / "schema").write_text(json.dumps(schema))
    lines = confined("read", log_of(tmp_path, batch(1, value)), "--schema", tmp_path / "schema").out.splitlines()
    assert len(lines) == 3 and refusal in lines[1]


def test_nesting_in_the_files_that_users_give(tmp_path):
    make_sandbox(box := tmp_path / "box")
    assert run("broker", box, "--id", "1", "--start").code == 0
    (deep := tmp_path / "deep").write_text('{"format": "segscope-digest", "value": ' + "[" * MIB)
    for command in (
        ["read", box, "--topic", "orders", "--schema", deep],
        ["produce", box, "--topic", "profiles", "--format", "jsonl", "--input", deep],
        ["delete-records", box, "--offset-json-file", deep],
        ["compare", box, deep],
    ):
        result = confined(*command)
        assert result.code == 2 and ("nested" in result.err or command[0] == "delete-records"), command


@pytest.mark.parametrize("magic", [2, pytest.param(1, marks=pytest.mark.full)])
def test_a_file_full_of_plausible_headers(tmp_path, magic):
    """Each claims a megabyte, so verifying them all would mean checksums over half a terabyte."""
    fake = HEADER.pack(1, MIB, 0, 2, 7, 0, 0, START, START, -1, -1, -1, 1) + b"\2"
    if magic == 1:
        fake = struct.pack(">qiIBBqii", 1, MIB, 7, 1, 0, START, -1, MIB - 22)
    log = log_of(tmp_path, fake * (24 * MIB // len(fake)))
    assert confined("read", log).out == "before\nafter\n"
    assert confined("check", log.parent).code == 1


def _oversized(path):
    with path.open("ab") as file:
        file.truncate(2 << 30)
    return path


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "meta.properties",
        "replication-offset-checkpoint",
        ".kafka_cleanshutdown",
        "orders-0/leader-epoch-checkpoint",
        "orders-0/partition.metadata",
        f"orders-0/{34:020}.snapshot",
        f"orders-0/{FIRST}.index",
        f"orders-0/{FIRST}.timeindex",
        f"orders-0/{FIRST}.txnindex",
        "__cluster_metadata-0/quorum-state",
        "../server.properties",
    ],
)
def test_a_small_file_of_2_gib_in_a_broker(cluster, name):
    file = _oversized((cluster / LOG_DIR / name).resolve())
    assert file.name in confined("repair", cluster).text or name == ".kafka_cleanshutdown"  # it checks first
    assert confined("read", cluster, "--topic", "orders", "--isolation-level", "read_committed").out.count("text") == 7


def test_a_text_file_over_64_mib_that_a_user_gives(cluster, tmp_path):
    make_sandbox(box := tmp_path / "box")
    (large := tmp_path / "server.properties").write_text('{"format": "segscope-digest"')
    _oversized(large)
    for command in (
        ["topics", large, "--list"],
        ["sandbox", tmp_path / "new", "--config", large],
        ["configs", box, "--alter", "--topic", "orders", "--add-config-file", large],
        ["retention", cluster, "--dry-run", "--settings", large],
        ["read", cluster, "--topic", "orders", "--schema", large],
        ["delete-records", box, "--offset-json-file", large],
        ["compare", cluster, large],
    ):
        result = confined(*command)
        assert result.code == 2 and "limit" in result.err and large.name in result.err, command
    _oversized(box / "sandbox.json")
    assert "over the limit of 67,108,864" in confined("topics", box, "--list").err


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_the_batch_limit_can_be_moved(tmp_path, codec):
    log = log_of(tmp_path, batch(1, b"x" * 5000, codec=codec))
    assert len(run("read", log, "--max-batch-bytes", "6000").out) == 5014
    low = ("--max-batch-bytes", "4096")
    assert run("read", log, *low).out == "before\nafter\n"
    for command in (["read", log], ["check", log.parent, "--deep"], ["dump", "--files", log, "--print-data-log"]):
        result = run(*command, *low)
        assert result.code and "limit of 4,096 bytes" in " ".join(result.text.split()), command


@pytest.mark.full
@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_batch_just_under_the_limit_fits(tmp_path, codec):
    log = log_of(tmp_path, batch(1, *[b"x" * MIB] * 99, codec=codec))
    log.write_bytes(log.read_bytes().removesuffix(AFTER))
    assert confined("check", log.parent, "--deep").code == 0
    for command in (["read", log], ["read", log, "--format", "jsonl"], ["dump", "--files", log, "--print-data-log"]):
        with open(tmp_path / "out", "wb") as out:
            assert confined(*command, stdout=out).code == 0, command
        assert (tmp_path / "out").stat().st_size > 99 * MIB


@pytest.mark.full
@pytest.mark.parametrize("filler", [b"x", b"\1"], ids=["wide in a str", "wide in JSON"])
def test_a_record_just_under_the_limit_fits_in_every_format(tmp_path, filler):
    log = log_of(tmp_path, batch(1, filler * (99 * MIB) + "😀".encode(), codec="zstd"))
    for flags in (["--format", "jsonl"], ["--format", "csv"], ["--payload", "decoded"], ["--payload", "hex"]):
        with open(tmp_path / "out", "wb") as out:
            assert confined("read", log, *flags, stdout=out).code == 0, flags
        assert (tmp_path / "out").stat().st_size > 99 * MIB
