"""What stopping a broker now would do, from the metadata log of any running node of its cluster."""

from collections.abc import Iterator, Set

from segments import units
from segments.disk.inventory import Broker, Cluster, Inventory
from segments.disk.metadata import Metadata, broker_metadata
from segments.disk.replicas import sandbox_image
from segments.doctor.stop.partitions import PartitionRisks
from segments.doctor.stop.quorum import QuorumAnswer, judge_quorum
from segments.doctor.stop.result import Safety, Stop
from segments.insight.caveats import Caveat
from segments.insight.settings.sources import Settings
from segments.replay.metadata import ClusterImage

# The controller writes a record twice a second even when idle, and fences a silent broker after 9 seconds.
MAX_AGE_MS = 10_000
_ASK_KAFKA = "Ask the cluster instead: `kafka-topics.sh --describe --at-min-isr-partitions` must list no partition."
_ASSUMED = "No other node stops meanwhile, and none has failed in the last seconds without the controller noticing."


def stops_in(inventory: Inventory, broker: int | None, now: int | None) -> list[Stop]:
    """The stop of each broker at hand, or of the one named. The metadata may know it though its files are elsewhere."""
    holding = [cluster for cluster in inventory.clusters if any(each.id == broker for each in cluster.brokers)]
    clusters = inventory.clusters if broker is None else holding or [inventory.one_cluster()]
    return [stop for cluster in clusters for stop in judge_stops(cluster, now, broker)]


def judge_stops(cluster: Cluster, now: int | None = None, broker: int | None = None) -> list[Stop]:
    """The stop of one broker, or of each at hand. With `now`, a copy is taken to have been running at that time."""
    cluster = cluster.afresh()
    settings = Settings(cluster)
    ids = [each.id for each in cluster.brokers] if broker is None else [broker]
    if (image := sandbox_image(cluster)) and (state := cluster.sandbox_state):
        running = {each.id for each in state.brokers if each.running}
        return [_stop(settings, image, settings.check_broker(id or 0), running, QuorumAnswer(), [], None) for id in ids]

    doubts = {each: _doubt(each, now) for each in cluster.brokers}
    known = {each: metadata for each in cluster.brokers if (metadata := broker_metadata(each)) and each.kraft}
    source = max(known, key=lambda each: (not doubts[each], known[each].end_offset), default=None)
    if source is None or doubts[source]:
        own = {each.id: doubt for each, doubt in doubts.items()}
        return [_unknown(id, own.get(id) or doubts[source or cluster.brokers[0]]) for id in ids]
    metadata = settings.metadata = known[source]
    if broker is not None and broker not in metadata.image.controllers:
        settings.check_broker(broker)
    active = {id for id, each in metadata.image.brokers.items() if each.is_active}
    current = {each.id for each in known if each.id is not None and not doubts[each]}
    stops = []
    for id in ids:
        if id is None:
            stops.append(_unknown(id, Caveat("unknown-broker", "No meta.properties says which broker this is.")))
            continue
        caveats = list(_unnoticed(cluster, active - {id})) if now is None else []
        quorum = judge_quorum(id, source, metadata, current)
        stops.append(_stop(settings, metadata.image, id, active, quorum, caveats, metadata))
    return stops


def _doubt(node: Broker, now: int | None) -> Caveat | None:
    """Why this node's metadata log does not show the cluster as it is now."""
    if node.presumed_kraft is False:
        return Caveat("no-metadata", f"A ZooKeeper broker keeps no leaders or in-sync replicas on disk. {_ASK_KAFKA}")
    moment, metadata = units.wall_clock() if now is None else now, broker_metadata(node)
    whose = f"The metadata log of {node.label.lower()}"
    if metadata is None or metadata.timestamp is None:
        return Caveat("no-metadata", f"{whose} is not at hand or is empty. Give its server.properties as the PATH.")
    if not metadata.complete or metadata.refused:
        cause = metadata.refused.cause if metadata.refused else metadata.problems[0]
        return Caveat("damaged-metadata", f"{whose} cannot be read whole: {cause}. Ask on another broker.")
    ends = f"{whose} ends at {units.date(metadata.timestamp)}"
    if now is None and not node.live:
        message = (
            f"{ends}, and no running broker holds these files. Ask on a broker that is running. "
            f"For the answer as of that time, add --now {metadata.timestamp}."
        )
        return Caveat("stale-metadata", message)
    if (age := moment - metadata.timestamp) > MAX_AGE_MS:
        message = (
            f"{ends}, {units.duration(age)} ago. The node is cut off or catching up, the quorum has no leader, "
            "or the clocks differ. Ask again, or on another broker."
        )
        return Caveat("stale-metadata", message)
    if metadata.timestamp - (units.wall_clock() if now is None else now) > MAX_AGE_MS:
        return Caveat("stale-metadata", f"{ends}, which is in the future. Compare the clocks of the nodes.")
    return None


def _unnoticed(cluster: Cluster, active: Set[int]) -> Iterator[Caveat]:
    """Brokers whose end the controller has not noticed yet."""
    for each in cluster.brokers:
        if each.id in active and not each.live:
            message = f"{each.label} is not running here, but the controller still counts on it. Ask again shortly."
            yield Caveat("stale-metadata", message)


def _unknown(broker: int | None, caveat: Caveat | None) -> Stop:
    summary = "What its stop would do to the cluster is unknown."
    return Stop(broker, "unknown", summary, incomplete_because=(caveat,) if caveat else ())


def _stop(
    settings: Settings,
    image: ClusterImage,
    broker: int,
    active: Set[int],
    quorum: QuorumAnswer,
    caveats: list[Caveat],
    metadata: Metadata | None,
) -> Stop:
    partitions = PartitionRisks(settings, image, broker, active)
    risks = (*filter(None, [quorum.risk]), *partitions.risks())
    doubts = (*caveats, *filter(None, [quorum.caveat]), *partitions.caveats())
    outcome: Safety = "unsafe" if risks else "unknown" if doubts else "safe"
    if risks:
        count = sum(len(risk.partitions) for risk in risks)
        harmed = ["the quorum"] * bool(quorum.risk) + [units.plural(count, "partition")] * bool(count)
        summary = f"Its stop would harm {' and '.join(harmed)}."
    elif doubts:
        summary = "No harm from its stop was found, but some evidence is missing."
    elif partitions.replicas:
        served = units.plural(partitions.replicas, "partition")
        summary = f"A leader and enough in-sync replicas remain for its {served}. {quorum.summary}"
    else:
        summary = f"It serves no partition now. {quorum.summary}"
    assumes = (_ASSUMED, *partitions.assumptions()) if metadata else ()
    return Stop(broker, outcome, summary.strip(), risks, doubts, assumes, metadata.timestamp if metadata else None)
