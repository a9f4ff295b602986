"""Settings from the output of `kafka-configs.sh --describe` and `kafka-topics.sh --describe`, of any release.

A ZooKeeper cluster keeps no topic settings on disk, so this is the only way to know them. The text comes from
terminals, tickets and chat: prompts and log lines are passed over, tabs may have become spaces, and
long lines may have been wrapped. The same flag and field take a container's settings: see `disk/containers/`.
"""

import re
from collections.abc import Iterator

from segments.disk.containers.reading import kept_text, nodes_in, nodes_in_properties
from segments.errors import FormatError
from segments.format.text import decode_text
from segments.insight.settings.pasted import Pasted, PastedPartition, PastedTopic, split_pairs
from segments.policy.config.keys import BROKER_KEYS, TOPIC_KEYS

_NAME = r"[\w.-]+"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_HEADING = re.compile(
    r"(?:(?P<all>All)|Dynamic|Default)? ?configs for (?:(?P<defaults>brokers in the cluster|default brokers?)"
    rf"|(?P<kind>[a-z-]+)[ :]+['\"‘’]?(?P<name>{_NAME}|<default>)['\"‘’]?) are\b:? ?(?P<inline>.*)",
    re.IGNORECASE,
)
_OTHER_HEADING = re.compile(r"configs for .* are\b", re.IGNORECASE)
_ENTRY = re.compile(rf"(?P<key>{_NAME}) ?= ?(?P<value>.*?) ?sensitive=(?:true|false)(?: synonyms=\{{(?P<more>.*)\}})?")
_BARE_ENTRY = re.compile(rf"(?P<key>{_NAME}) ?= ?(?P<value>\S*)(?P<more>)")
_SYNONYM = re.compile(rf"([A-Z_]+_CONFIG):({_NAME})=(.*?)(?=, ?[A-Z_]+_CONFIG:|$)")
_TOPIC = re.compile(rf"Topic: ?(?P<name>{_NAME}) (?:TopicId: ?(?P<id>\S+) )?PartitionCount: ?\d+(?P<rest>.*)")
_PARTITION = re.compile(
    rf"Topic: ?(?P<name>{_NAME}) (?:TopicId: ?\S+ )?Partition: ?(?P<number>\d{{1,9}}) Leader: ?(?P<leader>\S+)"
    r" Replicas: ?(?P<replicas>[\d,]*) ?Isr: ?(?P<isr>[\d,]*)"
)
_CONTINUATION = re.compile(
    r"sensitive=|synonyms=\{|[A-Z_]+_CONFIG:|(?:TopicId|PartitionCount|ReplicationFactor|Configs|Leader|Replicas|Isr):"
)
_AWAITS_VALUE = re.compile(r"\b(?:TopicId|PartitionCount|ReplicationFactor|Leader|Replicas):$")
_PASSWORD = re.compile(r"[\w.-]*(?:password|secret|jaas\.config|\.key) ?=")  # Kafka's tools print null for these.
_MAX_LINE_LENGTH = 20_000


def parse_pasted(data: bytes, earlier: Pasted | None = None, file: str = "") -> Pasted:
    """Parse the output of kafka-configs.sh or kafka-topics.sh, or a node's settings in any form.

    Adds to `earlier`. Raises `FormatError` where nothing is recognised, or a value was mangled on its way.
    """
    return _parse(data, earlier or Pasted(), file).pasted


def texts_to_keep(data: bytes, file: str) -> list[str]:
    """Texts that say what `data` says, without its secrets and without the lines that are passed over."""
    parser = _parse(data, Pasted(), file)
    nodes = parser.pasted.nodes
    return ["\n".join(parser.used)] * parser.recognised + [kept_text(nodes)] * bool(nodes)


def _parse(data: bytes, pasted: Pasted, file: str) -> "_Parser":
    parser, text = _Parser(pasted), decode_text(data)
    for number, line in _unwrapped(text):
        try:
            parser.feed(line)
        except ValueError as error:
            raise FormatError(str(error), line=number, code="invalid-settings") from None
    nodes = nodes_in(text) or ([] if parser.recognised else nodes_in_properties(text))
    if not (parser.recognised or nodes):
        cause = (
            "no settings found. Expected the output of kafka-configs.sh --describe, with its 'configs for topic … are' "
            "line, or of kafka-topics.sh --describe; a broker's KAFKA_* variables, in an env file, docker inspect, a "
            "Compose file or a pod; its log from 'KafkaConfig values:' on; or its server.properties"
        )
        raise FormatError(cause, code="invalid-settings")
    for node in nodes:
        node.file = node.file or file
    pasted.nodes += nodes
    return parser


def _unwrapped(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number, joined with those that a mail or a chat broke off it."""
    first, whole = 1, ""
    for number, raw in enumerate(text.split("\n"), 1):
        line = " ".join(_COLOUR.sub("", raw[:_MAX_LINE_LENGTH]).replace("\ufeff", "").split()).lstrip("> ")
        end = whole[-40:]
        carries_on = (
            _CONTINUATION.match(line)
            or _AWAITS_VALUE.search(end)
            or (end.endswith(("Configs:", " are")) and _BARE_ENTRY.fullmatch(line))
            or (end.endswith("Isr:") and re.match(r"[0-9,]+( |$)", line))
        )
        if carries_on and len(whole) < _MAX_LINE_LENGTH:
            whole += f" {line}"
        else:
            yield first, whole
            first, whole = number, line
    yield first, whole


class _Parser:
    def __init__(self, pasted: Pasted) -> None:
        self.pasted = pasted
        self.recognised = False
        self.used: list[str] = []
        self._topic: PastedTopic | None = None
        self._values: dict[str, str] | None = None  # of the entity under whose heading we are
        self._all = False
        self._static: dict[str, str | None] | None = None  # under the heading of a broker's --all

    def feed(self, line: str) -> None:
        if match := _HEADING.search(line):
            self._heading(match)
            if self._values is None:  # such as a user's, whose line may hold SCRAM credentials
                return
        elif match := _TOPIC.search(line):
            topic = self._named(match["name"])
            column = re.search(r"Configs: ?(.*?)(?: ?MarkedForDeletion.*)?$", match["rest"])
            topic.id, topic.listed = match["id"], _checked(split_pairs(column[1] if column else ""))
            self._values = None
        elif match := _PARTITION.search(line):
            leader = int(match["leader"]) if match["leader"].isdecimal() else None
            replicas, isr = (tuple(map(int, filter(None, match[part].split(",")))) for part in ("replicas", "isr"))
            self._named(match["name"]).partitions[int(match["number"])] = PastedPartition(leader, replicas, isr)
        elif _OTHER_HEADING.search(line):
            self._values = None
        elif self._values is not None and (match := _ENTRY.match(line) or _BARE_ENTRY.fullmatch(line)):
            if match["key"].isupper():  # a container's variable
                return
            self._entry(self._values, match["key"], match["value"], _SYNONYM.findall(match["more"] or ""))
        if match and not _PASSWORD.match(line):
            self.used.append(line)

    def _named(self, name: str) -> PastedTopic:
        self.recognised = True
        return self.pasted.topics.setdefault(name, PastedTopic())

    def _heading(self, match: re.Match[str]) -> None:
        kind, name = (match["kind"] or "").lower().removesuffix("s"), match["name"]
        self._topic, self._values, self._static, self._all = None, None, None, bool(match["all"])
        if kind == "topic":
            self._topic = self._named(name)
            self._values = self._topic.own = {}
            self._topic.complete |= self._all
        elif match["defaults"] or (kind == "broker" and name == "<default>"):
            self._values = self.pasted.cluster
        elif kind == "broker" and name.isdecimal():
            self._values = self.pasted.brokers.setdefault(int(name), {})
            self._static = self.pasted.running_with.setdefault(int(name), {}) if self._all else None
        if self._values is not None:
            self.recognised = True
            self._values.update(_checked(split_pairs(match["inline"])) if "=" in match["inline"] else {})

    def _entry(self, values: dict[str, str], key: str, value: str, synonyms: list[tuple[str, str, str]]) -> None:
        if self._static is not None and key in BROKER_KEYS and (synonyms or value == "null"):
            own = (its_value for *place, its_value in synonyms if place == ["STATIC_BROKER_CONFIG", key])
            self._static[key] = next(own, None)
        if value == "null":
            return
        _checked({key: value})
        levels = {
            "DYNAMIC_BROKER_CONFIG": values if self._topic is None else self.pasted.any_broker,
            "DYNAMIC_DEFAULT_BROKER_CONFIG": self.pasted.cluster,
            "STATIC_BROKER_CONFIG": self.pasted.static,
        }
        for source, name, its_value in synonyms:
            if source in levels:
                levels[source][name] = its_value
        if (synonyms and synonyms[0][0] == "DYNAMIC_TOPIC_CONFIG") or not (synonyms or self._all):
            values[key] = value
        elif not synonyms and (known := TOPIC_KEYS.get(key)) and known.synonyms and value != known.default:
            # A broker gives no source for what it derived from hours or minutes.
            self.pasted.static.setdefault(known.synonyms[0], value)


def _checked(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        key = TOPIC_KEYS.get(name) or BROKER_KEYS.get(name)
        if key and key.normalise(value) is None:
            raise ValueError(f"{name} is {value[:80]!r}, but must be {key.valid}")
    return values
