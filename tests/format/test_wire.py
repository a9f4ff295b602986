"""The kernel's readers of Kafka's messages and their twins give the same answers, on every type and version."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segments.format.batch import HEADER_SIZE
from segments.format.kernel import twin
from segments.payloads import internal, schemas
from segments.payloads.encode import encode_body, encode_framed
from tests.support.batches import NewRecord, build_batch
from tests.support.messages import EVERY_MESSAGE, example
from tests.support.strategies import mangled

METADATA = internal.framed_table("metadata")
VALUES = [encode_framed("metadata", m.name, m.version, example(layout)) for m, layout in METADATA.values()]


def same(ours, theirs):
    """By their text, since NaN does not equal itself, and the order of the fields counts."""
    return repr(ours) == repr(theirs)


def test_every_message_is_read_back_and_each_of_its_prefixes_is_refused(native):
    for name, version in EVERY_MESSAGE:
        layout = schemas.layout(name, version)
        data = encode_body(name, version, fields := example(layout))
        assert same(native.read_struct(b"xx" + data, 2, layout), (fields, 2 + len(data))), name
        assert [size for size in range(len(data)) if native.read_struct(data[:size], 0, layout)] == []
        for each in (fields, layout.defaults):
            assert same(native.without_defaults(each, layout), twin.without_defaults(each, layout))


@settings(max_examples=300)
@given(st.sampled_from(EVERY_MESSAGE), st.data())
def test_a_damaged_struct(native, message, data):
    layout = schemas.layout(*message)
    body = data.draw(mangled(st.just(encode_body(*message, example(layout)))))
    assert same(native.read_struct(body, 0, layout), twin.read_struct(body, 0, layout))


@settings(max_examples=100)
@given(st.lists(st.sampled_from(VALUES) | mangled(st.sampled_from(VALUES)), max_size=4), st.binary(max_size=2))
def test_framed_messages_and_their_sifting(native, values, word):
    for value in values:
        assert same(native.read_framed(value, METADATA), twin.read_framed(value, METADATA))
    body = build_batch([NewRecord(0, None, value) for value in (*values, None)])[HEADER_SIZE:]
    for arguments in ((body, METADATA, ()), (body, METADATA, (b"none", word)), (body[:-1], METADATA, ())):
        assert native.sift_framed(*arguments) == twin.sift_framed(*arguments)


@pytest.mark.parametrize(("text", "read"), [(b"a\xffb", "a\ufffdb"), (b"\xed\xa0\x80", "\ufffd")])
def test_a_bad_string_reads_as_in_java(native, text, read):
    value = b"\1\2\0\4" + text + bytes(17)
    assert [each.read_framed(value, METADATA).fields["name"] for each in (native, twin)] == [read, read]
