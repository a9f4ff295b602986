"""How a producer writes, and the same from Kafka's own property names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from segments.errors import SegscopeError, nearest_name
from segments.format import limits
from segments.format.batch import CODECS
from segments.format.cursor import INT_MAX
from segments.policy.config.keys import TOPIC_KEYS, Key

Ending = Literal["commit", "abort", "open", "hang"]
ENDINGS = get_args(Ending)
ACKS = ("all", "-1", "0", "1")

# Each property, with the field of `ProducerOptions` that it sets.
_PROPERTIES = {
    key.name: (key, field)
    for key, field in [
        (Key("acks", "string", None, "", choices=ACKS), "acks"),
        (Key("batch.size", "int", None, "", 0), "batch_size"),
        (Key("client.id", "string", None, ""), "client_id"),
        (Key("compression.type", "string", None, "", choices=CODECS), "codec"),
        *((TOPIC_KEYS[f"compression.{codec}.level"], "level") for codec in ("gzip", "lz4", "zstd")),
        (Key("enable.idempotence", "boolean", None, ""), "idempotent"),
        (Key("linger.ms", "int", None, "", 0), "linger_ms"),
        (Key("max.request.size", "int", None, "", 1), "max_request_size"),
        (Key("transaction.timeout.ms", "int", None, "", 1), "transaction_timeout_ms"),
        (Key("transactional.id", "string", None, ""), "transactional_id"),
    ]
}
# The starts of the producer's other properties. They concern the network, and leave no trace on a disk.
_IGNORED = (
    *("bootstrap.", "buffer.memory", "client.", "config.providers", "connections.", "delivery.", "enable.metrics."),
    *("interceptor.", "key.serializer", "max.block.", "max.in.flight.", "metadata.", "metric", "partitioner."),
    *("receive.buffer.", "reconnect.", "request.timeout.", "retries", "retry.", "sasl.", "security.", "send.buffer."),
    *("socket.", "ssl.", "value.serializer"),
)


@dataclass(frozen=True, kw_only=True)
class ProducerOptions:
    """A producer's settings.

    A `client_id` keeps its producer id from one run to the next, as if it had never closed.

    With a `transactional_id`, `ending` says what becomes of the transaction: `open` leaves it for a later run, and
    `hang` makes the coordinator forget it.
    """

    codec: str = "none"
    level: int | None = None
    batch_size: int = 16384
    batch_records: int | None = None
    linger_ms: int = 5
    max_request_size: int | None = None
    acks: str = "all"
    round_robin: bool = False  # each record goes to the next partition, whatever its key
    idempotent: bool = False
    client_id: str = "console-producer"
    transactional_id: str | None = None
    transaction_timeout_ms: int | None = None
    ending: Ending = "commit"


def check_range(name: str, value: float | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        message = f"The {name.replace('_', ' ')} must be from {low:,} to {high:,}, not {value:,}."
        raise SegscopeError("invalid-value", message, field=name)


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        message = f"The {name} must be one of {', '.join(choices)}; not {value!r}."
        raise SegscopeError("invalid-value", message, field=name)


def check_options(options: ProducerOptions) -> None:
    check_choice("codec", options.codec, CODECS)
    check_choice("acks", options.acks, ACKS)
    check_choice("ending", options.ending, ENDINGS)
    check_range("batch_size", options.batch_size, 0, limits.max_batch_bytes())
    check_range("batch_records", options.batch_records, 1, INT_MAX)
    check_range("linger_ms", options.linger_ms, 0, INT_MAX)
    check_range("transaction_timeout_ms", options.transaction_timeout_ms, 1, INT_MAX)
    if options.level is not None and (key := TOPIC_KEYS.get(f"compression.{options.codec}.level")):
        check_range("level", options.level, *key.bounds)
    if options.transactional_id == "" or (options.transactional_id is None and options.ending != "commit"):
        raise SegscopeError("invalid-value", "A transaction needs a transactional id.", field="transactional_id")
    if (options.idempotent or options.transactional_id) and options.acks not in ("all", "-1"):
        raise SegscopeError("invalid-value", "An idempotent producer needs acks=all.", field="acks")


def with_properties(options: ProducerOptions, properties: Mapping[str, str]) -> tuple[ProducerOptions, list[str]]:
    """`options` changed by a producer's properties, and the names of those that make no difference here."""
    values: dict[str, Any] = {}
    ignored = []
    codec = properties.get("compression.type", options.codec).strip()
    for name, text in properties.items():
        if name in _PROPERTIES:
            key, field = _PROPERTIES[name]
            value = key.check(text)
            if field != "level" or name == f"compression.{codec}.level":
                values[field] = key.typed(value)
        elif name == "partitioner.class" and text.strip().endswith(".RoundRobinPartitioner"):
            values["round_robin"] = True
        elif name.startswith(_IGNORED):
            ignored.append(name)
        else:
            message = f"Unknown producer property: {name}. {nearest_name(name, _PROPERTIES)}"
            raise SegscopeError("unknown-config", message, field=name)
    # As in Kafka, weaker acks turn off an idempotence that was only the default.
    if values.get("acks") in ("0", "1"):
        values.setdefault("idempotent", False)
    return replace(options, **values), ignored
