"""What the shared arguments stand for: the paths, what is found under them, and the time."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from inspector.cli import archives, given_settings, output
from segments.disk.archive.places import refuse_writing
from segments.disk.discovery import discover
from segments.disk.inventory import Cluster, Inventory
from segments.disk.remote_store import checked_store
from segments.disk.sandbox_root import enclosing_sandbox
from segments.disk.uncached import Throttler, throttled
from segments.errors import SegscopeError


def default_paths() -> list[Path]:
    """The paths in SEGSCOPE_PATH, which are separated by colons."""
    return [Path(part).expanduser() for part in os.environ.get("SEGSCOPE_PATH", "").split(os.pathsep) if part]


def paths(args: argparse.Namespace, *, writing: bool = False) -> list[Path]:
    """The PATH arguments, or else the default paths. An archive is unpacked, or is refused for `writing`."""
    given = [args.path] if isinstance(args.path, Path) else args.path
    found = given or default_paths()
    if not found:
        raise SegscopeError("usage", "Give a PATH after the command, or set SEGSCOPE_PATH.")
    for each in found if writing else ():
        refuse_writing(each)
    return [archives.reach(each) for each in found]


def path(args: argparse.Namespace) -> Path:
    """The only PATH, for a command that works on one sandbox."""
    first, *others = paths(args, writing=True)
    if others:
        raise SegscopeError("usage", "SEGSCOPE_PATH holds several paths, and this command takes one.")
    return first


def inventory(args: argparse.Namespace, *, notes: bool = True) -> Inventory:
    """Discover the PATHs, and say on stderr what was doubtful about them."""
    for each_path in paths(args):
        _settle(each_path)
    broker, cluster = getattr(args, "broker", None), getattr(args, "cluster", None)
    found = discover(paths(args), broker=broker, cluster=cluster, nodes=given_settings.nodes(args))
    if getattr(args, "remote", None):
        found.use_remote(checked_store(args.remote))
    if notes:
        unsaid = (each for each in found.notes if each.code != "archive-member")  # Unpacking has named those.
        output.note(*(f"{each.path}: {each.message}" for each in unsaid))
    return found


def _settle(place: Path) -> None:
    """Recover a sandbox in which a command was killed while it wrote."""
    if any(os.path.isdir(folder / ".journal") for folder in (place, *place.absolute().parents[:4])):
        from segments.engine.sandbox import settle  # here, since the engine is slow to import

        if root := enclosing_sandbox(place):
            settle(root)


def now(args: argparse.Namespace, cluster: Cluster) -> int:
    """The time given with --now, or else the cluster's."""
    return cluster.now() if args.now is None else int(args.now)


@contextmanager
def reading(args: argparse.Namespace, label: str) -> Iterator[output.ProgressBar]:
    """Show a progress bar, and hold all that is read meanwhile to --max-read-rate."""
    with output.ProgressBar(label) as progress, throttled(Throttler(args.max_read_rate)):
        yield progress
