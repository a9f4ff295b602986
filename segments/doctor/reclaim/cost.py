"""Who still needs a replica's oldest records, and who else has them."""

from collections import defaultdict
from collections.abc import Iterator

from segments.disk.inventory import Cluster, Partition
from segments.disk.replicas import Replicas
from segments.doctor.offsets import Offsets
from segments.doctor.reclaim.disk import Disk
from segments.doctor.reclaim.result import Unread
from segments.format.names import HIGH_WATERMARKS
from segments.insight.groups.report import describe_groups
from segments.progress import OnRead
from segments.units import brokers_text, names_text

_OF_NO_BEARING = ("earlier-topic", "topic-deleted")


class LossCost:
    """The groups' positions and the other replicas, set against offsets that may go."""

    def __init__(self, replicas: Replicas, disk: Disk, on_read: OnRead) -> None:
        self._replicas = replicas
        self._reclaimed = {log_dir.broker.id for log_dir in disk.log_dirs}
        self._positions: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        self.doubts = self._read_groups(replicas.cluster, on_read)

    def _read_groups(self, cluster: Cluster, on_read: OnRead) -> list[str]:
        """Note where each group is, and return why that may not be all."""
        report = describe_groups(cluster, on_read=on_read)
        for row in (*report.offsets, *report.uncommitted):
            if row.warning not in _OF_NO_BEARING:
                self._positions[row.topic, row.partition][row.group] = row.committed_offset or 0
        # The other reasons are about log ends, which do not matter here.
        reasons = (each.message for each in report.incomplete_because)
        return [message for message in reasons if "__consumer_offsets" in message or "__share_group_state" in message]

    def unread(self, key: tuple[str, int], offsets: Offsets) -> Iterator[Unread]:
        for group, position in sorted(self._positions[key].items()):
            if (first := max(position, offsets.first_offset)) <= offsets.top:
                yield Unread(group, *key, first, offsets.top, offsets.top - first + 1)

    def held_by(self, folder: Partition, offsets: Offsets) -> tuple[int, ...]:
        """The other in-sync brokers that have these offsets. A copy that is not at hand goes by the watermark."""
        state = self._replicas.state(*folder.key)
        copies = {copy.log_dir.broker.id: copy for copy in self._replicas.ranked(*folder.key)}

        def holds(broker: int) -> bool:
            if (copy := copies.get(broker)) is None:
                return offsets.top < (folder.checkpointed(HIGH_WATERMARKS) or 0)
            return copy.log_start_offset <= offsets.first_offset and offsets.top < copy.log_end_offset

        in_sync = state.isr if state else ()
        return tuple(sorted(broker for broker in in_sync if broker not in self._reclaimed and holds(broker)))

    def judge(self, folder: Partition, offsets: Offsets) -> tuple[tuple[int, bool], str]:
        """How dear these offsets are, as a key to sort by and in words."""
        if behind := [each.group for each in self.unread(folder.key, offsets)]:
            rank, readers = 2, f"Not yet read by {names_text(behind, 3)}."
        elif self._positions[folder.key]:
            rank, readers = 0, f"Every group{' at hand' if self.doubts else ''} has read it."
        else:
            rank, readers = 1, "No group is known to read it."
        holders = self.held_by(folder, offsets)
        copies = f"In sync on {brokers_text(holders)}." if holders else "No other copy is known."
        return (rank, not holders), f"{readers} {copies}"
