"""`segscope broker`: stop or start a sandbox's broker. Exit 1 says that it could not start."""

import argparse

from inspector.cli import runs
from segments.errors import SegscopeError

_ACTIONS = {
    "stop": "a clean shutdown: flush, trim the indexes, leave the marker",
    "kill": "end the process; all that it wrote stays",
    "power-cut": "end the machine; what was not flushed is lost",
    "start": "load and recover the logs, then catch up with the leaders",
}


def configure(parser: argparse.ArgumentParser) -> None:
    runs.add_common(parser)
    parser.add_argument("--id", "--broker", dest="id", type=int, help="the broker (needed where there are several)")
    actions = parser.add_mutually_exclusive_group(required=True)
    for action, explanation in _ACTIONS.items():
        actions.add_argument(f"--{action}", dest="action", action="store_const", const=action, help=explanation)


def run(args: argparse.Namespace) -> int:
    with runs.sandbox(args) as box:
        first, *others = box.state.brokers
        if args.id is None and others:
            raise SegscopeError("usage", "The sandbox has several brokers. Choose one with --id.")
        result = box.broker(first.id if args.id is None else args.id, args.action)
    runs.show(result, args)
    return int(result.has_event("start-failed"))
