"""Which copy of a partition speaks for it, and what to say where the copies at hand may not be the whole truth."""

from collections.abc import Iterable
from functools import cached_property

from segments.disk.inventory import Cluster, Partition
from segments.disk.metadata import NO_TOPIC, MetadataView
from segments.format.names import HIGH_WATERMARKS
from segments.replay.metadata import BROKER, NO_LEADER, TOPIC, ClusterImage, PartitionImage, TopicImage
from segments.units import brokers_text


class Replicas(MetadataView):
    """The copies of each partition in a cluster, ranked, with what the metadata says of them."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._ranked: dict[tuple[str, int], list[Partition]] = {}
        self._caveats: dict[tuple[str, int], str | None] = {}

    @cached_property
    def _sandbox_image(self) -> ClusterImage | None:
        return sandbox_image(self.cluster)

    def image_of(self, only: str | None = NO_TOPIC) -> ClusterImage | None:
        """The cluster's metadata, from a sandbox's state or the metadata log. A ZooKeeper broker has none on disk."""
        return self._sandbox_image or super().image_of(only)

    @property
    def knows_all_topics(self) -> bool:
        return self.cluster.sandbox is not None or bool((metadata := self.metadata_of()) and metadata.complete)

    def topic(self, name: str) -> TopicImage | None:
        return image.topics.get(name) if (image := self.image_of(name)) else None

    def state(self, topic: str, index: int) -> PartitionImage | None:
        return known.partitions.get(index) if (known := self.topic(topic)) else None

    def leader(self, topic: str, index: int) -> int | None:
        state = self.state(topic, index)
        return state.leader if state and state.leader != NO_LEADER else None

    def address(self, broker: int | None) -> str | None:
        """`host:port` of its first listener, as it registered itself."""
        registered = image.brokers.get(broker) if broker is not None and (image := self.image_of()) else None
        if registered is None:
            return None
        return next((f"{host}:{port}" for _, host, port in registered.endpoints if host), None)

    def ranked(self, topic: str, index: int) -> list[Partition]:
        """The copies at hand, best first: by the latest epoch, then the longest log, then the leader's."""
        if (topic, index) not in self._ranked:
            folders = self.cluster.topics.get(topic)
            copies = folders.replicas.get(index, []) if folders else []
            if copies and (image := self.image_of()) and topic in image.topics:
                # Only an id that the metadata has seen removed proves a folder to be an earlier topic's.
                current = [copy for copy in copies if copy.topic_id == image.topics[topic].id]
                copies = current or [copy for copy in copies if copy.topic_id not in image.removed_topics]
            self._ranked[topic, index] = self._best_first(copies) if copies[1:] else copies
        return self._ranked[topic, index]

    def best(self, topic: str, index: int) -> Partition | None:
        return next(iter(self.ranked(topic, index)), None)

    def _best_first(self, copies: list[Partition]) -> list[Partition]:
        state, epochs = self.state(*copies[0].key), {copy: _last_epoch(copy) for copy in copies}
        latest = max((epoch for epoch in epochs.values() if epoch is not None), default=-1)

        def rank(copy: Partition) -> tuple[int, int, bool]:
            # A copy that retention has emptied has no epoch to show, and is not behind for that.
            epoch, leads = epochs[copy], state is not None and state.leader == copy.log_dir.broker.id
            return latest if epoch is None else epoch, copy.log_end_offset, leads

        return sorted(copies, key=rank, reverse=True)

    def may_be_behind(self, topic: str, index: int) -> bool:
        """Whether the metadata has replicas in sync, and none of them is at hand."""
        state, here = self.state(topic, index), {copy.log_dir.broker.id for copy in self.ranked(topic, index)}
        return bool(state and state.isr and here and None not in here and here.isdisjoint(state.isr))

    def whereabouts(self, partitions: Iterable[tuple[str, int]]) -> str:
        """Where absent partitions are, as ` (on brokers 2, 3)`. Empty where that is unknown."""
        states = filter(None, (self.state(*partition) for partition in partitions))
        brokers = sorted({broker for state in states for broker in state.replicas})
        return f" (on {brokers_text(brokers)})" if brokers else ""

    def release(self, topic: str, index: int) -> None:
        """Drop the copies' listings, which add up over thousands of partitions. Their rank and caveat are kept."""
        self._caveats[topic, index] = self.caveat(topic, index)
        for copy in self.ranked(topic, index):
            copy.forget()

    def caveat(self, topic: str, index: int) -> str | None:
        """Why the best copy's log end may differ from what clients saw."""
        if (topic, index) in self._caveats:
            return self._caveats[topic, index]
        copies = self.ranked(topic, index)
        if not copies:
            return None
        end = copies[0].log_end_offset
        # Running brokers always differ by the records that are in flight.
        if any(copy.log_end_offset != end and not copy.log_dir.broker.live for copy in copies):
            ends = ", ".join(f"{copy.log_end_offset} on {copy.log_dir.broker.label.lower()}" for copy in copies)
            return f"The replicas of {topic}-{index} end at different offsets: {ends}. The first is used."
        marks = {copy: mark for copy in copies if (mark := copy.checkpointed(HIGH_WATERMARKS)) is not None}
        if any(copy.log_dir.clean_shutdown for copy in marks) and (highest := max(marks.values())) < end:
            return f"The high watermark of {topic}-{index} was {highest} at shutdown, below its log end of {end}."
        return None


def _last_epoch(copy: Partition) -> int | None:
    if (last := copy.last_batch) is None:
        return None
    return max([last.leader_epoch, *(epoch for epoch, start in copy.leader_epochs if start <= last.last_offset)])


def sandbox_image(cluster: Cluster) -> ClusterImage | None:
    """A sandbox's topics and settings, as a metadata log would give them. None for a real cluster."""
    if (sandbox := cluster.sandbox_state) is None:
        return None
    image = ClusterImage(configs={(BROKER, ""): sandbox.cluster_configs})
    image.configs |= {(BROKER, str(broker.id)): broker.configs for broker in sandbox.brokers}
    for topic in sandbox.topics:
        partitions = {
            each.partition: PartitionImage(
                each.replicas, each.isr, NO_LEADER if each.leader is None else each.leader, each.leader_epoch, 0
            )
            for each in topic.partitions
        }
        image.topics[topic.name] = image.topics_by_id[topic.id] = TopicImage(topic.name, topic.id, partitions)
        image.configs[TOPIC, topic.name] = topic.configs
    return image
