"""The Lab's forms that append to a log."""

from collections.abc import Mapping
from typing import Any, ClassVar

from django import forms

from inspector.presentation.command_line import flags, repeated
from inspector.presentation.forms.fields import choice, number
from inspector.presentation.forms.lab.action import Action
from segments.disk.sandbox import SandboxRun, SandboxState
from segments.engine.options import ProducerOptions
from segments.engine.sandbox import Sandbox
from segments.format.batch import CODECS
from segments.format.cursor import LONG_MAX
from segments.lab import shop
from segments.lab.scenarios.classic import RECORD_SIZE, RECORDS
from segments.policy.config.effective import log_config

_ENDINGS = {"commit": "Commit", "abort": "Abort", "hang": "Let it hang"}


class Produce(Action):
    name = "produce"
    label = "Produce"
    about = "Append records with keys and headers. A key always goes to the same partition."

    kind = choice("Records", {kind: kind.capitalize() for kind in shop.KINDS})
    num_records = number("How many", 500, 1, 1_000_000)
    codec = choice("Codec", CODECS)
    batch_records = number("Records a batch", 5, 1, blank="as many as fit")
    partition = number("Partition", None, blank="by key")
    transaction = choice("Transaction", {"": "None", **_ENDINGS, "open": "Leave it open"}, required=False)
    lines = forms.CharField(
        label="Or your own",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "key:value", "spellcheck": "false"}),
        help_text="A record a line. A key with nothing after its colon is a tombstone.",
    )

    def run(self, box: Sandbox, **values: Any) -> SandboxRun:
        options = ProducerOptions(
            codec=values["codec"],
            batch_records=values["batch_records"],
            transactional_id="lab" if values["transaction"] else None,
            ending=values["transaction"] or "commit",
        )
        which = (values[name] for name in ("lines", "kind", "num_records", "partition"))
        return shop.write_records(box, self.topic, options, *which)

    def command(self, **values: Any) -> list[str]:
        transaction = {"transactional_id": "lab", "transaction": values["transaction"]} if values["transaction"] else {}
        typed = repeated("record", shop.typed_lines(values["lines"]))
        records = typed or flags(sample=values["kind"], num_records=values["num_records"])
        shape = {name: values[name] for name in ("partition", "batch_records")}
        how = flags(compression_codec=values["codec"], **shape, **transaction)
        return ["produce", *flags(topic=self.topic), *records, *how]


def _is_classic(state: SandboxState, topic: str) -> bool:
    if (known := state.topic(topic)) is None or len(known.partitions) > 1:
        return False
    return log_config(state.layers(topic=topic)).segment_bytes == log_config().segment_bytes


class Perf(Action):
    name = "perf"
    label = "Perf test"
    about = "Random capitals without keys, as fast as the disk takes them, as kafka-producer-perf-test writes."

    num_records = number("Records", 20_000, 1, 10**10)
    record_size = number("Bytes each", 100, 1)
    throughput = number("Records a second", 5000, 1, blank="no limit")
    batch_size = number("batch.size", 16384)
    codec = choice("Codec", CODECS)
    idempotent = forms.BooleanField(required=False, initial=True)

    def __init__(self, data: Mapping[str, Any] | None, state: SandboxState, topic: str, **options: Any) -> None:
        super().__init__(data, state, topic, **options)
        # On small segments, a gigabyte would make thousands of files.
        if not _is_classic(state, topic):
            self.about += " On one partition with the default segment.bytes, this form starts with the classic lesson."
            return
        self.about += " The form starts with the classic lesson: a little over 1 GiB, which fills one segment."
        for name, value in {"num_records": RECORDS, "record_size": RECORD_SIZE, "throughput": None}.items():
            self.fields[name].initial = value

    def run(
        self, box: Sandbox, num_records: int, record_size: int, throughput: int | None, **producer: Any
    ) -> SandboxRun:
        options = ProducerOptions(**producer, client_id="perf-producer-client")
        return box.perf(self.topic, num_records, record_size, throughput or -1, options)

    def command(self, batch_size: int, codec: str, idempotent: bool, **load: int | None) -> list[str]:
        properties = f"batch.size={batch_size}", f"compression.type={codec}", f"enable.idempotence={idempotent}".lower()
        return ["perf", *flags(topic=self.topic, **load), "--producer-props", *properties]


class EndTransaction(Action):
    name = "transaction"
    label = "End a transaction"
    about = "Write the marker of an open transaction. One that hangs can only be aborted, by its first offset."
    aliases: ClassVar = {"start_offset": "offset"}

    transactional_id = forms.CharField(label="Transactional id", initial="lab", required=False)
    ending = choice("Ending", _ENDINGS)
    partition = number("Or partition", 0, blank="0")
    offset = number("and first offset", None, high=LONG_MAX, blank="of a hanging one")

    def clean(self) -> None:
        values = self.cleaned_data
        if values.get("offset") is not None and values.get("ending") != "abort":
            self.add_error("ending", "Choose Abort. A transaction that is named by its offset can only be aborted.")
        elif not self.errors and values["offset"] is None and not values["transactional_id"]:
            self.add_error("transactional_id", "Type a transactional id, or the first offset of a hanging transaction.")

    def run(
        self, box: Sandbox, transactional_id: str, ending: str, partition: int | None, offset: int | None
    ) -> SandboxRun:
        if offset is not None:
            return box.abort_hanging(self.topic, partition or 0, offset)
        return box.end_transaction(transactional_id, ending)

    def command(self, transactional_id: str, ending: str, partition: int | None, offset: int | None) -> list[str]:
        if offset is not None:
            return ["produce", *flags(topic=self.topic, partition=partition, abort_hanging=offset)]
        return ["produce", *flags(topic=self.topic, transactional_id=transactional_id, end_transaction=ending)]
