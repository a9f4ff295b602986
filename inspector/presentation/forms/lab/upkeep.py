"""The Lab's forms for a broker's own jobs, the clock, and things going wrong."""

from typing import Any, ClassVar

from django import forms

from inspector.http.confirm import Question
from inspector.presentation.command_line import flags
from inspector.presentation.forms.fields import Parsed, choice, number
from inspector.presentation.forms.lab.action import Action, broker_field
from segments.disk.sandbox import SandboxRun
from segments.engine.sandbox import Sandbox
from segments.format.cursor import LONG_MAX
from segments.lab import damage
from segments.units import parse_duration


class Roll(Action):
    name = "roll"
    label = "Roll"
    about = "Close the active segment and start a new one, as a full or an old segment would."

    partition = number("Partition", None, blank="all")

    def run(self, box: Sandbox, partition: int | None) -> SandboxRun:
        return box.roll(self.topic, partition)


class Retention(Action):
    name = "retention"
    label = "Run retention"
    about = "One check, now: by log start offset, then size, then time. Each pass stops at the first survivor."

    def run(self, box: Sandbox) -> SandboxRun:
        return box.retention(self.topic)


class Compact(Action):
    name = "compact"
    label = "Compact"
    about = "Keep the last value of each key in the closed segments. The topic needs cleanup.policy=compact."

    force = forms.BooleanField(label="Whatever the dirty ratio", required=False, initial=True)

    def run(self, box: Sandbox, force: bool) -> SandboxRun:
        return box.compact(self.topic, force=force)


class Clock(Action):
    name = "clock"
    label = "Move the clock"
    about = "Time stands still between runs. Moving it runs the checks and cleanings that fall due, in order."
    needs_topic = False

    advance = Parsed(parse_duration, label="By", initial="1d", help_text="Such as 90s, 1h30m or 8d")
    no_jobs = forms.BooleanField(label="Skip the jobs", required=False)

    def run(self, box: Sandbox, advance: int, no_jobs: bool) -> SandboxRun:
        return box.advance_clock(advance, jobs=not no_jobs)

    def command(self, advance: int, no_jobs: bool) -> list[str]:
        return ["clock", *flags(advance=self.data["advance"].strip(), no_jobs=no_jobs)]


class DeleteRecords(Action):
    name = "delete-records"
    label = "Delete records"
    destroys = True
    about = "Raise the log start offset. Records below it are hidden at once; their segments go when all of one is."

    partition = number("Partition", 0)
    offset = number("First offset to keep", None, high=LONG_MAX, blank="the log end")

    def run(self, box: Sandbox, partition: int, offset: int) -> SandboxRun:
        return box.delete_records([(self.topic, partition, offset)])

    def question(self, sandbox: str, partition: int, offset: int) -> Question:
        which = "all records" if offset == -1 else f"the records below offset {offset:,}"
        title = f"Delete {which} of {self.topic}-{partition} in the sandbox {sandbox}?"
        return Question(title, "The log start offset cannot be lowered again.", "Delete the records")

    def clean_offset(self) -> int:
        offset: int | None = self.cleaned_data["offset"]
        return -1 if offset is None else offset


class ControlBroker(Action):
    name = "broker"
    label = "Stop or start"
    about = "A clean stop flushes and trims. A kill loses nothing that was written. A power cut loses the unflushed."
    needs_topic = False
    aliases: ClassVar = {"id": "broker", "action": "how"}

    broker = broker_field()
    how = choice("What happens", {"stop": "Clean stop", "kill": "Kill", "power-cut": "Power cut", "start": "Start"})

    def run(self, box: Sandbox, broker: int, how: str) -> SandboxRun:
        return box.broker(broker, how)

    def question(self, sandbox: str, broker: int, how: str) -> Question | None:
        title = f"Cut the power of broker {broker} in the sandbox {sandbox}?"
        return Question(title, "It loses all that it has not flushed.", "Cut the power") if how == "power-cut" else None

    def command(self, broker: int, how: str) -> list[str]:
        return ["broker", *flags(id=broker), f"--{how}"]


class DoDamage(Action):
    name = "damage"
    label = "Damage"
    destroys = True
    about = "Harm a file behind the broker's back. For one exact bit, select its byte in a segment's hex pane."

    kind = choice("How", damage.KINDS)
    partition = number("Partition", 0)
    broker = broker_field(blank="The leader")
    offset = number("Offset", None, high=LONG_MAX, blank="the middle")

    def run(self, box: Sandbox, **values: Any) -> SandboxRun:
        return damage.damage(box, topic=self.topic, **values)

    def question(self, sandbox: str, kind: str, partition: int, broker: int | None, offset: int | None) -> Question:
        whose = "its leader" if broker is None else f"broker {broker}"
        title = f"Damage {self.topic}-{partition} on {whose}, in the sandbox {sandbox}?"
        return Question(title, "The damage stays until a repair or a broker's recovery removes it.", damage.KINDS[kind])
