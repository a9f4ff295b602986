"""Chooses what leaves a full disk: the cheapest first, and no more than was asked for."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from segments import units
from segments.disk.inventory import Inventory
from segments.disk.replicas import Replicas
from segments.disk.uploads import Uploads
from segments.doctor.changes import Change, Commit, Planned, plan_id
from segments.doctor.offsets import Offsets, merged
from segments.doctor.reclaim.cost import LossCost
from segments.doctor.reclaim.disk import disks_of
from segments.doctor.reclaim.moves import choose_moves, move_commits
from segments.doctor.reclaim.prevention import size_limits
from segments.doctor.reclaim.replica import ReclaimContext, Replica, set_aside
from segments.doctor.reclaim.result import Kept, LogStart, Plan, Request, Step, Unread
from segments.doctor.verify.reclaim import Promise, verify_reclaim
from segments.errors import SegscopeError
from segments.insight.missing import unread_folders
from segments.progress import Progress, counting


def make_plan(request: Request, inventory: Inventory, progress: Progress) -> Planned[Plan]:
    if request.size < 1:
        raise SegscopeError("bad-value", "Ask for at least one byte. Write it like 500MB or 20GiB.", field="bytes")
    planner = _Planner(request, inventory, progress)
    planner.choose()
    commits, plan = list(planner.commits()), planner.plan()
    plan = plan._replace(id=plan_id([(step.code, step.path, step.to) for step in plan.steps], commits))
    starts = {each.path: each.new_log_start_offset for each in plan.partitions}
    lossy = {step.path for step in plan.steps if step.is_loss}
    promise = Promise(planner.settings, planner.now, planner.uploads, lossy if request.allow_loss else set(), starts)
    descriptions = [f"{step.path / (step.files[0] if step.offsets else '')}: {step.message}" for step in plan.steps]
    return Planned(plan, commits, descriptions, partial(verify_reclaim, promise, commits), full=plan.log_dirs)


class _Planner:
    def __init__(self, request: Request, inventory: Inventory, progress: Progress) -> None:
        self.request = request
        full, *self.other_disks = disks_of(inventory)
        # The brokers that --broker leaves out still tell of groups, settings and other replicas.
        asked = inventory.one_cluster()
        whole = replace(request, broker=None).inventory() if request.broker is not None else inventory
        self.cluster = cluster = next(each for each in whole.clusters if each.key == asked.key)
        self.log_dirs = {log_dir.path: log_dir for log_dir in cluster.log_dirs}
        self.disk = full._replace(log_dirs=[self.log_dirs[each.path] for each in full.log_dirs])
        for topic in request.topics:
            cluster.topic(topic)
        self.settings = request.checking.settings(cluster)
        self.now = cluster.now() if request.checking.now is None else request.checking.now
        self.on_read = counting(progress)
        self.copies = Replicas(cluster)
        self.uploads = Uploads(self.copies, self.on_read)
        folders = (each for log_dir in self.disk.log_dirs for each in log_dir.partitions.values())
        self.folders = [each for each in folders if not each.is_metadata and self.disk.holds(each.path)]
        context = ReclaimContext(self.settings, self.now, self.uploads, request.topics)
        self.replicas = {each.path: Replica(each, context) for each in self.folders if not each.stage}
        self.set_aside = [set_aside(each) for each in self.folders if each.stage]
        self.steps: list[Step] = []
        self.offered: list[Step] = []
        self.needed = request.size

    @cached_property
    def cost(self) -> LossCost:
        return LossCost(self.copies, self.disk, self.on_read)

    def choose(self) -> None:
        leftovers = filter(None, (replica.leftovers() for replica in self._each_replica()))
        self._take(sorted(leftovers, key=lambda step: -step.bytes))
        self._take(_in_order(replica.expired() for replica in self._each_replica()))
        if self.needed > 0:
            self._move()
        if self.request.allow_loss:
            self._take(sorted(filter(self._may_lose, self._deleted_folders()), key=lambda step: -step.bytes))
            self._take(filter(self._may_lose, _in_order(map(self._oldest, self._each_replica()))))

    def _each_replica(self) -> Iterator[Replica]:
        for replica in self.replicas.values():
            self.on_read(0)  # so that a long plan can be cancelled
            yield replica

    def _take(self, steps: Iterable[Step]) -> None:
        waiting = iter(steps)
        while self.needed > 0 and (step := next(waiting, None)):
            self.steps.append(step)
            self.needed -= step.bytes
            if step.offsets:
                self.replicas[step.path].taken += 1

    def _move(self) -> None:
        freed: Counter[Path] = Counter()
        for step in self.steps:
            freed[step.path] += step.bytes
        moves = choose_moves((each.folder for each in self.replicas.values()), self.disk, self.needed, freed)
        if not self.request.move:
            self.offered = moves
            return
        for step in moves:
            del self.replicas[step.path]
        moved = {step.path for step in moves}
        self.steps = [*(step for step in self.steps if step.path not in moved), *moves]
        self.needed = self.request.size - sum(step.bytes for step in self.steps)

    def _deleted_folders(self) -> list[Step]:
        return [each for each in self.set_aside if isinstance(each, Step)]

    def _may_lose(self, step: Step) -> bool:
        return not self.request.topics or step.topic in self.request.topics

    def _oldest(self, replica: Replica) -> Iterator[tuple[Any, Step]]:
        """The replica's closed segments, each with how dear it is."""
        for index in replica.closed():
            time = replica.time_of(index)
            if replica.config.remote_storage_enable:
                yield ((-1, False), time), replica.step("uploaded", index, "Tiered storage has it.")
            else:
                rank, words = self.cost.judge(replica.folder, replica.offsets(index))
                yield (rank, time), replica.step("oldest", index, f"Written up to {units.date(time)}. {words}")

    def commits(self) -> Iterator[Commit]:
        folders = {each.path: each for each in self.folders}
        for step in self.steps:
            log_dir = step.path.parent
            if step.code == "deleted-folder":
                yield Commit(log_dir, log_dir, (Change(step.path.name),))
            elif step.code != "move":
                # A start puts a `.swap` file in service once the `.cleaned` file is gone.
                swaps = [name for name in step.files if name.endswith(".swap")]
                for part in filter(None, (swaps, [name for name in step.files if not name.endswith(".swap")])):
                    yield Commit(log_dir, step.path, tuple(map(Change, part)))
        yield from move_commits([(folders[step.path], self.log_dirs[step.to]) for step in self.steps if step.to])

    def plan(self) -> Plan:
        starts = sorted(self._log_starts(), key=lambda each: each.path)
        raised = [each for each in starts if each.new_log_start_offset > each.log_start_offset]
        return Plan(
            id="",
            log_dirs=tuple(log_dir.path for log_dir in self.disk.log_dirs),
            free_bytes=self.disk.free,
            wanted_bytes=self.request.size,
            bytes=self.request.size - self.needed,
            steps=tuple(self.steps),
            partitions=tuple(starts),
            unread=tuple(sorted(self._unread(raised))),
            unread_complete=not (raised and self.cost.doubts),
            moves=tuple(self.offered),
            kept=tuple(sorted(self._kept(), key=lambda each: -each.bytes)),
            settings=tuple(size_limits(list(self.replicas.values()), self.disk, self.copies)),
            warnings=tuple(dict.fromkeys(self._warnings(raised))),
        )

    def _log_starts(self) -> Iterator[LogStart]:
        for replica in (each for each in self.replicas.values() if each.taken):
            folder, new = replica.folder, replica.log_start_offset
            old = min(folder.log_start_offset, new)
            holders = self.cost.held_by(folder, Offsets(old, new - 1)) if new > old else ()
            yield LogStart(folder.log_dir.broker.id, folder.path, *folder.key, old, new, holders)

    def _unread(self, starts: Iterable[LogStart]) -> Iterator[Unread]:
        """Each group's loss, once for a partition of which several replicas lie on this disk."""
        gone: dict[tuple[str, int], list[Offsets]] = {}
        for each in starts:
            offsets = Offsets(each.log_start_offset, each.new_log_start_offset - 1)
            gone.setdefault((each.topic, each.partition), []).append(offsets)
        for key, ranges in gone.items():
            for offsets in merged(ranges):
                yield from self.cost.unread(key, offsets)

    def _kept(self) -> Iterator[Kept]:
        yield from (each for each in self.set_aside if isinstance(each, Kept))
        taken = {step.path for step in self.steps}
        if self.needed > 0:
            why = "--topic does not name it" if self.request.allow_loss else "they go only with --allow-loss"
            code = "other-topic" if self.request.allow_loss else "needs-loss"
            for step in (each for each in self._deleted_folders() if each.path not in taken):
                message = f"A deleted replica's records may be wanted back, and {why}."
                yield Kept(code, step.broker, step.path, step.bytes, message)
            for replica in self._each_replica():
                if size := sum(replica.segments[index].size for index in replica.closed()):
                    what = "are in tiered storage too" if replica.config.remote_storage_enable else "hold live records"
                    message = f"Its closed segments {what}, and {why}."
                    yield Kept(code, replica.folder.log_dir.broker.id, replica.folder.path, size, message)
        if self.needed > 0 or any(step.is_loss for step in self.steps):
            yield from filter(None, (replica.kept() for replica in self._each_replica()))
        for log_dir in self.disk.log_dirs:
            if size := sum(file.allocated for file in log_dir.service_logs):
                message = "Service logs lie among the partitions. The broker does not need them: move them by hand."
                yield Kept("service-logs", log_dir.broker.id, log_dir.path, size, message)

    def _warnings(self, raised: list[LogStart]) -> Iterator[str]:
        yield from (each.message for each in unread_folders(self.cluster))
        for disk in self.other_disks:
            if disk.free < self.request.size:
                place = disk.log_dirs[0].path
                yield f"{place} is on another disk, with {units.size(disk.free)} free. This plan makes no room there."
        active = sum(segment.size for each in self.replicas.values() for segment in each.segments[-1:])
        if self.needed > 0 and active:
            yield f"The partitions' active segments hold {units.size(active)}. A reclaim never takes one of those."
        if raised and self.cost.doubts:
            yield f"More groups may lose unread records than are listed. {' '.join(self.cost.doubts)}"
        lossy = {step.path for step in self.steps if step.code == "oldest"}
        for each in raised:
            state = self.copies.state(each.topic, each.partition)
            if each.path in lossy and (state is None or len(state.replicas) > 1):
                yield (
                    "Other replicas keep these records only until this broker leads the partition. Then they take "
                    "its log start, and delete the records too."
                )
        assumed = (each for each in self.replicas.values() if each.folder.path in lossy or self.needed > 0)
        if any(each.is_known and each.is_assumed("retention.ms") for each in assumed):
            yield (
                "No server.properties is at hand, so segments that only the broker's own retention condemns count as "
                "live. Give that file as a PATH too."
            )
        if any(each.taken and each.is_assumed("cleanup.policy") for each in self.replicas.values()):
            yield "Where no cleanup.policy is at hand, it is taken to be `delete`, since the cleaner has left no trace."


def _in_order(replicas: Iterable[Iterator[tuple[Any, Step]]]) -> Iterator[Step]:
    """The steps of all replicas, lowest key first, except that each replica's stay in their order."""
    for _, step in heapq.merge(*replicas, key=lambda pair: pair[0]):
        yield step
