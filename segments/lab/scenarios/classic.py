"""The well-known demonstration: the perf test fills one segment of a topic that has Kafka's default settings."""

from segments.lab.scenarios.outcome import StepOutcome
from segments.lab.scenarios.steps import Scenario, ScenarioStep, StepLink
from segments.units import size

RECORDS, RECORD_SIZE = 1_100_000, 1000  # a little more than the default segment holds
_TOPIC = "test"


def _rolled(seen: StepOutcome) -> str:
    closed, active = seen.log.segments
    batch = closed.first_batch
    assert batch and closed.index and active.index
    return (
        f"{seen.written:,} records went out in batches of {batch.record_count}, which take {batch.size:,} bytes each. "
        f"The first segment took {closed.size // batch.size:,} batches, and the log rolled at offset "
        f"{active.base_offset}. The closed index has {size(closed.index.size)}, and the active one "
        f"{size(active.index.size)}."
    )


CLASSIC = Scenario(
    "classic",
    "The classic lesson",
    "The perf test with Kafka's default settings, the listing, and the dumps. It writes a little over 1 GiB.",
    {},
    (
        ScenarioStep(
            "Fill a segment with the perf test",
            "One more batch would have passed segment.bytes, 1 GiB, so it starts a new segment, whose name is its "
            "first offset. The active segment's two indexes are set aside at 10 MiB each, and the roll trims them to "
            "their entries. Each batch is larger than index.interval.bytes, 4 KiB, so all but the first have an "
            "entry: the batch's last offset and its position. Old tutorials show the first offset there, as Kafka "
            "wrote it up to 1.1. To get the disk space back, remove this sandbox.",
            lambda box: box.perf(_TOPIC, RECORDS, RECORD_SIZE),
            (StepLink("The whole index", ".index", 0), StepLink("The first segment", ".log", 0)),
            _rolled,
        ),
    ),
    topic=_TOPIC,
    has_exhibit=True,
)
