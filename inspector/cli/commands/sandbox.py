"""`segscope sandbox`: make a sandbox, or list its runs."""

import argparse
from pathlib import Path

from inspector.cli import archives, flags, given_settings, options, output, runs
from segments import units
from segments.disk.discovery import discover
from segments.disk.inventory import Cluster
from segments.disk.sandbox import read_runs
from segments.engine.creation import create_sandbox
from segments.engine.sandbox import find_sandbox
from segments.errors import SegscopeError
from segments.format.shell import shell_line
from segments.lab.scenarios.player import SCENARIOS, exhibit, play, runs_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="DIR", nargs="?", type=Path, help="a new or empty folder (default: SEGSCOPE_PATH)")
    add("--brokers", type=flags.at_least(1), default=1, metavar="N")
    add("--log-dirs", type=flags.at_least(1), metavar="N", help="log dirs for each broker")
    add("--config", type=Path, metavar="FILE", help="take the settings of a server.properties, but never its log dirs")
    add("--set", action="append", metavar="KEY=VALUE", help="one more line of server.properties")
    explanation = "start from a copy of the real partitions at PATH; may be repeated"
    add("--copy", type=archives.reach, action="append", metavar="PATH", help=explanation)
    add("--topic", help="with --copy, only this topic")
    add("--now", type=flags.time, metavar="TIME", help="where its clock starts (default: the present)")
    add("--scenario", metavar="NAME", help="play a guided scenario in it; `list` names them")
    add("--step", type=flags.at_least(0), metavar="N", help="with --scenario, stop after this step")
    add("--history", action="store_true", help="list the runs of an existing sandbox")
    flags.add(parser, "--cluster", "--settings", "--max-batch-bytes", "--json")


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    if args.scenario is not None:
        return _scenario(args)
    path = options.path(args)
    if args.history:
        return _history(find_sandbox(path), args)
    with output.ProgressBar("Copying") as progress:
        result = create_sandbox(
            path,
            brokers=args.brokers,
            log_dirs=args.log_dirs,
            clock=args.now,
            settings=runs.pairs(args.set, "--set"),
            server_properties=args.config,
            copy=_original(args),
            pasted=given_settings.pasted(args),
            topic=args.topic,
            progress=progress,
        )
    runs.show(result, args)
    return 0


def _original(args: argparse.Namespace) -> Path | Cluster | None:
    if args.cluster or len(args.copy or ()) > 1:
        return discover(args.copy, cluster=args.cluster, nodes=given_settings.nodes(args)).one_cluster(args.topic)
    return args.copy[0] if args.copy else None


def _check_flags(args: argparse.Namespace) -> None:
    shaped = args.brokers > 1 or any(
        getattr(args, name) is not None for name in ("log_dirs", "config", "set", "copy", "now")
    )
    for wrong, message in (
        (args.topic and not args.copy, "--topic goes with --copy. Make a topic with `segscope topics --create`."),
        ((args.cluster or args.settings) and not args.copy, "--cluster and --settings go with --copy."),
        (args.step is not None and not args.scenario, "--step goes with --scenario."),
        (args.scenario and (shaped or args.history), "A scenario makes its own sandbox, and takes only --step."),
        (args.history and shaped, "--history only lists the runs, and takes no settings."),
    ):
        if wrong:
            raise SegscopeError("usage", message)


def _scenario(args: argparse.Namespace) -> int:
    if args.scenario == "list":
        if args.json:
            rows = [{"name": name, "title": each.title, "summary": each.summary} for name, each in SCENARIOS.items()]
            output.print_json({"scenarios": rows})
        else:
            output.table(("NAME", "SHOWS"), [(name, each.summary) for name, each in SCENARIOS.items()])
        return 0
    root = options.path(args).resolve()
    bookmark, scenario = play(root, args.scenario, step=args.step), SCENARIOS[args.scenario]
    played = [
        (scenario.steps[at], observed, runs_of(root, bookmark, at + 1)) for at, observed in enumerate(bookmark.observed)
    ]
    transcript = shown.transcript() if (shown := exhibit(root, bookmark)) else []
    if args.json:
        steps = [
            {
                "title": step.title,
                "observed": observed or None,
                "text": step.text,
                "runs": [runs.as_json(each, root) for each in its_runs],
            }
            for step, observed, its_runs in played
        ]
        names = {"sandbox": root, "scenario": args.scenario, "title": scenario.title}
        output.print_json(names | {"steps": steps, "transcript": transcript})
        return 0
    output.line(scenario.title, scenario.summary)
    for number, (step, observed, its_runs) in enumerate(played, 1):
        output.line("", f"{number}. {step.title}")
        for each in its_runs:
            output.line(f"   > {each.summary}")
        output.paragraph("   ", f"{observed} {step.text}".strip())
    for command, lines in transcript:
        output.line("", f"$ {shell_line(command)}", *lines)
    output.line("", f"See it with: {shell_line(['segscope', 'serve', root])}")
    return 0


def _history(root: Path, args: argparse.Namespace) -> int:
    history = read_runs(root, limit=1000)[::-1]
    if args.json:
        runs.print_json(history, root)
    else:
        rows = [(each.id, units.date(each.clock_after), each.operation, each.status, each.summary) for each in history]
        output.table(("RUN", "CLOCK", "OPERATION", "STATUS", "SUMMARY"), rows)
    return 0
