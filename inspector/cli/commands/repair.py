"""`segscope repair PATH`: prints the plan, or carries it out in place or on a copy."""

import argparse
import os
from pathlib import Path

from inspector.cli import archives, flags, output, plans, repair_text
from segments.doctor.plan.result import Request
from segments.doctor.plan.run import make_plan
from segments.repair.run import repair_copy, repair_in_place


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    add = parser.add_argument
    add(
        "--from",
        dest="replicas",
        action="append",
        type=archives.reach,
        default=[],
        metavar="REPLICA",
        help="a PATH with healthy copies of the damaged partitions; may be repeated",
    )
    plans.add_flags(parser)
    add("--allow-loss", action="store_true", help="cut out batches that can be neither copied nor mended")
    add("--allow-guess", action="store_true", help="accept an unconfirmed offset, epoch, flipped bit or topic id")
    add("--deep", action="store_true", help="also decode keys and values; a poison record is named, and never cut")
    flags.add(parser, "--threads", "--max-read-rate")
    parser.epilog = "With neither --out nor --in-place, the plan is printed. Exit 1: something is left unrepaired."


def run(args: argparse.Namespace) -> int:
    request = Request(
        **plans.scope(args, deep=args.deep, threads=args.threads, max_read_rate=args.max_read_rate),
        replicas=tuple(Path(os.path.abspath(path)) for path in args.replicas),
        allow_loss=args.allow_loss,
        allow_guess=args.allow_guess,
    )
    done = plans.run(args, request, make_plan, repair_in_place, repair_copy)
    if args.json:
        output.print_json(done.as_json())
    else:
        repair_text.print_plan(done.plan, done=done.after is not None)
        if done.after:
            repair_text.print_result(done)
        else:
            repair_text.print_next_step(done.plan, request, args)
    if not done.plan.complete:
        return 2
    return 0 if done.succeeded else 1
