import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segments.disk.discovery import discover
from segments.format.batch import HEADER_SIZE
from segments.format.build import frame_batch
from segments.format.kernel import kernel
from segments.format.record_layout import encode_record
from segments.insight.records.query import RecordQuery
from segments.insight.records.search import FoundRecords, search
from tests.support.batches import NewRecord, build_batch
from tests.support.checkout import ROOT
from tests.support.partitions import Log, T, flip, rows


def offsets(result):
    return [row["offset"] for row in rows(result)]


@pytest.fixture(params=["none", "zstd"])
def shop(tmp_path, request):
    log = Log(tmp_path)
    log.add(
        NewRecord(T + 5, b"a", "grüße".encode(), [(b"trace", b"x=1"), (b"trace", b"2")]),
        NewRecord(T + 1, b"\xff\x00", b"\x80", [(b"\xfe", None)]),
        codec=request.param,
    )
    log.roll()
    log.add(NewRecord(T + 9, b"a", None), NewRecord(T + 3, b"", b"about a trace"), codec=request.param)
    log.add(NewRecord(T + 7, None, b""), codec=request.param)
    return log.folder


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ([], [0, 1, 2, 3, 4]),
        (["--key", "a"], [0, 2]),
        (["--key", ""], [3]),
        (["--key-hex", "0xFF 00"], [1]),
        (["--key-base64", "_wA"], [1]),
        (["--header", "trace"], [0]),
        (["--header", "trace=x=1", "--header", "trace:2"], [0]),
        (["--header", "trace=3"], []),
        (["--contains", "trace"], [0, 3]),
        (["--contains", "üß"], [0]),
        (["--since", T + 5], [0, 2, 4]),
        (["--until", T + 3], [1, 3]),
        (["--since", "2023-11-14T23:13:20.007+01:00", "--key", "a"], [2]),
        (["--since", "1s", "--now", T + 1006], [2, 4]),
        (["--offset", 1, "--max-messages", 2], [1, 2]),
        (["--offset", "latest"], []),
        (["--max-messages", 0], []),
    ],
)
def test_search(run, shop, flags, wanted):
    result = run("read", shop, "--json", *flags)
    assert (offsets(result), result.returncode, result.stderr) == (wanted, 0, "")


def test_json_lines_keep_every_byte(run, shop):
    first, binary, tombstone, *_ = rows(run("read", shop, "--format", "jsonl"))
    common = {"topic": "t", "partition": 0, "timestamp_type": "CreateTime"}
    headers = [{"key": "trace", "value": "x=1"}, {"key": "trace", "value": "2"}]
    assert first == common | {"offset": 0, "timestamp": T + 5, "key": "a", "value": "grüße", "headers": headers}
    headers = [{"key_base64": "/g==", "value": None}]
    assert binary == common | {
        "offset": 1,
        "timestamp": T + 1,
        "key_base64": "/wA=",
        "value_base64": "gA==",
        "headers": headers,
    }
    assert (tombstone["value"], tombstone["headers"]) == (None, [])


def test_text_is_the_values_and_nothing_else(run, shop):
    assert run("read", shop).stdout == "grüße\n".encode() + b"\x80\nnull\nabout a trace\n\n"
    assert run("read", shop, "--payload", "hex", "--offset", 1, "--max-messages", 1).stdout == b"80\n"


def test_csv_holds_no_formula(run, tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\n=1", "＝1", "\ufeff=1"]
    log = Log(tmp_path, "-t-0")
    log.add(*(NewRecord(T, text.encode(), text.encode()) for text in formulas), NewRecord(-1, b'a,"b"\n=c', b"a\0b"))
    *table, last = csv.DictReader(io.StringIO(run("read", log.folder, "--format", "csv").stdout.decode(), newline=""))
    assert [(row["key"], row["value"]) for row in table] == [(f"'{text}", f"'{text}") for text in formulas]
    assert (table[0]["topic"], table[0]["time"]) == ("'-t", "2023-11-14T22:13:20.000Z")
    assert (last["key"], last["value"], last["value_base64"], last["timestamp"]) == ('a,"b"\n=c', "", "YQBi", "")


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([sys.executable, "-m", "inspector", *map(str, arguments)], stdout=theirs, cwd=ROOT)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while part := terminal.read(4096):
                shown += part
        except OSError:
            pass  # how Linux says that the other end has closed
    assert process.wait() == 0
    return shown.decode()


@pytest.mark.parametrize("command", ["dump", "text", "csv", "jsonl"])
def test_a_terminal_gets_no_control_characters(tmp_path, command):
    log, evil = Log(tmp_path), "\x1b[2J\x9b1m\x07\u202e".encode()
    log.add(NewRecord(T, evil, evil, [(evil, evil)]), producer=7)
    columns = ["--property", "print.key=true", "--property", "print.headers=true"]
    dump = ["dump", "--files", log.path, "--print-data-log"]
    shown = on_a_terminal(*dump if command == "dump" else ["read", log.folder, "--format", command, *columns])
    assert shown.count("[2J") == 4 - (command == "dump")
    assert not set(shown) & set("\x1b\x9b\x07\u202e")
    assert command == "dump" or "pending" in shown


def test_isolation_levels_and_marks(run, tmp_path):
    log = Log(tmp_path)
    log.add(b"deleted", b"aborted", producer=1)
    log.add(b"committed", producer=2)
    log.roll()
    log.end(1, committed=False)
    log.add(b"second try", producer=1)
    log.end(2, committed=True)
    log.end(1, committed=True)
    log.add(b"open", producer=3)
    log.add(b"held back")
    log.start_at(1)
    marks = [(row["value"], row.get("mark")) for row in rows(run("read", tmp_path, "--json", "--below-log-start"))]
    assert marks == [
        ("deleted", "below-log-start"),
        ("aborted", "aborted"),
        ("committed", None),
        ("second try", None),
        ("open", "pending"),
        ("held back", None),
    ]
    assert "1 aborted and 1 pending" in run("read", tmp_path).stderr
    committed = ["read", tmp_path, "--isolation-level", "read_committed"]
    assert run(*committed).stdout == b"committed\nsecond try\n"
    assert run(*committed, "--offset", 8).stdout == run(*committed, "--contains", "held").stdout == b""
    assert "starts at offset 1" in run("read", tmp_path, "--offset", 0).stderr


@pytest.mark.parametrize("flags", [[], ["--contains", "v"], ["--since", T + 13_000], ["--offset", 14]])
def test_damage_is_reported_and_the_rest_is_read(run, tmp_path, flags):
    log = Log(tmp_path)
    position = log.fill(10)[4]
    flip(log.path, position + 70)
    result = run("read", tmp_path, "--json", *flags)
    assert (result.returncode, offsets(result)[-15:]) == (1, list(range(15, 30)))
    assert f"{log.path}, position {position}" in result.stderr
    assert "12 to 14" in result.stderr
    assert run("read", tmp_path, "--offset", 15).returncode == 0


@pytest.mark.parametrize("byte", [4, 7])
def test_a_wrong_offset_is_reported_and_hides_no_other_record(run, tmp_path, byte):
    log = Log(tmp_path)
    flip(log.path, log.fill(10)[6] + byte)
    log.roll()
    log.fill(1)
    result = run("read", tmp_path)
    assert (result.returncode, len(result.stdout.split())) == (1, 33)
    assert "are wrong" in result.stderr


def test_unreadable_records_under_a_valid_crc_are_reported(run, tmp_path):
    log, times = Log(tmp_path), {"base_timestamp": T, "max_timestamp": T}
    log.write(
        frame_batch(encode_record(0, 0, None, b"first"), record_count=2, base_offset=0, last_offset=1, **times), 2
    )
    log.add(b"after")
    result = run("read", tmp_path)
    assert (result.returncode, result.stdout) == (1, b"first\nafter\n")
    assert "1 are missing" in result.stderr


def test_a_torn_tail_is_damage_and_a_preallocated_one_is_not(run, tmp_path):
    log = Log(tmp_path)
    log.fill(2)
    whole = log.path.read_bytes()
    for data, code in ((whole[:-5], 1), (whole + bytes(500), 0)):
        log.path.write_bytes(data)
        assert run("read", tmp_path).returncode == code
    assert "damaged from position" in run("offsets", tmp_path).stderr


def test_the_longest_replica_is_read_and_the_disagreement_is_named(run, tmp_path):
    for broker, batches in ((1, 1), (2, 2)):
        Log(tmp_path / f"b{broker}").fill(batches)
        (tmp_path / f"b{broker}" / "meta.properties").write_text(f"version=0\nbroker.id={broker}\ncluster.id=c\n")
    for result in (run("read", tmp_path), run("offsets", tmp_path)):
        assert result.stdout in (b"v0\nv1\nv2\nv3\nv4\nv5\n", b"t:0:6\n")
        assert "6 on broker 2, 3 on broker 1" in result.stderr


def test_segments_that_the_broker_removes_or_merges_meanwhile(tmp_path):
    log, paths = Log(tmp_path), []
    for _ in range(5):
        paths.append(log.path)
        log.fill(1)
        log.roll()
    items = search(discover([tmp_path]).partitions, RecordQuery())
    seen = [next(items)]
    (tmp_path / "merged").write_bytes(paths[2].read_bytes() + paths[3].read_bytes())
    (tmp_path / "merged").replace(paths[2])
    for path in (paths[0], paths[1], paths[3]):
        path.unlink()
    seen += items
    told = [[each.offset for each in item.records] if isinstance(item, FoundRecords) else item.code for item in seen]
    assert told == [[0, 1, 2], "deleted-meanwhile", [6, 7, 8, 9, 10, 11], [12, 13, 14]]


def test_avro_by_a_given_schema_and_the_reason_where_it_fails(run, tmp_path):
    schema = tmp_path / "order.avsc"
    schema.write_text(json.dumps({"type": "record", "name": "O", "fields": [{"name": "id", "type": "string"}]}))
    log = Log(tmp_path)
    log.add(b"\x04ab", b"\x7f")
    good, bad = rows(run("read", log.folder, "--schema", schema, "--json"))
    assert good["decoded"] == {"value": {"id": "ab"}}
    assert (bad["value"], "Not decoded" in bad["decode_error"]) == ("\x7f", True)
    assert run("read", log.folder, "--schema", schema).stdout.startswith(b'{"id": "ab"}\n7f (Not decoded')


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--topic", "tt"], "Did you mean 't'"),
        (["--partition", 3], "at hand are 0"),
        (["--offset", "-3"], "not an offset"),
        (["--since", "01/02/2024"], "not a time"),
        (["--since", "1h", "--until", "2h"], "ends before it starts"),
        (["--key-hex", "abc"], "not hex"),
        (["--key-base64", "a*"], "not base64"),
        (["--property", "print.key=yes"], "true or false"),
        (["--from-beginning", "--offset", 1], "cannot be specified together"),
    ],
)
def test_bad_input_names_its_cause(run, tmp_path, flags, cause):
    Log(tmp_path).fill(1)
    result = run("read", tmp_path, *flags)
    assert (result.returncode, result.stdout) == (2, b"")
    assert cause in result.stderr


def test_offsets_by_pattern_and_time(run, tmp_path):
    for name in ("t-0", "t-1", "t-10", "t-2", "u-0"):
        Log(tmp_path, name).fill(2)
    assert run("offsets", tmp_path, "--topic", "t").stdout == b"t:0:6\nt:1:6\nt:10:6\nt:2:6\n"
    assert (
        run("offsets", tmp_path, "--topic-partitions", "t:1-3,u", "--time", T + 3500).stdout == b"t:1:4\nt:2:4\nu:0:4\n"
    )
    late = json.loads(run("offsets", tmp_path, "--topic", "[u-z]", "--time", "now", "--json").stdout)
    assert late["offsets"] == [{"topic": "u", "partition": 0, "offset": None, "timestamp": None, "broker": None}]
    assert run("offsets", tmp_path, "--topic", "(").returncode == 2


def test_export_produce_export_loses_nothing(run, segscope, shop, tmp_path_factory):
    log = Log(shop.parent, "t-1")
    log.add(NewRecord(-1, b"\r\n", "\u2028\U0001f600\0".encode(), [(b"", b""), (b"h", b"\xed\xa0\x80")]))
    log.add(NewRecord(0, b"\xef\xbb\xbf", b'{"a":  1.0}'), NewRecord(T, None, None))
    box, exported = tmp_path_factory.mktemp("boxes") / "box", run("read", shop.parent, "--json")
    run("sandbox", box)
    run("topics", box, "--create", "--topic", "t", "--partitions", 2)
    produced = segscope("produce", box, "--topic", "t", "--format", "jsonl", input=exported.stdout.decode())
    assert produced.returncode == 0, produced.stderr
    assert len(rows(exported)) == 8 and rows(run("read", box, "--topic", "t", "--json")) == rows(exported)


@given(st.text("ab", max_size=300), st.text("ab", min_size=1, max_size=40), st.text("ab", max_size=100), st.booleans())
def test_the_kernel_finds_a_text_wherever_it_lies(before, needle, after, planted):
    batch = build_batch([NewRecord(T, None, (before + needle * planted + after).encode())])
    found = kernel.next_candidate(batch, None, 0, T, None, needle.encode())[0] == 0
    assert found == (needle.encode() in batch[HEADER_SIZE:])


@pytest.mark.parametrize("call", ["scandir", "open"])
def test_offsets_goes_on_past_a_partition_that_cannot_be_read(run, tmp_path, monkeypatch, call):
    for name in ("t-0", "t-1"):
        Log(tmp_path, name).fill(2)
    real = getattr(os, call)

    def denied(path, *more, **options):
        if "/t-0" in str(path):
            raise PermissionError(13, "Permission denied")
        return real(path, *more, **options)

    monkeypatch.setattr(os, call, denied)
    result = run("offsets", tmp_path)
    assert (result.returncode, result.stdout) == (2, b"t:1:6\n")
    assert "t-0" in result.stderr and "Permission denied" in result.stderr


def test_text_in_another_encoding_is_shown_searched_and_kept_whole(run, tmp_path):
    log, value = Log(tmp_path), '{"状态":"已发货"}'
    log.add(
        NewRecord(T, "订单".encode("gbk"), value.encode("gbk"), [(b"city", "北京".encode("gbk"))]),
        NewRecord(T, b"shifted", b"\xb0" + "发".encode("gbk") + b"\xa1"),  # two other letters
        NewRecord(T, b"binary", b"\xff"),
    )

    def read(*flags):
        return run("read", log.folder, "--encoding", "cp936", *flags)

    columns = ("--property", "print.key=true", "--property", "print.headers=true")
    assert read("--contains", "发", *columns).stdout.decode() == f"city:北京\t订单\t{value}\n"
    assert read("--key", "binary").stdout == b"\xff\n"
    (row,) = rows(read("--key", "订单", "--header", "city=北京", "--json"))
    assert row.pop("decoded") == {"key": "订单", "value": value, "headers": [{"key": "city", "value": "北京"}]}
    assert row == rows(run("read", log.folder, "--json"))[0]
    assert next(csv.DictReader(io.StringIO(read("--format", "csv").stdout.decode())))["value"] == value
    assert "GBK has no such character" in read("--contains", "😀").stderr
    assert "Choose one of" in run("read", log.folder, "--encoding", "rot13").stderr
