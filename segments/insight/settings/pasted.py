"""The settings that a user has pasted or given with `--settings`. `pasted_text.py` reads them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from segments.disk.node_settings import NodeSettings


class PastedPartition(NamedTuple):
    leader: int | None
    replicas: tuple[int, ...]
    isr: tuple[int, ...]


@dataclass
class PastedTopic:
    """What pasted text says of one topic."""

    id: str | None = None
    own: dict[str, str] | None = None
    listed: dict[str, str] | None = None  # kafka-topics.sh's Configs column: the topic's settings and its broker's
    complete: bool = False  # --all: nothing is left to assume
    partitions: dict[int, PastedPartition] = field(default_factory=dict)

    @property
    def has_settings(self) -> bool:
        return self.own is not None or self.listed is not None


@dataclass
class Pasted:
    """What Kafka's own tools have said of a cluster."""

    topics: dict[str, PastedTopic] = field(default_factory=dict)
    brokers: dict[int, dict[str, str]] = field(default_factory=dict)
    cluster: dict[str, str] = field(default_factory=dict)
    static: dict[str, str] = field(default_factory=dict)
    # By broker id, what --all shows of the static settings that it runs with. None is a key that it does not set.
    running_with: dict[int, dict[str, str | None]] = field(default_factory=dict)
    any_broker: dict[str, str] = field(default_factory=dict)  # of the broker that answered, which is not named
    nodes: list["NodeSettings"] = field(default_factory=list)  # for `discover`, which matches them to the brokers


def split_pairs(text: str) -> dict[str, str]:
    """Parse `a=1,b=x,y` or `b=[x,y]`. A piece without `=` belongs to the value before it."""
    pairs: dict[str, str] = {}
    key = None
    for piece in filter(None, map(str.strip, text.split(","))):
        if "=" in piece:
            key, _, value = (part.strip() for part in piece.partition("="))
            pairs[key] = value
        elif key is None:
            raise ValueError(f"expected key=value, found {piece[:80]!r}")
        else:
            pairs[key] += f",{piece}"
    return {key: value.removeprefix("[").removesuffix("]").strip() for key, value in pairs.items()}
