"""The Lab's forms for topics and settings."""

from typing import Any, ClassVar

from django import forms

from inspector.http.confirm import Question
from inspector.presentation.command_line import flags, repeated
from inspector.presentation.forms.fields import number, settings_field
from inspector.presentation.forms.lab.action import Action, broker_field
from segments.disk.sandbox import SandboxRun
from segments.engine.sandbox import Sandbox
from segments.policy.config.effective import broker_config
from segments.units import duration, plural

_HOW = "key=value, one a line. A key with no value goes back to its default."


def _changes(settings: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    return {key: value for key, value in settings.items() if value}, [key for key in settings if not settings[key]]


def _pairs(settings: dict[str, str]) -> list[str]:
    return [f"{key}=[{value}]" if "," in value else f"{key}={value}" for key, value in settings.items()]


def _alter(settings: dict[str, str], **entity: object) -> list[str]:
    added, deleted = _changes(settings)
    return ["configs", "--alter", *flags(**entity, add_config=",".join(_pairs(added)), delete_config=",".join(deleted))]


def _exactly(topic: str) -> str:
    """The topic for `topics --topic`, which is a regular expression: a bare dot would match other topics too."""
    return topic.replace(".", r"\.")


class CreateTopic(Action):
    name = "create-topic"
    label = "Create a topic"
    about = "Replicas are placed by Kafka's classic rule. A sandbox allows a segment.bytes far below Kafka's 1 MiB."
    needs_topic = False
    aliases: ClassVar = {"topic": "new_topic"}

    new_topic = forms.CharField(label="Name", initial="events")
    partitions = number("Partitions", 2, 1)
    replication_factor = number("Replicas", 1, 1)
    settings = settings_field("retention.ms=86400000", "key=value, one a line.", initial="segment.bytes=50000")

    def run(
        self, box: Sandbox, new_topic: str, partitions: int, replication_factor: int, settings: dict[str, str]
    ) -> SandboxRun:
        return box.create_topic(new_topic, partitions, replication_factor, configs=settings)

    def command(self, new_topic: str, settings: dict[str, str], **counts: int) -> list[str]:
        return ["topics", "--create", *flags(topic=new_topic, **counts), *repeated("config", _pairs(settings))]


class AlterTopic(Action):
    name = "alter-topic"
    label = "Change the topic"
    about = "Most settings take effect at once. The topic's page shows each value, its source and what it overrides."

    settings = settings_field("retention.ms=172800000\ncleanup.policy=compact,delete", _HOW)
    partitions = number("Partitions in all", None, 1, blank="as now")

    def clean(self) -> None:
        if not self.errors and not any(self.cleaned_data.values()):
            self.add_error("settings", "Type a setting to change, or a number of partitions.")

    def run(self, box: Sandbox, settings: dict[str, str], partitions: int | None) -> SandboxRun:
        return box.alter_topic(self.topic, *_changes(settings), partitions)

    def command(self, settings: dict[str, str], partitions: int | None) -> list[str]:
        if partitions:
            added, deleted = _changes(settings)
            changes = [*repeated("config", _pairs(added)), *repeated("delete_config", deleted)]
            return ["topics", "--alter", *flags(topic=_exactly(self.topic), partitions=partitions), *changes]
        return _alter(settings, entity_type="topics", entity_name=self.topic)


class DeleteTopic(Action):
    name = "delete-topic"
    label = "Delete the topic"
    destroys = True

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        configs = (broker_config(self.state.layers(each.id)) for each in self.state.brokers)
        delays = " or ".join(map(duration, sorted({each.log_segment_delete_delay_ms for each in configs})))
        self.about = (
            "Its folders are renamed to -delete at once, and removed after the broker's log.segment.delete.delay.ms, "
            f"which is {delays}."
        )

    def question(self, sandbox: str) -> Question:
        topic = self.state.topic(self.topic)
        loss = f"All records in its {plural(len(topic.partitions) if topic else 0, 'partition')} will be lost."
        return Question(f"Delete the topic {self.topic} in the sandbox {sandbox}?", loss, f"Delete {self.topic}")

    def run(self, box: Sandbox) -> SandboxRun:
        return box.delete_topic(self.topic)

    def command(self) -> list[str]:
        return ["topics", "--delete", *flags(topic=_exactly(self.topic))]


class AlterBroker(Action):
    name = "alter-broker"
    label = "Broker settings"
    about = "A topic's own value beats one broker's, which beats all brokers', which beats server.properties."
    needs_topic = False

    broker = broker_field(blank="All brokers")
    static = forms.BooleanField(label="In server.properties", required=False)
    settings = settings_field("log.retention.ms=172800000", _HOW)

    def clean(self) -> None:
        if self.cleaned_data.get("settings") == {}:
            self.add_error("settings", "Type a setting to change.")
        if self.cleaned_data.get("static") and self.cleaned_data.get("broker") is not None:
            self.add_error("broker", "Choose all brokers. In a sandbox, they share one server.properties.")

    def run(self, box: Sandbox, broker: int | None, static: bool, settings: dict[str, str]) -> SandboxRun:
        return box.alter_broker(broker, *_changes(settings), static=static)

    def command(self, broker: int | None, static: bool, settings: dict[str, str]) -> list[str]:
        if static:
            return _alter(settings, static=True)
        return _alter(settings, entity_type="brokers", entity_name=broker, entity_default=broker is None)
