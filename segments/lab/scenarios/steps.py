"""What a scenario is made of, and the actions that several scenarios share."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from segments.engine.options import ProducerOptions
from segments.engine.sandbox import Sandbox
from segments.lab.scenarios.outcome import StepOutcome
from segments.lab.shop import Shop
from segments.units import DAY

TOPIC = "orders"


class StepLink(NamedTuple):
    """Where to see a step's result: a page such as `doctor`, or a file of the scenario's partition by its suffix."""

    label: str
    place: str
    segment: int = -1  # which of the partition's segments, counted as in a list
    offset: int | None = None


class ScenarioStep(NamedTuple):
    """One step of a scenario: an action in the sandbox, and its explanation."""

    title: str
    text: str  # the rule that the step shows; it holds no figure that only a run can give
    act: Callable[[Sandbox], object]
    looks: tuple[StepLink, ...] = ()
    observe: Callable[[StepOutcome], str] | None = (
        None  # says what happened, with the run's figures; it precedes `text`
    )


class Scenario(NamedTuple):
    """A guided series of steps on one topic."""

    name: str
    title: str
    summary: str
    configs: Mapping[str, object]  # of its one topic, which has one partition and a replica on every broker
    steps: tuple[ScenarioStep, ...]
    brokers: int = 1
    topic: str = TOPIC
    has_exhibit: bool = False  # whether the listing and the dumps of `exhibit.py` are shown with it


def write_orders(box: Sandbox, count: int, options: ProducerOptions | None = None) -> None:
    """Write so many of the shop's orders."""
    records = list(Shop(count).records("orders", count))
    box.produce(TOPIC, records, options or ProducerOptions(batch_records=5))


def pass_days(box: Sandbox, count: int, orders_a_day: int, *, jobs: bool) -> None:
    """Let days pass, and write each day's orders after it."""
    for day in range(count):
        start = box.state.clock
        end = box.advance_clock(DAY, jobs=jobs).clock_after
        box.produce(TOPIC, Shop(day).history("orders", orders_a_day, start, end), ProducerOptions(batch_records=5))
