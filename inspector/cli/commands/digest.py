"""`segscope digest`: sum up a PATH in a small file, for `segscope compare` on another host."""

import argparse
import os
import re
from functools import partial
from pathlib import Path

from inspector.cli import flags, given_settings, options, output
from segments import units
from segments.disk.uncached import Throttler, throttled
from segments.doctor.check.faults import faults_in
from segments.doctor.compare.digest import encode_digest, is_digest, make_digest
from segments.errors import SegscopeError
from segments.insight.settings.sources import Settings
from segments.progress import counting


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the digest, for `segscope compare`")
    parser.add_argument("--topic", help="only this topic")
    parser.add_argument("--offsets", type=_offsets, metavar="FIRST-LAST", help="only these offsets, in finer detail")
    flags.add(parser, "--threads", "--max-read-rate", "--settings", "--json")


def _offsets(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,18})\s*[-–]\s*([0-9]{1,18})\s*", text)
    if not match or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range of offsets. Write it like 4096-8191")
    return int(match[1]), int(match[2])


def run(args: argparse.Namespace) -> int:
    inventory, out = options.inventory(args), Path(os.path.realpath(args.out))
    if inventory.holds(out):
        raise SegscopeError("bad-out", f"--out {args.out} lies inside a log dir. Choose a place outside it.")
    if out.is_dir() or (out.is_file() and out.stat().st_size and not is_digest(out)):
        raise SegscopeError("bad-out", f"--out {args.out} exists and is not a digest, so it is not replaced.")
    if not out.parent.is_dir():
        raise SegscopeError("bad-out", f"--out {args.out}: the folder {out.parent} does not exist.")
    if args.topic is not None:
        inventory.one_cluster(args.topic)
    chosen = [each for each in inventory.partitions if args.topic in (None, each.topic)]
    known = partial(Settings, pasted=given_settings.pasted(args))
    total = sum(each.log_bytes for each in chosen)
    with output.ProgressBar("Reading") as progress, throttled(Throttler(args.max_read_rate)):
        digest, unread = make_digest(chosen, args.offsets, known, faults_in, counting(progress, total), args.threads)
    data = encode_digest(digest)
    output.save(out, data)
    if args.json:
        output.print_json({"out": out, "bytes": len(data), "partitions": len(digest.replicas), "unread": unread})
    else:
        count = units.plural(len(digest.replicas), "partition")
        output.line(f"Wrote {out}: {count} in {units.size(len(data))}, without keys or values.")
        for each in unread:
            output.tell(f"Left out: {each.message}")
    return 2 if unread else 0
