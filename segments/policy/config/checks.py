"""Refuses a wrong key or value before it is stored, with the valid range or the nearest name.

Each check returns the values as Kafka reports them, and raises `SegscopeError` with the key as its `field`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from segments.errors import SegscopeError, nearest_name
from segments.format.limits import MIB
from segments.format.properties import to_integer
from segments.policy.config.effective import Layers, log_config
from segments.policy.config.keys import BROKER_KEYS, MINIMUM_IN_KAFKA_3, TOPIC_KEY_OF, TOPIC_KEYS, Key, start_keys

MAX_TOPIC_NAME = 249
_THROTTLED_REPLICAS = re.compile(r"\*|([0-9]+:[0-9]+(,[0-9]+:[0-9]+)*)?")


def topic_key(name: str) -> Key:
    if name in TOPIC_KEYS:
        return TOPIC_KEYS[name]
    if name in TOPIC_KEY_OF:
        hint = f"That is the broker's key; a topic's is {TOPIC_KEY_OF[name]}."
    elif name in BROKER_KEYS:
        hint = "It can be set for a broker only."
    else:
        hint = _nearest(name, TOPIC_KEYS)
    raise SegscopeError("unknown-config", f"Unknown topic config name: {name}. {hint}", field=name)


def broker_key(name: str) -> Key:
    if name in BROKER_KEYS:
        return BROKER_KEYS[name]
    if name in TOPIC_KEYS and TOPIC_KEYS[name].synonyms:
        hint = f"That is a topic's key; the broker's is {TOPIC_KEYS[name].synonyms[0]}."
    else:
        hint = _nearest(name, BROKER_KEYS)
    raise SegscopeError("unknown-config", f"Unknown broker config name for storage: {name}. {hint}", field=name)


def check_topic_config(values: Mapping[str, str], beneath: Layers | None = None) -> dict[str, str]:
    """Check a topic's settings as Kafka does, and return them normalised.

    `values` are all of a topic's own settings after a change; `beneath` has the broker's, for the joint rules.
    """
    checked = {name: _check(topic_key(name), value) for name, value in values.items()}
    _check_together((beneath or Layers())._replace(topic=checked))
    return checked


def check_broker_config(values: Mapping[str, str], *, dynamic: bool = True) -> dict[str, str]:
    """Check broker keys that a user typed. With `dynamic`, refuse those that only `server.properties` can set."""
    checked = {}
    for name, value in values.items():
        key = broker_key(name)
        if dynamic and not key.dynamic:
            stronger = TOPIC_KEYS[TOPIC_KEY_OF[name]].synonyms[0] if name in TOPIC_KEY_OF else None
            advice = f"Set {stronger} instead, or change" if stronger else "Change"
            message = f"Cannot update {name} dynamically. {advice} it in server.properties (in a sandbox: --static)."
            raise SegscopeError("read-only-config", message, field=name)
        checked[name] = _check(key, value)
    if refusal := _zero_retention(checked):
        raise refusal
    _check_together(Layers(static=checked))
    return checked


def check_server_properties(values: Mapping[str, str]) -> dict[str, str]:
    """The storage settings of a whole `server.properties`. Like Kafka, it passes over keys that it does not know."""
    return check_broker_config({name: value for name, value in values.items() if name in BROKER_KEYS}, dynamic=False)


def refused_at_start(values: Mapping[str, str]) -> Iterator[SegscopeError]:
    """The settings of a `server.properties` that Kafka 3.9 and 4.4 both refuse, as far as we know their keys."""
    for name, value in values.items():
        if key := start_keys().get(name):
            try:
                _check(key._replace(low=MINIMUM_IN_KAFKA_3.get(name, key.low)), value)
            except SegscopeError as error:
                yield error
    if refusal := _zero_retention(values):
        yield refusal

    def number(name: str) -> int | None:
        return to_integer(values.get(name, BROKER_KEYS[name].default if name in BROKER_KEYS else None))

    threads, memory = number("log.cleaner.threads"), number("log.cleaner.dedupe.buffer.size")
    if threads == 0 or (threads and memory is not None and memory // threads <= MIB):
        name = "log.cleaner.threads" if "log.cleaner.threads" in values else "log.cleaner.dedupe.buffer.size"
        yield _invalid(name, values[name], "the cleaner needs one thread or more, and over 1 MiB of buffer for each")
    if "process.roles" in values and len({number("node.id"), number("broker.id")} - {None}) > 1:
        yield _invalid("broker.id", values["broker.id"], "it must be the same as node.id, or be left out")
    tiering, plugin = "remote.log.storage.system.enable", "remote.log.storage.manager.class.name"
    if (
        values.get(tiering, "").strip().lower() == "true"
        and plugin not in values
        and values.get("process.roles") != "controller"
    ):
        yield _invalid(tiering, "true", f"it needs {plugin}")
    if "zookeeper.connect" in values and not values.get("process.roles"):
        generates = values.get("broker.id.generation.enable", "true").lower() == "true"
        most = to_integer(values.get("reserved.broker.max.id", "1000"))
        if generates and most is not None and (number("broker.id") or 0) > most:
            yield _invalid("broker.id", values["broker.id"], f"it must be at most reserved.broker.max.id ({most})")


def refused_by_kafka_4(values: Mapping[str, str]) -> Iterator[SegscopeError]:
    """The settings that Kafka 3.9 accepts and 4.4 does not."""
    for name, earlier in MINIMUM_IN_KAFKA_3.items():
        value, least = to_integer(values.get(name)), start_keys()[name].bounds[0]
        if value is not None and value < least and (earlier is None or earlier <= value):
            message = f"Kafka 4 refuses {name}={value}: it must be at least {least}. Kafka 3 accepts it."
            yield SegscopeError("invalid-config", message, field=name)


def _zero_retention(values: Mapping[str, str]) -> SegscopeError | None:
    strongest = next((name for name in TOPIC_KEYS["retention.ms"].synonyms if name in values), None)
    if strongest and to_integer(values[strongest]) == 0:
        return _invalid(strongest, 0, "it must be at least 1, or -1 for no limit")
    return None


def is_legal_topic_name(name: str) -> bool:
    return name not in (".", "..") and len(name) <= MAX_TOPIC_NAME and bool(re.fullmatch(r"[a-zA-Z0-9._-]+", name))


def check_topic_name(name: str, existing: Iterable[str] = ()) -> None:
    """Refuse a topic name that Kafka refuses. Dots and underscores collide, as metrics cannot tell them apart."""
    if not is_legal_topic_name(name):
        message = (
            f"Topic name {name!r} is invalid: use 1 to {MAX_TOPIC_NAME} ASCII letters, digits, '.', '_' and '-', "
            "and neither '.' nor '..' alone."
        )
        raise SegscopeError("invalid-topic", message, field="topic")
    if name == "__cluster_metadata":
        raise SegscopeError("invalid-topic", f"The name {name} is kept for the metadata log.", field="topic")
    for other in existing:
        if other == name:
            raise SegscopeError("topic-exists", f"Topic '{name}' already exists.", field="topic")
        if other.replace(".", "_") == name.replace(".", "_"):
            raise SegscopeError("invalid-topic", f"Topic '{name}' collides with existing topic: {other}", field="topic")


def _nearest(name: str, names: Iterable[str]) -> str:
    return nearest_name(name.lower().replace("_", "."), names)


def _check(key: Key, text: str) -> str:
    value = key.check(text)
    if key.name == "compression.gzip.level" and value == "0":
        raise _invalid(key.name, value, "it must be from 1 to 9, or -1 for the default")
    if key.name.endswith(".throttled.replicas") and not _THROTTLED_REPLICAS.fullmatch(value):
        raise _invalid(key.name, value, "it must be * or a list of partition:broker pairs")
    return value


def _check_together(layers: Layers) -> None:
    config = log_config(layers)
    if config.min_compaction_lag_ms > config.max_compaction_lag_ms:
        most = f"it must be at most max.compaction.lag.ms ({config.max_compaction_lag_ms})"
        raise _invalid("min.compaction.lag.ms", config.min_compaction_lag_ms, most)
    if not config.remote_storage_enable:
        return
    if config.compact:
        raise _invalid("remote.storage.enable", "true", "tiered storage does not take compacted topics")
    for unit, local, whole in (
        ("ms", config.local_retention_ms, config.retention_ms),
        ("bytes", config.local_retention_bytes, config.retention_bytes),
    ):
        if whole >= 0 and (local == -1 or local > whole):
            raise _invalid(f"local.retention.{unit}", local, f"it must be at most retention.{unit} ({whole})")


def _invalid(name: str, value: object, why: str) -> SegscopeError:
    return SegscopeError("invalid-config", f"Invalid value '{value}' for {name}: {why}.", field=name)
