"""Whether a rescue is needed, and which surviving metadata it builds on."""

from collections.abc import Collection, Iterator, Sequence

from segments.doctor.rescue.history import History
from segments.doctor.rescue.nodes import Node, Quorum
from segments.doctor.rescue.replica import Replica
from segments.errors import SegscopeError
from segments.payloads.internal import FAMILIES, OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from segments.policy.availability import majority
from segments.units import names_text

_HEALTHY = (
    "No rescue is needed: most of the voters have metadata that is whole and fits the data. On a node whose own copy "
    "is lost or damaged, move __cluster_metadata-0 out of the log dir, and start it after the others: it fetches the "
    "metadata from them. `segscope check` tells what else is wrong. To bring back a topic from its -delete or -stray "
    "folders, add --topic NAME."
)


def without_obsolete(replicas: Sequence[Replica], wanted: Collection[str]) -> list[Replica]:
    """Without the -stray folders of a coordinators' topic that a newer one has followed, unless they are `wanted`.

    That is so where all records to serve are later than their last: then their commits and transactions are about
    none of those records, and the newer topic's are.
    """
    served = {each.folder.topic for each in replicas if each.end_offset and not each.folder.stage}
    ids = {each.topic_id for each in replicas if not each.folder.stage} | set(wanted)
    earlier = [
        each
        for each in replicas
        if each.folder.topic in served & {OFFSETS_TOPIC, TRANSACTIONS_TOPIC} - set(wanted)
        and each.folder.stage == "stray"
        and each.topic_id
        and each.topic_id not in ids
    ]
    if not earlier:
        return list(replicas)
    ended = max((each.last_batch.max_timestamp for each in earlier if each.last_batch), default=-1)

    def needs_them(replica: Replica) -> bool:
        if replica.folder.stage:
            return replica.folder.stage == "stray" and replica.topic_id not in ids
        batches = (item for segment in replica.segments for item in segment.good_batches())
        return (first := next(batches, None)) is not None and first.max_timestamp <= ended

    is_needed = any(needs_them(each) for each in replicas if each.end_offset and each.folder.topic not in FAMILIES)
    return [each for each in replicas if is_needed or each not in earlier]


def misfits(history: History, replicas: Sequence[Replica]) -> Iterator[Replica]:
    """The folders with records that this metadata cannot account for."""
    image = history.image
    for replica in (each for each in replicas if each.end_offset):
        folder = replica.folder
        if topic := image.topics_by_id.get(replica.topic_id or ""):
            state = topic.partitions.get(folder.index)
            is_older = state is None or replica.highest_epoch > state.leader_epoch
            if is_older or replica.highest_producer_id >= image.next_producer_id:
                yield replica
        elif is_forgotten(history, replica) and (would_know(history, replica) or not folder.stage):
            yield replica


def would_know(history: History, replica: Replica) -> bool:
    """Whether the metadata reaches back to a time when the folder's topic existed, and so must have a trace of it."""
    last = replica.last_batch
    return history.from_start or bool(last and history.since and last.max_timestamp > history.since)


def is_forgotten(history: History, replica: Replica) -> bool:
    """Whether the metadata shows no trace of a folder's topic."""
    if replica.topic_id:
        return not history.has_had(replica.topic_id)
    name, image = replica.folder.topic, history.image
    if replica.folder.stage and name in image.topics:  # one of Kafka's own topics was made anew, or the id file is lost
        return False
    return name not in image.topics and name not in image.removed_topics.values()


def best_history(nodes: Sequence[Node], replicas: Sequence[Replica]) -> History | None:
    """The copy that fits the data best. A node that was formatted again has a newer one, which knows nothing."""
    histories = [node.history for node in nodes if node.history]

    def rank(history: History) -> tuple[bool, int, bool, tuple[int, int]]:
        return (
            bool(history.image.topics),
            -sum(1 for _ in misfits(history, replicas)),
            not history.fault,
            history.progress,
        )

    return max(histories, key=rank, default=None)


def reasons_for_rescue(quorum: Quorum, replicas: Sequence[Replica]) -> list[str]:
    """What is wrong with each voter's metadata. It refuses where most voters are sound, since they mend the others."""
    reasons = [reason for id in quorum.voters if (reason := _fault_of(quorum, quorum.nodes[id], replicas))]
    if len(quorum.voters) - len(reasons) >= majority(quorum.voters):
        raise SegscopeError("healthy-quorum", " ".join([_HEALTHY, *reasons]))
    return reasons


def _fault_of(quorum: Quorum, node: Node, replicas: Sequence[Replica]) -> str | None:
    history = node.history
    if node.broker.kraft is False:
        return f"Broker {node.id} kept its metadata in ZooKeeper."
    if history is None:
        return f"Node {node.id} has no metadata records."
    if history.fault:
        return f"The metadata of node {node.id} is damaged: {history.fault}."
    if topics := sorted({replica.folder.topic for replica in misfits(history, replicas)}):
        return (
            f"The metadata of node {node.id} does not know, or is older than, the folders of {names_text(topics, 5)}."
        )
    if not quorum.has_vote(node):
        return f"The metadata of node {node.id} does not have it as a voter with its present directory id."
    return None


def agreed_history(quorum: Quorum) -> History:
    """The metadata that the quorum would go on with. Among most voters, one has every committed record."""
    histories = (quorum.nodes[id].history for id in quorum.voters)
    whole = [history for history in histories if history and not history.fault]
    if len(whole) < majority(quorum.voters):
        message = (
            "--topic keeps all other metadata, and most voters have none, or none that is whole. Keep the nodes "
            "stopped. Run the rescue without --topic first, and then with it."
        )
        raise SegscopeError("no-metadata", message, field="topic")
    return max(whole, key=lambda history: history.progress)
