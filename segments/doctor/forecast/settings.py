"""What a broker refuses in its `server.properties`, before it looks at a log dir."""

from collections.abc import Iterator

from segments.disk.inventory import Broker
from segments.disk.metadata import broker_metadata
from segments.disk.remote import remote_offsets
from segments.disk.server_properties import ServerProperties
from segments.doctor.forecast.result import Effect, Reason
from segments.errors import SegscopeError
from segments.format.names import LOG_START_OFFSETS
from segments.policy.config.checks import refused_at_start, refused_by_kafka_4
from segments.policy.config.listeners import contradictions
from segments.units import names_text

_INDISPENSABLE = ("", "process.roles", "node.id", "zookeeper.connect")  # the empty key stands for all
_TIERING = "remote.log.storage.system.enable"
_OF_LISTENERS = ("listener", "controller.quorum", "process.roles", "node.id", "broker.id", "inter.broker")


def config_faults(broker: Broker) -> Iterator[Reason]:
    if not (config := broker.config):
        return
    for note in config.properties.notes:
        if note.code == "encoding" and note.key in _INDISPENSABLE:
            yield Reason("bad-file", "fatal", config.path, f"{config.path.name}: {note.message}.")
    migrates = (config.properties.get("zookeeper.metadata.migration.enable") or "").lower() == "true"
    if broker.kraft and config.kraft is False and not migrates:
        message = f"{config.label} is for a ZooKeeper broker, which refuses log dirs formatted for KRaft."
        yield Reason("wrong-mode", "fatal", config.path, message)

    provided = config.provided
    values = {key: value.strip() for key, value in config.properties.values_for_a_broker.items() if key not in provided}
    every = dict.fromkeys(config.node.unknown if config.node else (), "") | config.properties.values_for_a_broker
    refused = [each for each in refused_at_start(every) if each.field not in provided]
    if config.node and config.node.accepted:
        refused = []
    elif config.node and config.node.incomplete:  # The plugin that tiering needs may be set elsewhere.
        refused = [each for each in refused if each.field != _TIERING]
    knows_listeners = not any(part in key for key in provided for part in _OF_LISTENERS)
    if not refused and knows_listeners and not (config.node and config.node.has_defaults):
        refused += contradictions(values)
    yield from (_bad_setting(config, error, "fatal") for error in refused)
    for error in refused_by_kafka_4(values) if broker.kraft else ():
        metadata = broker_metadata(broker)
        yield _bad_setting(config, error, "fatal" if metadata and metadata.image.runs_kafka_4(broker.id) else "note")
    with_row = (each for each in broker.partitions if each.checkpointed(LOG_START_OFFSETS) is not None)
    if lacks_tiering(broker) and (cut := [each.name for each in with_row if remote_offsets(each.afresh())]):
        message = (
            f"{_TIERING} is not true, but {names_text(cut, 5)} had records in remote storage. "
            "The broker raises the log start to the first local segment, and those records are given up."
        )
        yield _bad_setting(config, SegscopeError("invalid-config", message, field=_TIERING), "loss")


def lacks_tiering(broker: Broker) -> bool:
    """Whether the settings are known to leave tiered storage off."""
    if not (config := broker.config) or _TIERING in config.provided:
        return False
    return config.values.get(_TIERING, "").strip().lower() != "true"


def _bad_setting(config: ServerProperties, error: SegscopeError, effect: Effect) -> Reason:
    place, message = config.place_of(error.field or ""), error.message
    if entry := config.properties.entries.get(error.field or ""):
        if "#" in entry.value:
            message += " A # starts a comment only at the start of a line."
        elif "${" in entry.value:
            message += " Kafka fills in ${…} only from a provider that config.providers names."
    return Reason("bad-setting", effect, config.path, f"{place}: {message}")
