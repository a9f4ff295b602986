"""Creating, growing, rolling and deleting topics, and changing the settings of topics and brokers."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace

from segments import units
from segments.disk.sandbox import PartitionState, TopicState
from segments.engine import replication
from segments.engine.cluster import SandboxCluster
from segments.engine.log import Log
from segments.engine.unused_settings import changes_without_effect, why_unused
from segments.errors import SegscopeError
from segments.format import names
from segments.policy.config.checks import (
    broker_key,
    check_broker_config,
    check_topic_config,
    check_topic_name,
    topic_key,
)
from segments.policy.config.effective import broker_config, topic_settings
from segments.policy.config.keys import BROKER_KEYS, TOPIC_KEY_OF, TOPIC_KEYS
from segments.policy.placement import classic_placement

Configs = Mapping[str, object] | None  # a value may be given as a number

MAX_REPLICAS = 30_000  # of one topic: each is a folder of five files

# A setting that nothing here could act on is refused, not stored.
_WITHOUT_EFFECT = {
    ("remote.", "local.retention."): "a sandbox has no tiered storage",
    ("follower.replication.", "leader.replication."): "its replicas catch up at once",
    ("errors.",): "it has no share groups",
    ("metadata.",): "it has no metadata log",
    ("offsets.", "transaction.state."): "it writes no internal topics",
    ("broker.rack",): "its brokers share one server.properties, so they would share one rack",
    ("log.dir",): "log dirs are chosen when the sandbox is made",
}
_FROM_NEXT_SEGMENT = ("index.interval.bytes", "segment.index.bytes", "segment.jitter.ms", "preallocate")


def new_id() -> str:
    """Kafka's form of a UUID. It never starts with a dash, which would read as a flag."""
    text = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    return new_id() if text.startswith("-") else text


def as_texts(configs: Configs) -> dict[str, str]:
    return {name: str(value) for name, value in (configs or {}).items()}


def why_without_effect(name: str) -> str | None:
    name = TOPIC_KEY_OF.get(name, name)
    return next((why for prefixes, why in _WITHOUT_EFFECT.items() if name.startswith(prefixes)), None)


def refuse_without_effect(values: Mapping[str, str]) -> None:
    for name, value in values.items():
        if (why := why_without_effect(name)) and value != (TOPIC_KEYS.get(name) or BROKER_KEYS[name]).default:
            raise SegscopeError("invalid-config", f"{name} would have no effect in a sandbox: {why}.", field=name)


def create(
    cluster: SandboxCluster,
    topic: str,
    partitions: int | None = None,
    replication_factor: int | None = None,
    configs: Configs = None,
    assignment: Sequence[Sequence[int]] | None = None,
) -> str:
    """Create a topic. `assignment` lists each partition's brokers, and replaces the two counts."""
    check_topic_name(topic, (other.name for other in cluster.state.topics))
    checked = check_topic_config(as_texts(configs), cluster.state.layers())
    refuse_without_effect(checked)
    if assignment is None:
        defaults = broker_config(cluster.state.layers())
        count = defaults.num_partitions if partitions is None else partitions
        factor = defaults.default_replication_factor if replication_factor is None else replication_factor
        assignment = _place(cluster, 0, count, factor)
    else:
        _check_assignment(cluster, assignment)
    _add(cluster, TopicState(topic, new_id(), (), checked), assignment)
    for name in checked:
        if why := why_unused(name, cluster.state.layers(topic=topic)):
            cluster.context.note("no-effect", f"{name} has no effect now: {why}.", name, topic=topic)
    replicas = units.plural(len(assignment[0]), "replica")
    return f"Created topic {topic} with {units.plural(len(assignment), 'partition')} of {replicas}."


def auto_create(cluster: SandboxCluster, topic: str) -> None:
    if broker_config(cluster.state.layers()).auto_create_topics_enable:
        summary = create(cluster, topic)
        cluster.context.note("create", summary, "auto.create.topics.enable", topic=topic)


def _add_partitions(cluster: SandboxCluster, name: str, total: int) -> str:
    topic = cluster.topic(name)
    have, first = len(topic.partitions), topic.partitions[0]
    if total <= have:
        message = f"Topic {name} has {units.plural(have, 'partition')}, and the number can only be raised."
        raise SegscopeError("invalid-partitions", message, field="partitions")
    _add(cluster, topic, _place(cluster, have, total - have, len(first.replicas)))
    return f"Topic {name} now has {total:,} partitions. Most keys now map to another partition than before."


def _place(cluster: SandboxCluster, first: int, count: int, factor: int) -> list[list[int]]:
    if not cluster.running():
        raise SegscopeError("broker-not-running", "No broker is running. Start one with `broker --start`.")
    if (first + count) * min(max(factor, 1), len(cluster.running())) > MAX_REPLICAS:
        message = f"A sandbox topic can have at most {MAX_REPLICAS:,} replicas (partitions × replication factor)."
        raise SegscopeError("invalid-partitions", message, field="partitions")
    return classic_placement(cluster.running(), count, factor, first_partition=first)


def _check_assignment(cluster: SandboxCluster, assignment: Sequence[Sequence[int]]) -> None:
    known, problem = {broker.id for broker in cluster.state.brokers}, None
    if len({len(replicas) for replicas in assignment}) != 1 or not assignment[0]:
        problem = "Every partition needs the same number of replicas, and at least one."
    elif any(len(set(replicas)) < len(replicas) for replicas in assignment):
        problem = "A partition cannot have two replicas on one broker."
    elif unknown := {broker for replicas in assignment for broker in replicas} - known:
        problem = f"There is no broker {min(unknown)}."
    elif any(set(replicas).isdisjoint(cluster.running()) for replicas in assignment):
        problem = "Every partition needs a replica on a running broker."
    if problem:
        raise SegscopeError("invalid-replica-assignment", problem, field="assignment")


def _add(cluster: SandboxCluster, topic: TopicState, assignment: Sequence[Sequence[int]]) -> None:
    running, added = cluster.running(), []
    for number, replicas in enumerate(assignment, len(topic.partitions)):
        live = tuple(broker for broker in replicas if broker in running)
        added.append(PartitionState(number, tuple(replicas), live, live[0]))
    cluster.set_topic(topic := replace(topic, partitions=(*topic.partitions, *added)))
    for partition in added:
        leader, *_ = (cluster.create_log(broker, topic, partition.partition) for broker in partition.isr)
        leader.epochs.assign(0, 0)
        brokers = ", ".join(map(str, partition.replicas))
        leader.note("create", f"Placed on broker {brokers}; broker {partition.leader} leads.")


def roll(cluster: SandboxCluster, topic: str, partition: int | None = None) -> str:
    for _, state in cluster.select(topic, partition):
        for log in cluster.in_sync(topic, state):
            if log.end > log.active.base_offset:
                log.roll("requested", "it was asked for")
            else:
                log.note("skip", "Not rolled: the active segment is still empty.", "empty", log.end)
    return f"Rolled {units.plural(cluster.context.counts['roll'], 'segment')}."


def delete(cluster: SandboxCluster, topic: str) -> str:
    known = cluster.topic(topic)
    if not broker_config(cluster.state.layers()).delete_topic_enable:
        message = "Topics cannot be deleted: delete.topic.enable is false."
        raise SegscopeError("deletion-disabled", message, field="topic")
    for partition in known.partitions:
        for log in cluster.replicas(topic, partition):
            _delete_log(cluster, log)
    state = cluster.state
    transactions = tuple(
        replace(transaction, partitions=tuple(p for p in transaction.partitions if p.topic != topic))
        for transaction in state.transactions
    )
    cluster.state = replace(state, topics=tuple(t for t in state.topics if t is not known), transactions=transactions)
    cluster.memory.sticky_partitions.pop(topic, None)
    return f"Deleted topic {topic}."


def set_aside_name(topic: str, partition: int, stage: str) -> str:
    return names.set_aside_name(topic, partition, stage, uuid.uuid4().hex)


def _delete_log(cluster: SandboxCluster, log: Log) -> None:
    cluster.forget_log(log)
    if log.folder.exists():
        doomed = log.folder.with_name(set_aside_name(log.topic, log.partition, "delete"))
        cluster.journal.rename(log.folder, doomed)
        delay = log.host.config.log_segment_delete_delay_ms
        log.host.delete_later([doomed], delay)
        wait = f"log.segment.delete.delay.ms ({units.duration(delay)})"
        log.note("delete-folder", f"Renamed the folder to {doomed.name}. It goes after {wait}.")


def alter(
    cluster: SandboxCluster,
    topic: str,
    configs: Configs = None,
    delete: Sequence[str] = (),
    partitions: int | None = None,
) -> str:
    """Change a topic's settings, or raise its number of partitions to `partitions`, or both."""
    summaries = []
    if configs or delete or partitions is None:
        summaries.append(_alter_settings(cluster, topic, as_texts(configs), delete))
    if partitions is not None:
        summaries.append(_add_partitions(cluster, topic, partitions))
    return " ".join(summaries)


def _alter_settings(cluster: SandboxCluster, name: str, values: Mapping[str, str], delete: Sequence[str]) -> str:
    topic = cluster.topic(name)
    merged = _merged(topic.configs, values, [topic_key(key).name for key in delete])
    configs = check_topic_config(merged, cluster.state.layers())
    refuse_without_effect(configs)
    state, layers = cluster.state, cluster.state.layers(topic.partitions[0].replicas[0], name)
    cluster.set_topic(replace(topic, configs=configs))
    before, after = (
        {key: setting.value for key, setting in topic_settings(each).items()}
        for each in (layers, layers._replace(topic=configs))
    )
    asked = {topic_key(key).name for key in (*values, *delete)}
    idle = changes_without_effect(state, cluster.state, asked, "topic", name)
    _note_changes(cluster, before, after, idle, topic=name)
    replication.reconcile(cluster)  # the change may allow an unclean election
    return _changed(f"the settings of topic {name}", asked, idle)


def alter_broker(
    cluster: SandboxCluster,
    broker: int | None,
    configs: Configs = None,
    delete: Sequence[str] = (),
    *,
    static: bool = False,
) -> str:
    """Change one broker's dynamic settings, or with None the cluster's defaults. `static` is server.properties."""
    state, values = cluster.state, as_texts(configs)
    chosen = None if broker is None else cluster.broker(broker)
    dynamic = chosen.configs if chosen else state.cluster_configs
    before = state.static_configs if static else dynamic
    after = check_broker_config(_merged(before, values, [broker_key(key).name for key in delete]), dynamic=not static)
    refuse_without_effect(after)
    if static:
        cluster.state, whose = replace(state, static_configs=after), "every broker's server.properties"
    elif chosen:
        cluster.set_broker(replace(chosen, configs=after))
        whose = f"the settings of broker {broker}"
    else:
        cluster.state, whose = replace(state, cluster_configs=after), "the default settings of all brokers"
    for topic in state.topics:
        check_topic_config(topic.configs, cluster.state.layers(broker))
    asked = {broker_key(key).name for key in (*values, *delete)}
    idle = changes_without_effect(
        state, cluster.state, asked, "static" if static else "broker" if chosen else "cluster"
    )
    _note_changes(cluster, before, after, idle, broker=None if static else broker)
    replication.reconcile(cluster)
    return _changed(whose, asked, idle)


def _changed(whose: str, asked: set[str], idle: Mapping[str, str]) -> str:
    return f"Changed {whose}." if asked - idle.keys() else f"Stored {whose}, but nothing in force has changed."


def _merged(current: Mapping[str, str], values: Mapping[str, str], remove: list[str]) -> dict[str, str]:
    if both := [name for name in remove if name in values]:
        raise SegscopeError("invalid-config", f"{both[0]} cannot be both set and deleted.", field=both[0])
    return {name: value for name, value in {**current, **values}.items() if name not in remove}


def _note_changes(
    cluster: SandboxCluster,
    before: Mapping[str, str | None],
    after: Mapping[str, str | None],
    idle: Mapping[str, str],
    **where: object,
) -> None:
    for name in sorted({*before, *after, *idle}):
        old, new = (values.get(name, "not set") for values in (before, after))
        if name in idle:
            cluster.context.note("no-effect", idle[name], name, **where)
        elif old != new:
            message = f"{name} was {old}, and is now {new}."
            if TOPIC_KEY_OF.get(name, name) in _FROM_NEXT_SEGMENT:
                message += " As in Kafka, it applies from the next segment on."
            cluster.context.note("config", message, name, **where)
