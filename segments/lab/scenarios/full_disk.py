"""The scenario of a full disk: what can go for nothing, and what costs records."""

from contextlib import nullcontext

from segments.doctor.reclaim.result import Request
from segments.engine.sandbox import Sandbox
from segments.insight.groups.report import describe_groups
from segments.lab import consumers
from segments.lab.scenarios.outcome import StepOutcome, log_shape
from segments.lab.scenarios.steps import TOPIC, Scenario, ScenarioStep, StepLink, pass_days
from segments.payloads.internal import OFFSETS_TOPIC
from segments.repair.reclaim import reclaim_in_place
from segments.units import DAY, plural, size

_GROUP = "invoicing"
_PLAN = StepLink("The plan that makes room", "doctor-reclaim")
_STRIP = StepLink("The partition's strip", "partition")


def _fill(box: Sandbox) -> None:
    box.create_topic(OFFSETS_TOPIC, consumers.PARTITIONS, configs={"cleanup.policy": "compact"})
    pass_days(box, 5, 40, jobs=False)
    box.produce(OFFSETS_TOPIC, consumers.commits(_GROUP, TOPIC, {0: log_shape(box.root, TOPIC).end}, box.state.clock))
    pass_days(box, 2, 40, jobs=False)
    box.broker(1, "kill")
    box.advance_clock(2 * DAY, jobs=False)


def _reclaim(box: Sandbox, *, allow_loss: bool) -> None:
    def change() -> str:
        sizes = log_shape(box.root, TOPIC).sizes
        request = Request(paths=(box.root,), size=sum(sizes) // 2 - 1, allow_loss=allow_loss)
        backup = box.root / "backups" / ("oldest" if allow_loss else "expired")
        # The scenario holds the sandbox's lock already.
        return f"Freed {size(reclaim_in_place(request, backup, lambda root: nullcontext()).plan.bytes)}."

    box.change_files("reclaim", change)


def _filled(seen: StepOutcome) -> str:
    return (
        f"The log holds {seen.after.end} orders in {size(sum(seen.after.sizes))}, and {_GROUP} has read "
        f"{_position(seen)} of them. A sandbox has no disk of its own, so the scenario kills the broker."
    )


def _freed(seen: StepOutcome) -> str:
    count, freed = len(seen.before.sizes) - len(seen.after.sizes), sum(seen.before.sizes) - sum(seen.after.sizes)
    return (
        f"{plural(count, 'segment')} of {size(freed)} went, and the log starts at offset {seen.after.start}. "
        f"{_GROUP} loses {plural(max(0, seen.after.start - _position(seen)), 'unread order')}."
    )


def _position(seen: StepOutcome) -> int:
    return next((row.committed_offset or 0 for row in describe_groups(seen.cluster).offsets), 0)


FULL_DISK = Scenario(
    "full-disk",
    "A full disk",
    "Retention runs only in a broker that is up, and a broker on a full disk cannot start. Make room, cheapest first.",
    {"segment.bytes": 8_000},
    (
        ScenarioStep(
            "Fill the disk, and stay down for two days",
            "A broker that cannot write takes its log dir offline, and exits if that was its last. Each start fails "
            "too, since it must write indexes and checkpoints. So the retention check that would make room never runs.",
            _fill,
            (_STRIP, _PLAN),
            _filled,
        ),
        ScenarioStep(
            "Take what costs nothing",
            "segscope reclaim was asked for half of the log. Without --allow-loss it takes only what a start would "
            "delete anyway: leftovers, and segments that are past retention.ms.",
            lambda box: _reclaim(box, allow_loss=False),
            (_STRIP, _PLAN),
            _freed,
        ),
        ScenarioStep(
            "Take live records too",
            "With --allow-loss the oldest closed segments go, first those that every group has read. It stops as soon "
            "as it has half of what was left. The active segment always stays, since it tells the next offset.",
            lambda box: _reclaim(box, allow_loss=True),
            (_STRIP, StepLink("The group's position", "groups")),
            _freed,
        ),
        ScenarioStep(
            "Start the broker",
            "A log starts where its first segment does, so no checkpoint had to be written on the full disk. To keep "
            "the disk from filling again, give the topic a retention.bytes.",
            lambda box: box.broker(1, "start"),
            (_STRIP, StepLink("The doctor's verdict", "doctor")),
            lambda seen: f"The broker serves offsets {seen.after.start} to {seen.after.end - 1}.",
        ),
    ),
)
