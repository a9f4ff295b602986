"""Ready commands for Kafka's own tools, in the form that the broker's version and listener need."""

from segments.disk.inventory import Broker, Partition
from segments.disk.replicas import Replicas
from segments.format.shell import shell_line
from segments.format.snapshot import ProducerEntry

_DEFAULT_SERVER = "localhost:9092"


def abort_command(replicas: Replicas, copy: Partition, transaction: ProducerEntry) -> str:
    """The command that aborts a transaction in one partition."""
    broker = copy.log_dir.broker
    which: dict[str, object] = {"start-offset": transaction.current_txn_first_offset}
    # A ZooKeeper broker may be older than 3.0, and then cannot look up an offset. Every version takes this form.
    if broker.presumed_kraft is False:
        which = {
            "producer-id": transaction.producer_id,
            "producer-epoch": transaction.producer_epoch,
            "coordinator-epoch": max(0, transaction.coordinator_epoch),
        }
    target = _flags({"topic": copy.topic, "partition": copy.index} | which)
    return shell_line(["kafka-transactions.sh", *_connection(replicas, broker), "abort", *target])


def reset_command(replicas: Replicas, copy: Partition, group: str, group_type: str, offset: int) -> str:
    """The command that moves a group to an offset of one partition."""
    tool = f"kafka-{group_type if group_type in ('share', 'streams') else 'consumer'}-groups.sh"
    topic_flag = "input-topic" if group_type == "streams" else "topic"
    target = _flags({"group": group, topic_flag: f"{copy.topic}:{copy.index}", "to-offset": offset})
    connection = _connection(replicas, copy.log_dir.broker)
    return shell_line([tool, *connection, "--reset-offsets", *target, "--execute"])


def alter_command(replicas: Replicas, broker: Broker, topic: str, setting: str) -> str:
    """The command that gives a topic a setting, which is `key=value`."""
    target = _flags({"entity-type": "topics", "entity-name": topic, "add-config": setting})
    return shell_line(["kafka-configs.sh", *_connection(replicas, broker), "--alter", *target])


def upgrade_command(replicas: Replicas, broker: Broker) -> str:
    """The command that switches on the features of a release, which the user fills in."""
    return shell_line(["kafka-features.sh", *_connection(replicas, broker), "upgrade", "--release-version", "RELEASE"])


def _flags(values: dict[str, object]) -> list[str]:
    return [word for name, value in values.items() for word in (f"--{name}", str(value))]


def _connection(replicas: Replicas, broker: Broker) -> list[str]:
    """The flags that reach a broker: by a listener without TLS or SASL if it has one."""
    listeners = _registered_listeners(replicas, broker) or _configured_listeners(broker) or {_DEFAULT_SERVER: False}
    if plain := next((address for address, is_secured in listeners.items() if not is_secured), None):
        return ["--bootstrap-server", plain]
    return ["--bootstrap-server", next(iter(listeners)), "--command-config", "client.properties"]


def _registered_listeners(replicas: Replicas, broker: Broker) -> dict[str, bool]:
    """Whether each of the broker's addresses needs TLS or SASL, by the metadata."""
    image = replicas.image_of()
    known = image.brokers.get(broker.id) if image and broker.id is not None else None
    return {f"{host}:{port}": name in known.secured for name, host, port in known.endpoints if host} if known else {}


def _configured_listeners(broker: Broker) -> dict[str, bool]:
    """The same by its `server.properties`."""

    def listed(key: str) -> list[str]:
        return broker.config.listed(key) if broker.config else []

    protocols = dict(item.upper().partition(":")[::2] for item in listed("listener.security.protocol.map"))
    for_controllers = [
        name.upper() for name in listed("controller.listener.names") + listed("control.plane.listener.name")
    ]
    found = {}
    for listener in listed("advertised.listeners") or listed("listeners"):
        name, _, address = listener.partition("://")
        host, _, port = address.rpartition(":")
        if port.isdigit() and name.upper() not in for_controllers:
            host = "localhost" if host in ("", "0.0.0.0") else host
            found[f"{host}:{port}"] = protocols.get(name.upper(), name.upper()) != "PLAINTEXT"
    return found
