"""From stopped nodes to the plan of a rescue."""

import struct
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial

from segments import units
from segments.disk.inventory import Inventory
from segments.disk.replicas import Replicas, sandbox_image
from segments.disk.sandbox_root import STATE_FILE
from segments.doctor.changes import Change, Commit, Planned, plan_id
from segments.doctor.forecast.quorum import quorum_state
from segments.doctor.rescue import need
from segments.doctor.rescue.choice import Chooser, require_servable
from segments.doctor.rescue.file_changes import next_snapshot_id
from segments.doctor.rescue.history import METADATA_VERSION, FullImage, History
from segments.doctor.rescue.nodes import Node, Quorum, cluster_id_of, nodes_of, require_stopped
from segments.doctor.rescue.replica import Replica
from segments.doctor.rescue.result import RescuedNode, RescuePlan, RescueRequest
from segments.doctor.rescue.settings import SettingsChoice
from segments.doctor.rescue.snapshot import encode_image
from segments.doctor.rescue.topics import ELR, TopicPlanner
from segments.doctor.verify.rescue import RescueProposal, verify_rescue
from segments.errors import SegscopeError
from segments.insight.commands import alter_command, upgrade_command
from segments.progress import Progress

# The lowest levels of metadata.version that Kafka 4 runs, that know log dirs by id, and that allow a dynamic quorum.
_LEVEL_3_3, _LEVEL_3_7, _LEVEL_3_9 = 7, 19, 21
_LOST = (
    "ACLs, SCRAM credentials, delegation tokens, client quotas, and the dynamic settings of brokers and groups. Make "
    "them again before clients connect. Brokers that need them to reach each other must be super users, or use another "
    "mechanism."
)


def make_plan(request: RescueRequest, inventory: Inventory, progress: Progress) -> Planned[RescuePlan]:
    nodes = nodes_of(inventory)
    if request.topics:  # at once, since a running broker is about to erase the folders
        require_stopped(nodes)
    replicas = [Replica(node, each) for node in nodes for each in node.broker.partitions if not each.is_metadata]
    if not replicas:
        message = "There is no partition folder under the given paths. Give the brokers' log dirs too."
        raise SegscopeError("no-partitions", message)
    replicas = need.without_obsolete(replicas, request.topics)
    cluster, cluster_id = replicas[0].node.broker.cluster, cluster_id_of(nodes)
    base = need.best_history(nodes, replicas)
    quorum = Quorum(nodes, base)
    is_whole = not request.topics or cluster.sandbox is not None  # a sandbox has no metadata log to keep
    if is_whole:
        reasons = ["A sandbox has no metadata log."] if cluster.sandbox else need.reasons_for_rescue(quorum, replicas)
    else:
        base, reasons = need.agreed_history(quorum), []
    require_stopped(nodes)
    image = _starting_image(nodes, base, quorum)

    chooser = Chooser(request, replicas, image, base, cluster_id)
    asked = list({topic.id: topic for topic in map(chooser.asked_for, request.topics)}.values())
    topics = asked + (chooser.all_topics({topic.name for topic in asked}) if is_whole else [])
    require_servable(topics, image)
    is_outdated = bool(is_whole and base and (base.fault or any(need.misfits(base, replicas))))
    settings = SettingsChoice(request.checking.settings(cluster), image, is_outdated=is_outdated)
    planner = TopicPlanner(request, nodes, replicas, image, settings, progress)
    planner.add(topics, is_whole=is_whole)
    planner.restore_commits(asked)
    reasons += [f"Topic {topic.name} has folders that Kafka does not serve." for topic in asked]
    if not base and planner.has_consumer_groups:
        image.features.setdefault("group.version", 1)

    files = planner.files
    offset, epoch = next_snapshot_id(nodes, list(_voted_epochs(nodes)))
    name = f"{offset:020d}-{epoch:010d}.checkpoint"
    try:
        snapshot = encode_image(image, quorum.voter_records(), epoch, units.wall_clock())
    except struct.error:
        message = "A leader epoch, a producer id or a node id on disk is so large that nothing can follow it."
        raise SegscopeError("damaged", f"{message} Run `segscope check`, and repair that first.") from None
    for node in nodes:
        files.write_identity(node, cluster_id)
        files.write_metadata(node, name, offset, snapshot)
    commits = files.commits
    if cluster.sandbox:  # the copy is a real cluster's, in which the engine must not write
        commits.append(Commit(cluster.sandbox, cluster.sandbox, (Change(STATE_FILE),)))

    cluster_replicas, broker = Replicas(cluster), replicas[0].node.broker
    commands = [alter_command(cluster_replicas, broker, topic, setting) for topic, setting in planner.to_set.items()]
    plan = RescuePlan(
        id="",
        reasons=tuple(reasons),
        cluster_id=cluster_id,
        quorum="dynamic" if quorum.dynamic else "static",
        nodes=tuple(RescuedNode(node.id, node.id in quorum.voters, node.metadata_folder) for node in nodes),
        snapshot=name,
        metadata_from=base.folder.path if base else None,
        features=image.features,
        next_producer_id=image.next_producer_id,
        topics=tuple(planner.topics),
        commits=tuple(planner.commits),
        steps=tuple(files.steps),
        lost=(*planner.lost, *(_lost(base, replicas) if is_whole and not cluster.sandbox else ())),
        warnings=(*_cautions(quorum, base), *chooser.warnings, *planner.warnings),
        commands=(*commands, *([] if base else [upgrade_command(cluster_replicas, broker)])),
    )
    proposal = RescueProposal(
        brokers=[node.broker for node in nodes],
        commits=commits,
        partitions={(topic.name, each.partition) for topic in plan.topics for each in topic.partitions},
        keeps_all={topic.name for topic in plan.topics if topic.settings_source == "unknown"},
        earlier=base.folder if base else None,
    )
    descriptions = [f"{step.path}: {step.message}" for step in plan.steps]
    return Planned(plan._replace(id=plan_id(plan, commits)), commits, descriptions, partial(verify_rescue, proposal))


def _starting_image(nodes: Sequence[Node], base: History | None, quorum: Quorum) -> FullImage:
    """The metadata that survives. Without any, it has the lowest features that fit, since they can only be raised."""
    formatted = next((node.formatted for node in nodes if node.formatted.features), FullImage())
    image = deepcopy(base.image if base else formatted)
    if not base or METADATA_VERSION not in image.features:
        image.features = formatted.features | image.features
        # A controller adds a setting that this feature needs only when it switches the feature on.
        image.features.pop(ELR, None)
        is_recent = any(
            each.identity.directory_id or node.broker.log_dirs[1:] for node in nodes for each in node.broker.log_dirs
        )
        least = _LEVEL_3_9 if quorum.dynamic else _LEVEL_3_7 if is_recent else _LEVEL_3_3
        image.features.setdefault(METADATA_VERSION, least)
    if simulated := sandbox_image(nodes[0].broker.cluster):
        for topic in simulated.topics.values():
            image.put_topic(topic, simulated.topic_configs(topic.name))
    return image


def _voted_epochs(nodes: Sequence[Node]) -> Iterator[int]:
    for folder in filter(None, (node.broker.metadata_partition for node in nodes)):
        if isinstance(epoch := (quorum_state(folder) or {}).get("leaderEpoch"), int) and 0 <= epoch < 1 << 30:
            yield epoch


def _lost(base: History | None, replicas: Sequence[Replica]) -> Iterator[str]:
    misfits = list(need.misfits(base, replicas)) if base else []
    if base is None or (
        base.from_start and any(need.is_forgotten(base, each) and each.folder.stage for each in misfits)
    ):
        yield _LOST
    elif base.fault or misfits:
        yield (
            f"The changes that {base.folder.path} lacks. ACLs, credentials, quotas and settings are as it has them: "
            "one that was removed later is back, and one that was added later is not. Look them over before clients "
            "connect."
        )


def _cautions(quorum: Quorum, base: History | None) -> Iterator[str]:
    if base and base.fault:
        yield "Try `segscope repair` first. It may mend the metadata log, and then nothing of it is lost."
    if quorum.is_assumed:
        voters = ",".join(f"{id}@HOST:PORT" for id in quorum.voters)
        yield (
            "No server.properties here names the voters. It is assumed that these nodes are the whole cluster, and "
            f"that each runs with process.roles, its node.id and controller.quorum.voters={voters}. If that is not so, "
            "give each node's server.properties as a PATH too, also after this rescue: a node that has only "
            "controller.quorum.bootstrap.servers needs a snapshot that names the voters."
        )
    if any(node.broker.kraft is False for node in quorum.nodes.values()):
        yield "The result runs only with KRaft. If ZooKeeper's data still exists, start that in place of a rescue."
