"""`segscope check`: find all damage, and forecast the next restart."""

import argparse
from functools import partial
from pathlib import Path

from inspector.cli import flags, given_settings, options, output
from inspector.cli.check_text import print_result
from inspector.cli.logs import take_logs
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.result import CheckResult
from segments.doctor.check.run import check_inventory
from segments.doctor.explain.joined import with_logged_errors
from segments.insight.settings.sources import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument("--quick", action="store_true", help="read only what a start would read, and forecast it")
    depth.add_argument("--deep", action="store_true", help="also decode keys and values, to find poison records")
    parser.add_argument(
        "--before-restart",
        action="store_true",
        help="the quick check, and whether stopping the broker now is safe: exit 0 if so, 1 if not, 2 if unknown",
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 on a warning too")
    parser.add_argument("--assume-crash", action="store_true", help="forecast a start after a crash")
    parser.add_argument("--report", type=Path, metavar="F.html", help="also save the result as one HTML file")
    flags.add(parser, "--threads", "--max-read-rate", "--settings", "--remote", "--now", "--json")


def run(args: argparse.Namespace) -> int:
    logs = take_logs(args) if args.path[1:] else []
    # Most checks use neither the gate nor the report, and should not wait for them to load.
    gate = None
    if args.before_restart:
        from inspector.cli.before_restart import Gate

        gate = Gate(args)
    inventory = gate.to_check if gate else options.inventory(args, notes=False)
    if args.report:
        from inspector import report

        report.refuse_bad_place(args.report, inventory)
    quick = args.quick or (args.before_restart and not args.deep)
    how = CheckOptions(args.deep, args.assume_crash, args.now, args.threads, args.max_read_rate, fold=True, quick=quick)
    how = how._replace(settings=partial(Settings, pasted=given_settings.pasted(args)))
    with output.ProgressBar("Checking") as progress:
        result = check_inventory(inventory, how, progress)
        result = with_logged_errors(result, inventory, inventory.paths, progress, logs)

    code, safeties = gate.answer(result) if gate else (_answer(args, result), ())
    if args.report:  # last, so that a full disk does not cost the result
        output.save(args.report, report.render(result, inventory.paths, safeties))
    return code


def _answer(args: argparse.Namespace, result: CheckResult) -> int:
    if args.json:
        output.print_json(result)
    else:
        print_result(result)
    if result.number_of("error"):
        return 1
    if not result.complete:
        return 2
    return 1 if args.strict and result.number_of("warning") else 0
