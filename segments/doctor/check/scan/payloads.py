"""Keys and values against their schemas: `check --deep`."""

from contextlib import suppress
from itertools import islice

from segments.disk.segment import Segment
from segments.doctor.check.scan.result import MAX_POISONS, PayloadScan, Poison
from segments.errors import FormatError
from segments.format.names import parse_folder_name
from segments.format.records import iter_records
from segments.format.walk import Run
from segments.payloads.internal import FAMILIES
from segments.payloads.poison import fit_of
from segments.payloads.registry import Registry


class PayloadScanner:
    """Decodes a segment's records, run by run."""

    def __init__(self, segment: Segment, registry: Registry | None) -> None:
        folder = parse_folder_name(segment.log.folder.name)
        self._topic, self._registry = folder.topic if folder else "", registry or Registry()
        self._poisons: list[Poison] = []
        self._decoded = self._poisoned = 0
        self._unknown: str | None = None

    def add(self, run: Run) -> None:
        # Without any schema, one record of each batch tells whether some are missing.
        most = 1 if self._registry.empty and self._topic not in FAMILIES else None
        for batch in (each for each in run.batches() if not each.is_control):
            with suppress(FormatError):  # `damaged_records` tells of that
                for record in islice(iter_records(batch), most):
                    state, cause = fit_of(self._topic, record, self._registry)
                    self._decoded += state == "fits"
                    self._poisoned += state == "poison"
                    if state == "poison" and len(self._poisons) < MAX_POISONS:
                        self._poisons.append(Poison(record.offset, batch.position, batch.size, cause))
                    elif state == "unknown" and not self._unknown:
                        self._unknown = f"The record at offset {record.offset} was not judged: {cause}."

    def finish(self) -> PayloadScan:
        return PayloadScan(self._decoded, self._poisoned, tuple(self._poisons), self._unknown)
