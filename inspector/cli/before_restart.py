"""`check --before-restart`: the gate of a rolling restart."""

import argparse
from collections.abc import Sequence

from inspector.cli import options, output
from inspector.cli.check_text import print_result
from inspector.cli.output import heading, paragraph
from inspector.serialize import fields_of
from segments.disk.discovery import narrowed
from segments.disk.inventory import Inventory
from segments.doctor.check.result import CheckResult
from segments.doctor.stop.result import SAFETIES, RestartSafety, before_restart
from segments.doctor.stop.run import stops_in

_EXIT_CODES = {"safe": 0, "unsafe": 1, "unknown": 2}
_MAX_PARTITIONS = 10


class Gate:
    """One run of the gate. Unlike elsewhere, --broker may name a broker that only the metadata knows."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.to_check = found = options.inventory(argparse.Namespace(**vars(args) | {"broker": None}), notes=False)
        self._everyone = Inventory(found.paths, [cluster.afresh() for cluster in found.clusters], found.notes)
        if any(each.id == args.broker for each in found.brokers):
            found.clusters = narrowed(found.clusters, args.broker, None)

    def answer(self, check: CheckResult) -> tuple[int, Sequence[RestartSafety]]:
        """Judge the stop after the check, so that it is fresh, and print both. Returns the exit code first."""
        args = self._args
        result = before_restart(stops_in(self._everyone, args.broker, args.now), check, strict=args.strict)
        if args.json:
            output.print_json(fields_of(check) | {"before_restart": result})
        else:
            for each in result.brokers:
                _print(each)
            output.line("The check of the files:")
            print_result(check)
        return _EXIT_CODES[result.outcome], result.brokers


def _print(safety: RestartSafety) -> None:
    heading(SAFETIES[safety.outcome][0], "", f"{safety.headline}.")
    paragraph("  ", safety.why)
    for risk in safety.stop.risks:
        paragraph("  - ", f"{risk.message} [{risk.code}]")
        for each in risk.partitions[:_MAX_PARTITIONS]:
            paragraph("      ", each.described)
        if len(risk.partitions) > _MAX_PARTITIONS:
            paragraph("      ", f"… and {len(risk.partitions) - _MAX_PARTITIONS:,} more. --json lists them all.")
        paragraph("    Do: ", risk.advice)
    for reason in safety.stop.incomplete_because:
        paragraph("  Incomplete: ", reason.message)
    if safety.outcome == "safe":
        paragraph("  Assumed: ", " ".join(safety.stop.assumes))
    output.line()
