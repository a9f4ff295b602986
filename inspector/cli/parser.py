"""An argument parser that takes lines pasted from Kafka's guides, and explains what it refuses."""

import argparse
import os
from collections.abc import Iterable
from typing import Any, NoReturn

from segments.errors import SegscopeError

_DASHES = "‐‑‒–—―−"

# Segscope speaks English only, and argparse would load `locale` and search for translations at every start.
vars(argparse)["_"] = str


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f" Did you mean {near}?" for near in get_close_matches(word, list(known), 1))


def refuse_typographic_dash(word: str) -> None:
    name = word.lstrip(f"-{_DASHES}")
    if name[:1].isalpha() and word[: -len(name)].strip("-"):
        raise SegscopeError(
            "usage",
            f"{word!r} starts with a typographic dash, which web pages and word processors put in place of two "
            f"hyphens. Type --{name}",
        )


def _formatter(prog: str) -> argparse.HelpFormatter:
    """Left to find the width itself, argparse imports `shutil` and three codecs at every start."""
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    return argparse.HelpFormatter(prog, width=(columns or 80) - 2)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # `dump` gives --help Kafka's meaning, so a later flag may replace an earlier one.
        super().__init__(allow_abbrev=False, conflict_handler="resolve", formatter_class=_formatter, **options)

    def error(self, message: str) -> NoReturn:
        raise SegscopeError("usage", f"{message[0].upper()}{message[1:]}\nSee `{self.prog} --help`.")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        flags = self._option_string_actions
        words: list[str] = []
        for word in arguments:
            action = flags.get(words[-1]) if words else None
            wants_value = action is not None and action.nargs is None
            if not wants_value:
                refuse_typographic_dash(word)
            if wants_value and word.startswith("-") and word.partition("=")[0] not in flags:
                words[-1] += f"={word}"  # a topic may be named --x, and Kafka's tools take it
            else:
                words.append(word)
        if not {"-h", "--help"} & set(words):
            self.usage = ""  # else argparse lays it out in advance, at every start
        args, unknown = self.parse_known_intermixed_args(words)
        if unknown:
            self.error(f"not understood: {' '.join(unknown)}.{suggestion(unknown[0].partition('=')[0], flags)}")
        return args
