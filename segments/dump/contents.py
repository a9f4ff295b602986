"""How keys and payloads become text: the decoder classes, and the choice of a built-in decoder."""

import zlib
from collections.abc import Callable
from functools import partial

from segments.dump.options import DumpOptions
from segments.errors import SegscopeError
from segments.format.cursor import Cursor
from segments.format.records import Record

Texts = tuple[bytes | None, bytes | None]
Parser = Callable[[Record], Texts]
_Decoder = Callable[[bytes], bytes]

HIDDEN = b"<hidden>"
STRING_DECODER = "org.apache.kafka.tools.api.StringDecoder"
_PACKAGES = ("org.apache.kafka.tools.api", "kafka.serializer")


def _integer(size: int, data: bytes) -> bytes:
    return b"%d" % Cursor(data).integer(size, f"a {8 * size}-bit integer")


def _array_name(data: bytes) -> bytes:
    # Java prints an array's identity hash, which says nothing and which no other process can reproduce.
    return b"[B@%x" % (zlib.crc32(data) >> 1)


_CLASSES: dict[str, _Decoder] = {
    "StringDecoder": bytes,
    "IntegerDecoder": partial(_integer, 4),
    "LongDecoder": partial(_integer, 8),
    "DefaultDecoder": _array_name,
}


def _decoder_class(name: str | None) -> _Decoder:
    package, _, simple_name = (name or STRING_DECODER).rpartition(".")
    if package not in _PACKAGES or simple_name not in _CLASSES:
        known = ", ".join(f"{_PACKAGES[0]}.{known}" for known in _CLASSES)
        raise SegscopeError("unknown-decoder", f"no decoder class {name}: Segscope loads no jars, and knows {known}")
    return _CLASSES[simple_name]


def prints_plain_text(options: DumpOptions) -> bool:
    classes = (options.key_decoder_class, options.value_decoder_class)
    return not (options.decoder or options.hide_payloads) and all(_decoder_class(name) is bytes for name in classes)


def parser_for(options: DumpOptions) -> Parser:
    """The function that gives a record's key and payload as they are to be printed. None is not printed."""
    if options.hide_payloads:
        return partial(_with_decoders, lambda _: HIDDEN, lambda _: HIDDEN, options.old)
    if options.decoder:
        from segments.dump.decoders import current, old  # they load Kafka's schemas, which few dumps need

        return (old.BUILT_IN if options.old else current.BUILT_IN)[options.decoder]
    key_decoder, value_decoder = _decoder_class(options.key_decoder_class), _decoder_class(options.value_decoder_class)
    return partial(_with_decoders, key_decoder, value_decoder, options.old)


def _with_decoders(key: _Decoder, value: _Decoder, old_style: bool, record: Record) -> Texts:
    if record.value is None:
        return None if old_style or record.key is None else key(record.key), None
    return None if record.key is None else key(record.key), value(record.value)
