"""Whether a change of settings changes anything. Kafka stores one that does not, without a word."""

from collections.abc import Iterable, Iterator

from segments.disk.sandbox import SandboxState
from segments.policy.config.effective import Layers, Setting, broker_settings, log_config, topic_setting
from segments.policy.config.keys import TOPIC_KEY_OF, TOPIC_KEYS

_PLACES = {
    "topic": "the topic's own",
    "broker": "the broker's own",
    "cluster": "all brokers'",
    "static": "server.properties'",
}
_FOR_DELETION = ("retention.ms", "retention.bytes")
_FOR_COMPACTION = ("delete.retention.ms", "min.cleanable.dirty.ratio", "min.compaction.lag.ms", "max.compaction.lag.ms")


def changes_without_effect(
    before: SandboxState, after: SandboxState, names: Iterable[str], level: str, topic: str | None = None
) -> dict[str, str]:
    """Those of the settings, just set or removed at `level`, that no log goes by now. Each has its reason."""
    pairs = {repr(pair): pair for pair in zip(_layers(before, topic), _layers(after, topic), strict=True)}.values()
    reasons = {name: [_why_idle(name, level, *pair) for pair in pairs] for name in names}
    return {name: f"{name} has no effect now: {found[0]}." for name, found in reasons.items() if all(found)}


def why_unused(name: str, layers: Layers) -> str | None:
    """Why a log with these settings never looks at this topic key."""
    config = log_config(layers)
    if name == "segment.bytes" and "internal.segment.bytes" in layers.topic:
        return f"internal.segment.bytes={config.segment_bytes} overrides it. Change or remove that setting"
    if (name in _FOR_DELETION and not config.delete) or (name in _FOR_COMPACTION and not config.compact):
        return f"it needs {'delete' if name in _FOR_DELETION else 'compact'} in cleanup.policy"
    if name.endswith(".level") and name != f"compression.{config.compression_type}.level":
        return f"compression.type is {config.compression_type}"
    if name.startswith("message.timestamp.") and name.endswith(".max.ms") and config.log_append_time:
        return "message.timestamp.type is LogAppendTime"
    return None


def _layers(state: SandboxState, topic: str | None) -> Iterator[Layers]:
    """The settings of the topic, or of every topic, on each broker."""
    topics = [each.name for each in state.topics if topic in (None, each.name)] or [""]
    return (state.layers(broker.id, name) for name in topics for broker in state.brokers)


def _in_force(name: str, layers: Layers) -> Setting:
    key = TOPIC_KEY_OF.get(name, name)
    return topic_setting(key, layers) if key in TOPIC_KEYS else broker_settings(layers)[name]


def _why_idle(name: str, level: str, before: Layers, after: Layers) -> str | None:
    old, new = _in_force(name, before), _in_force(name, after)
    if old.value != new.value:
        return why_unused(new.name, after)
    if (level, name) in [(origin.source, origin.name) for origin in new.overrides]:
        winner = new.origins[0]
        return f"{_PLACES[winner.source]} {winner.name}={winner.value} overrides it"
    return "it was not set" if new.value is None else f"the value in force was {new.value} already"
