"""`segscope rescue PATH`: writes the metadata anew from the data, or brings back a deleted topic."""

import argparse
from collections.abc import Iterable

from inspector.cli import flags, output, plans
from inspector.cli.output import paragraph
from segments.doctor.rescue.result import SETTINGS_SOURCES, RescuePlan, RescueRequest
from segments.doctor.rescue.run import make_plan
from segments.repair.rescue import rescue_copy, rescue_in_place
from segments.units import names_text


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True, narrow=False)
    flags.add(parser, "--cluster")
    add = parser.add_argument
    add(
        "--topic",
        action="append",
        default=[],
        help="bring back only this topic, by name or id, from its -delete or -stray folders; may be repeated",
    )
    plans.add_flags(parser)
    add("--replace", action="store_true", help="where a newer topic has the name, rename its folders to -stray")
    add("--allow-loss", action="store_true", help="go on without brokers or partitions that are gone for good")
    parser.epilog = (
        "Give every node's log dirs and server.properties, with all nodes stopped. With neither --out nor --in-place, "
        "the plan is printed. Exit 1: the check after the rescue found an error."
    )


def run(args: argparse.Namespace) -> int:
    request = RescueRequest(
        **plans.scope(args), topics=tuple(args.topic), replace=args.replace, allow_loss=args.allow_loss
    )
    done = plans.run(args, request, make_plan, rescue_in_place, rescue_copy)
    if args.json:
        output.print_json(done.as_json())
    else:
        _print_plan(done.plan)
        if done.after:
            plans.print_outcome(done, "Rescued", done.plan.tally)
            plans.print_recheck(done)
        else:
            plans.print_next_step(done.plan.tally, request, args)
    return 0 if done.succeeded else 1


def _print_plan(plan: RescuePlan) -> None:
    _print_list("Why a rescue is needed:", plan.reasons)
    voters = names_text([str(node.id) for node in plan.nodes if node.voter])
    paragraph("", f"Cluster {plan.cluster_id} has a {plan.quorum} quorum with these voters: {voters}.")
    if plan.metadata_from:
        paragraph("", f"All other metadata is kept as {plan.metadata_from} has it.")
    output.line()
    output.table(
        ("TOPIC", "ID", "PARTITIONS", "REPLICAS", "OFFSETS", "SETTINGS"),
        (
            (
                each.name,
                each.id,
                len(each.partitions),
                each.replication_factor,
                each.offsets,
                SETTINGS_SOURCES[each.settings_source],
            )
            for each in plan.topics
        ),
    )
    output.line()
    commits = (
        f"Group {each.group} is at offset {each.offset} of {each.topic}-{each.partition}." for each in plan.commits
    )
    _print_list("Commits that come back:", commits)
    _print_list("Steps:", (f"{step.path}: {step.message}" for step in plan.steps))
    _print_list("What cannot come back:", plan.lost)
    _print_list("Read this before you start Kafka:", plan.warnings)
    if plan.commands:
        output.line("When Kafka runs again, replace the words in capitals, and run:")
        for command in plan.commands:
            output.line(f"  {command}")
        output.line()


def _print_list(heading: str, sentences: Iterable[str]) -> None:
    if lines := list(sentences):
        output.line(heading)
        for text in lines:
            paragraph("  - ", text)
        output.line()
