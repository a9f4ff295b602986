"""One folder's faults by the check's own rules, for those who compare it with another."""

from collections.abc import Callable
from functools import partial

from segments.disk.inventory import Partition
from segments.disk.segment import Segment
from segments.disk.uncached import current_throttler
from segments.doctor.check.partition import judge_partition
from segments.doctor.check.scan.result import Depth
from segments.doctor.check.scan.segment import Cut, scan_piece
from segments.doctor.check.scanned import LogDirContext, ScannedPartition
from segments.doctor.findings.codes import CLAIM_OF
from segments.doctor.findings.finding import Finding
from segments.format.damage import Damage
from segments.format.walk import Run
from segments.insight.settings.sources import Settings


def faults_in(
    partition: Partition, settings: Settings, on_item: Callable[[Segment, Run | Damage], None]
) -> list[Finding]:
    """The errors by which records of this folder are unreadable, misplaced or gone. `on_item` sees the walk."""
    broker, throttler, scans = partition.log_dir.broker, current_throttler(), {}
    context = LogDirContext.of(partition.log_dir, settings, broker.cluster.now())
    for at, segment in enumerate(partition.segments):
        scans[at] = scan_piece(segment, Depth.RECORDS, throttler, Cut(), on_item=partial(on_item, segment)).scan
        for item in segment.walk() if scans[at].unreadable else ():  # which the walk gives as damage
            on_item(segment, item)
    findings = judge_partition(ScannedPartition(partition, partition.segments, scans, context)).findings
    # Without a second look, only what lies under a valid CRC is sure beside a live broker.
    claims = ("records",) if context.live else ("bytes", "records", "offsets")
    return [each for each in findings if each.severity == "error" and CLAIM_OF[each.code] in claims]
