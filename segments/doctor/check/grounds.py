"""The evidence for the claims about a broker or a cluster, and the doubts where that evidence is not at hand."""

from collections import Counter
from collections.abc import Iterator, Sequence

from segments import units
from segments.disk.inventory import Broker, Cluster
from segments.disk.metadata import broker_metadata
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.partition import CheckedReplica
from segments.doctor.check.result import short_path
from segments.doctor.findings.claims import Doubt, Evidence, Ground
from segments.doctor.findings.codes import CLAIM_OF
from segments.doctor.findings.finding import Finding
from segments.doctor.forecast.log_dirs import is_fragment, room_of
from segments.doctor.forecast.quorum import voters_of
from segments.doctor.forecast.result import Forecast
from segments.insight.settings.sources import Settings
from segments.policy.availability import majority

_GIVE_SETTINGS = "Give the broker's server.properties, or its container's variables, as a PATH too."
_NO_VOTERS = "Give the controllers' log dirs too. If their metadata names no voter either, run `segscope rescue`."
_GIVE_LOG_DIRS = "Give all the broker's log dirs, or its server.properties, as the PATH."
_GIVE_OTHERS = "Give their log dirs, or copies of them, as PATHs too."


def of_logs(read: Counter[str], options: CheckOptions) -> Iterator[Ground]:
    """What the scans of all clusters showed. `read` is the sum of the replicas' counts."""
    if options.quick or options.reads:
        message = "Only what a start reads was checked." if options.quick else "Only some segments were read."
        for claim in ("bytes", "records", "payloads", "offsets", "files", "transactions", "replicas"):
            yield Doubt(claim, message, "Run a full check, without --quick." if options.quick else "")
        return
    if not read["segments"]:
        yield Doubt("bytes", "There is no .log file here.")
        return
    batches = f"{read['batches']:,} batch{'' if read['batches'] == 1 else 'es'}"
    segments, folders = units.plural(read["segments"], "segment"), units.plural(read["folders"], "folder")
    yield Evidence("bytes", f"The CRCs of {batches} in {segments} are valid, and no other bytes lie among them.")
    yield Evidence("records", f"{units.plural(read['records'], 'record')} could be decompressed and parsed.")
    yield Evidence("offsets", f"In {folders}, each log reaches its checkpoints, and only compaction has left gaps.")
    yield Evidence("files", f"The indexes, snapshots, checkpoints, names and owners of {folders} were compared.")
    yield Evidence("transactions", "Each one in the logs has its marker, or is known to its coordinator.")
    if not options.deep:
        yield Doubt("payloads", "They were not decoded.", "Look for poison records too, with --deep.")
    elif read["decoded"]:
        yield Evidence(
            "payloads", f"{units.plural(read['decoded'], 'record')} could be decoded. The others have no schema."
        )
    else:
        yield Evidence("payloads", "No record has a schema.")


def of_notes(findings: Sequence[Finding]) -> Iterator[Doubt]:
    """A file that a copy lacks is no fault, and no evidence either."""
    for each in findings:
        if each.severity == "note" and each.code in ("missing-partition", "missing-segment", "missing-index"):
            message = f"{short_path(each)}: {each.message}"
            yield Doubt(CLAIM_OF[each.code], message, "Give the whole log dir.", each.broker, each.path)


def of_broker(broker: Broker, forecast: Forecast | None, quick: bool) -> Iterator[Ground]:
    for ground in (*_of_node(broker), *_of_disks(broker), _of_start(broker, forecast, quick)):
        yield ground._replace(broker=broker.id) if isinstance(ground, Doubt) else ground


def _of_node(broker: Broker) -> Iterator[Ground]:
    claims = ("settings", "metadata", "identities", "quorum")
    if broker.cluster.sandbox:
        yield from (Evidence(claim, "A sandbox is its own controller.") for claim in claims)
        return
    if not (config := broker.config):
        yield Doubt("settings", "No server.properties is at hand.", _GIVE_SETTINGS)
    elif config.provided:
        advice = "Give the broker's log from its start, or other settings that have the values."
        yield Doubt("settings", f"{config.why_provided}.", advice, path=config.path)
    else:
        yield Evidence(
            "settings",
            f"Kafka accepts {config.label if config.node else 'server.properties'}, in the keys that Segscope knows.",
        )

    if is_fragment(broker):
        yield from (
            Doubt(claim, "Only part of a log dir was given.", _GIVE_LOG_DIRS) for claim in (*claims[1:], "files")
        )
    elif broker.presumed_kraft is False:
        yield from (Doubt(claim, "ZooKeeper keeps it, and is not checked.") for claim in ("metadata", "quorum"))
    else:
        yield _of_metadata(broker)
        yield Evidence("identities", "The ids of the log dirs and folders fit the settings and the metadata.")


def _of_metadata(broker: Broker) -> Ground:
    metadata = broker_metadata(broker)
    if metadata is None:
        supply = "" if broker.metadata_partition else "Give the log dir that holds __cluster_metadata-0 too."
        return Doubt("metadata", f"{broker.label} has no metadata records here.", supply)
    if not metadata.complete:
        problem = metadata.problems[0]
        return Doubt(
            "metadata", f"In the metadata log of {broker.label.lower()}, {problem.message}.", path=problem.path
        )
    return Evidence("metadata", f"{broker.label} replays it up to offset {metadata.end_offset}.")


def _of_disks(broker: Broker) -> Iterator[Ground]:
    for log_dir in broker.log_dirs:
        if room_of(log_dir):
            yield Evidence("disk", "Each disk that holds these files has room for a start.")
        else:
            message = "These files are on a read-only disk, or are part of a copy."
            yield Doubt("disk", message, "Run the check on the broker's own log dirs.", path=log_dir.path)


def _of_start(broker: Broker, forecast: Forecast | None, quick: bool) -> Ground:
    if forecast is None:
        return Doubt("start", "No forecast was made.")
    if forecast.outcome == "starts":
        removed = "It removes only records that retention, or the deletion of a topic or replica, has given up."
        return Evidence("start", f"Each step of Kafka's start was followed on these files. {removed}")
    reason = forecast.reasons[0]
    supply = _GIVE_LOG_DIRS if reason.code == "partial-copy" else ""
    # The forecast is all that a quick check is asked for.
    return Doubt("start", forecast.summary, supply, path=reason.path, blocks=quick or forecast.outcome != "unknown")


def of_quorum(cluster: Cluster, forecasts: Sequence[Forecast]) -> Iterator[Ground]:
    """Whether most of the voters that each node knows are at hand, and would start."""
    starting = {each.broker for each in forecasts if each.outcome not in ("fails", "unknown")}
    for broker in cluster.brokers:
        if cluster.sandbox or is_fragment(broker) or broker.presumed_kraft is False:
            continue
        voters = sorted(voters_of(broker))
        lacking = [id for id in voters if id not in starting]
        absent = [id for id in lacking if all(each.id != id for each in cluster.brokers)]
        if not voters:
            supply = _NO_VOTERS if broker.config else _GIVE_SETTINGS
            yield Doubt("quorum", "Nothing at hand names the controllers.", supply, broker.id)
        elif len(voters) - len(lacking) >= majority(voters):
            yield Evidence(
                "quorum", f"Of its {units.plural(len(voters), 'voter')}, {len(voters) - len(lacking)} would start."
            )
        elif absent:
            yield Doubt(
                "quorum", f"The voters on {units.brokers_text(absent)} are not at hand.", _GIVE_OTHERS, broker.id
            )
        else:
            yield Doubt("quorum", f"The voters on {units.brokers_text(lacking)} are not known to start.", "", broker.id)


def of_replicas(cluster: Cluster, settings: Settings, groups: Sequence[Sequence[CheckedReplica]]) -> Iterator[Ground]:
    """Whether all replicas are at hand. `groups` has the copies of each partition."""
    at_hand = {broker.id for broker in cluster.brokers}
    compared = sum(len(copies) > 1 for copies in groups)
    if cluster.sandbox_state and (absent := [id for id in settings.broker_ids if id not in at_hand]):
        yield Doubt("replicas", f"Those on {units.brokers_text(absent)} were left out.", "Check the whole sandbox.")
    elif any(map(is_fragment, cluster.brokers)) and not compared:
        yield Doubt("replicas", "No other replica is at hand.", _GIVE_OTHERS)
    elif note := settings.absent_brokers():
        yield Doubt("replicas", note, _GIVE_OTHERS)
    elif compared:
        yield Evidence("replicas", f"The copies of {units.plural(compared, 'partition')} hold the same batches.")
    elif cluster.sandbox or settings.image or settings.pasted.topics:
        yield Evidence("replicas", "No partition has a second replica.")
    else:
        yield Doubt("replicas", "No other replica is at hand, and nothing tells whether there are any.", _GIVE_OTHERS)

    here = {(each.partition.log_dir.broker.id, *each.partition.key) for copies in groups for each in copies}
    whole = {broker.id for broker in cluster.brokers if not is_fragment(broker)}
    for topic in settings.image.topics.values() if settings.image else ():
        for number, state in topic.partitions.items():
            for id in (id for id in state.replicas if id in whole and (id, topic.name, number) not in here):
                message = f"The metadata places {topic.name}-{number} on broker {id}, which has no folder for it here."
                yield Doubt(
                    "offsets", message, f"Unless the partition is new, a disk may be missing. {_GIVE_LOG_DIRS}", id
                )
