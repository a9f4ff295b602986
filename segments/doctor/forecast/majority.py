"""What the voters at hand do to a node's start: whether a majority can run, and whether it has the metadata.

A voter that is not at hand, or that runs now, is taken to be whole.
"""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from segments import units
from segments.disk.inventory import Broker
from segments.disk.loading import Surveys
from segments.disk.metadata import broker_metadata, cluster_metadata
from segments.doctor.forecast import metadata as own_log
from segments.doctor.forecast.cluster_id import cluster_ids
from segments.doctor.forecast.log_dirs import checkpointed_end, data_dirs, identity_faults, is_fragment
from segments.doctor.forecast.metadata import MetadataForecast
from segments.doctor.forecast.quorum import Voters, has_lost_vote, metadata_path, voters_of
from segments.doctor.forecast.result import Reason
from segments.doctor.forecast.settings import config_faults
from segments.policy.availability import majority

_OWN = WeakKeyDictionary[Broker, MetadataForecast]()  # every node asks about every voter


def load_metadata(broker: Broker, surveys: Surveys) -> MetadataForecast:
    own = _own(broker, surveys)
    if broker.cluster.sandbox or _is_fatal(own.reasons):
        return own
    voters = next(filter(None, map(voters_of, (broker, *broker.cluster.brokers))), None)
    if not voters:
        return own
    if voters.keys() == {broker.id}:
        return _with_forgotten_topics(broker, own, voters)
    stopped = [each for each in broker.cluster.brokers if each.id in voters and not (each.live or is_fragment(each))]
    out = {each.id for each in stopped if _cannot_vote(each, voters, surveys)}
    out |= {id for id, cluster in cluster_ids(broker, voters).items() if id in voters and cluster != broker.cluster.id}
    if len(voters) - len(out) < majority(voters):
        message = (
            f"The quorum has no majority, because {_nodes(out)} cannot start or cannot vote. "
            "A broker waits for one for about a minute, and then exits."
        )
        return own._replace(reasons=[*own.reasons, Reason("no-majority", "fatal", metadata_path(broker), message)])

    cuts = {each: cut_at for each in stopped if (cut_at := _own(each, surveys).cut_at) is not None}
    if not cuts:
        return _with_forgotten_topics(broker, own, voters)
    if own.forgets or not own_log.has_ever_run(broker.cluster):
        return own
    if len(cuts) == len(voters):
        return _forgetting(broker, own, *max(cuts.items(), key=lambda item: item[1]))
    lacking = {each.id for each in stopped if each in cuts or _lacks_topics(each)}
    if len(lacking) < majority(voters) or len(lacking) == len(voters):
        return own
    message = (
        f"A majority of the voters lacks metadata records: {_nodes(lacking)}. If they start before "
        f"{_nodes(voters.keys() - lacking)}, the cluster forgets those records and sets their topics aside."
    )
    doubt = Reason("majority-lacks-metadata", "unknown", metadata_path(broker), message)
    return own._replace(reasons=[*_without_fetch(own.reasons), doubt])


def _own(broker: Broker, surveys: Surveys) -> MetadataForecast:
    if broker.live or broker not in _OWN:
        _OWN[broker] = own = own_log.load_own_metadata(broker, surveys)
        if own.replicas and not data_dirs(broker):
            message = "The metadata places partitions on this broker, but only its metadata log is here."
            own.reasons.append(Reason("partial-copy", "unknown", broker.log_dirs[0].path, message))
    return _OWN[broker]


def _is_fatal(reasons: Iterable[Reason]) -> bool:
    return any(reason.effect == "fatal" for reason in reasons)


def _cannot_vote(node: Broker, voters: Voters, surveys: Surveys) -> bool:
    faults = [*config_faults(node), *identity_faults(node, True), *_own(node, surveys).reasons]
    return _is_fatal(faults) or (has_lost_vote(node, voters) and not node.partial)


def _lacks_topics(node: Broker) -> bool:
    """Whether a voter with a whole log was stopped before some topic was made."""
    own, best = broker_metadata(node), cluster_metadata(node.cluster)
    return bool(own and best and best.image.topics_by_id.keys() - own.image.topics_by_id.keys())


def _forgetting(broker: Broker, own: MetadataForecast, longest: Broker, end: int) -> MetadataForecast:
    """The forecast where every voter has lost records, so that the longest of their logs is the best to hope for."""
    folder = longest.metadata_partition
    replicas = own_log.assigned_replicas(own_log.image_after_recovery(folder, end), broker.id) if folder else {}
    message = f"No voter has the metadata records from offset {end} on, so the cluster forgets them."
    loss = Reason("metadata-forgotten", "loss", metadata_path(broker), message)
    return own._replace(replicas=replicas, reasons=[*_without_fetch(own.reasons), loss], forgets=True)


def _with_forgotten_topics(broker: Broker, own: MetadataForecast, voters: Voters) -> MetadataForecast:
    """The forecast where whole logs on all voters lack topics that this broker served: they are new, or restored."""
    copies = [broker_metadata(each) for each in broker.cluster.brokers if each.id in voters]
    whole = [each for each in copies if each and each.complete]
    if own.forgets or broker.live or len(whole) < len(voters):
        return own
    best, mine = max(whole, key=lambda each: each.end_offset), broker_metadata(broker)
    if best.snapshot and not (mine and mine.end_offset > best.end_offset):
        return own  # a snapshot does not tell of the topics that were deleted before it
    known = {*best.image.topics_by_id, *best.image.removed_topics}
    replaced = {topic.name for topic in mine.image.topics.values() if topic.id not in known} if mine else set()
    suspects = (each for each in broker.partitions if each.topic in replaced or each.topic not in best.image.topics)
    forgotten = {
        each.topic
        for each in suspects
        if not each.stage and checkpointed_end(each.log_dir, each.key) and (id := each.topic_id) and id not in known
    }
    if not forgotten:
        return own
    message = (
        f"No voter's metadata log has ever had {units.names_text(sorted(forgotten), 5)}, which this broker served. "
        "The voters were formatted again or restored from an older copy, so those folders are renamed to -stray."
    )
    reasons = [*own.reasons, Reason("metadata-lost", "loss", metadata_path(broker), message)]
    return own._replace(replicas=own_log.assigned_replicas(best.image, broker.id), reasons=reasons, forgets=True)


def _without_fetch(reasons: list[Reason]) -> list[Reason]:
    return [reason for reason in reasons if reason.code != own_log.FETCHED_AGAIN]


def _nodes(ids: Iterable[int | None]) -> str:
    named = sorted(id for id in ids if id is not None)
    return units.brokers_text(named).replace("broker", "node")
