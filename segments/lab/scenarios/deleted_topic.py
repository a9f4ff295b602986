"""The scenario of a topic that was deleted by mistake."""

from segments.doctor.rescue.result import RescueRequest
from segments.doctor.rescue.run import make_plan
from segments.engine.sandbox import Sandbox
from segments.lab.scenarios.outcome import StepOutcome
from segments.lab.scenarios.steps import TOPIC, Scenario, ScenarioStep, StepLink, write_orders
from segments.repair.run import plan_only
from segments.units import MINUTE, plural, size


def _delete(box: Sandbox) -> None:
    write_orders(box, 300)
    box.delete_topic(TOPIC)


def _start_and_wait(box: Sandbox) -> None:
    box.broker(1, "start")
    box.advance_clock(2 * MINUTE)


def _renamed(seen: StepOutcome) -> str:
    (folder,) = seen.cluster.topic(TOPIC).set_aside
    return f"The {seen.written} orders are still on disk: {size(folder.log_bytes)} in {folder.name}."


def _planned(seen: StepOutcome) -> str:
    assert seen.cluster.sandbox
    plan = plan_only(RescueRequest(paths=(seen.cluster.sandbox,), topics=(TOPIC,)), make_plan).plan
    (topic,) = plan.topics
    return f"A rescue would bring back {plural(topic.offsets, 'order')}, under the topic's own id {topic.id}."


def _erased(seen: StepOutcome) -> str:
    return f"The broker has {plural(len(list(seen.cluster.partitions)), 'partition folder')} left."


DELETED_TOPIC = Scenario(
    "deleted-topic",
    "A topic deleted by mistake",
    "The minute in which a deleted topic can still be saved, and how a rescue brings it back.",
    {"segment.bytes": 20_000},
    (
        ScenarioStep(
            "Write 300 orders, and delete the topic",
            "A deletion only renames the folder. The broker erases it after log.segment.delete.delay.ms, which is one "
            "minute by default.",
            _delete,
            (StepLink("The doctor's findings", "doctor"),),
            _renamed,
        ),
        ScenarioStep(
            "Stop the broker at once",
            "A stopped broker erases nothing. To rename the folder back is not enough: the metadata no longer has the "
            "topic, so a start would set the folder aside as -stray. `segscope rescue --topic` also puts the topic "
            "back into the metadata.",
            lambda box: box.broker(1, "stop"),
            (StepLink("The rescue's plan", "doctor-rescue"),),
            _planned,
        ),
        ScenarioStep(
            "Start it without a rescue, and wait two minutes",
            "A start finds the -delete folder, and erases it after the same delay. So whatever restarts a broker by "
            "itself must be stopped too, until the rescue is done.",
            _start_and_wait,
            (),
            _erased,
        ),
    ),
)
