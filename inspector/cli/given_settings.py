"""The settings that are given on the command line, with `--settings FILE` and `--config K=V`."""

import argparse
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from inspector.cli import archives
from segments.errors import FormatError, SegscopeError
from segments.format import limits
from segments.format.properties import to_list
from segments.insight.settings.pasted import Pasted, split_pairs

if TYPE_CHECKING:
    from segments.disk.node_settings import NodeSettings


def pasted(args: argparse.Namespace) -> Pasted | None:
    """What `--settings` gives. It is read once, since it may be a pipe."""
    if "pasted" not in args:
        found = None
        for name in getattr(args, "settings", ()):
            from segments.insight.settings.pasted_text import parse_pasted  # slow to import, and few give the flag

            shown = "standard input" if name == "-" else name
            try:
                place = shown if name == "-" else os.path.abspath(archives.reach(name))
                found = parse_pasted(read_text_file(name), found, place)
            except FormatError as error:
                raise error.in_file(shown) from None
        args.pasted = found
    return cast(Pasted | None, args.pasted)


def nodes(args: argparse.Namespace) -> tuple["NodeSettings", ...]:
    return tuple(found.nodes) if (found := pasted(args)) else ()


def read_text_file(name: str) -> bytes:
    """The bytes of a file, of a pipe such as `<(kafka-configs.sh …)`, or for `-` of standard input."""
    with sys.stdin.buffer if name == "-" else archives.reach(name).open("rb") as file:
        data = file.read(limits.MAX_TEXT_BYTES + 1)
    if len(data) > limits.MAX_TEXT_BYTES:
        raise SegscopeError("too-large", f"{name}: over the limit of {limits.MAX_TEXT_BYTES:,} bytes for a text file")
    return data


def pairs(flag: str, arguments: Iterable[str]) -> dict[str, str]:
    """The settings in the arguments, each of which is `a=1` or `a=1,b=[x,y]`."""
    try:
        return {name: value for argument in arguments for name, value in split_pairs(argument).items()}
    except ValueError as error:
        raise SegscopeError("usage", f"{flag}: {error}.") from None


def keys(arguments: Iterable[str]) -> list[str]:
    return to_list(",".join(arguments))
