"""How the start script of each image makes a broker's settings from the container's variables."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from segments.disk.containers.documents import Container
from segments.disk.node_settings import IDENTIFYING, NodeSettings, is_public
from segments.units import names_text

_DEFAULT = "the image's default"
_STOCK_COMMAND = re.compile(
    r"/__cacert_entrypoint\.sh|/etc/(?:kafka|confluent)/docker/run|start-kafka\.sh"
    r"|(?:/opt/bitnami/scripts/kafka)?/(?:entrypoint|run)\.sh"
)
_SETTINGS_MOUNT = re.compile(r"/mnt/shared/config/?$|/kafka/conf(?:ig)?/?$|/(?:server|kafka)\.properties$")
_OVERRIDE = re.compile(r"""--override[ =]["']?([\w.]+)=([^\s"']*)""")
# Where Kafka's sample server.properties, from which some images start, differs from Kafka's defaults.
_SAMPLE = dict.fromkeys(
    ("offsets.topic.replication.factor", "transaction.state.log.replication.factor", "transaction.state.log.min.isr"),
    "1",
)
_APACHE_ALONE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "log.dirs": "/tmp/kraft-combined-logs",
    **_SAMPLE,
}
_APACHE_CLUSTER_ID = "5L6g3nShT-eMCtK--X86sw"

# Bitnami reads these also without CFG_, and that spelling wins.
_BITNAMI_SHORT = re.compile(
    r"(advertised\.)?listeners|(broker|node)\.id|process\.roles|controller\.quorum\.voters|inter\.broker\.listener\.name"
    r"|listener\.security\.protocol\.map|(default|offsets\.topic|transaction\.state\.log)\.replication\.factor"
    r"|transaction\.state\.log\.min\.isr|(delete\.topic|auto\.create\.topics)\.enable|message\.max\.bytes"
    r"|log\.(dirs|flush\.interval\.(messages|ms)|message\.format\.version|retention\.(bytes|hours)|segment\.bytes)"
    r"|num\.((io|network)\.threads|partitions|recovery\.threads\.per\.data\.dir)|zookeeper\.connect"
    r"|socket\.((receive|send)\.buffer|request\.max)\.bytes|ssl\.endpoint\.identification\.algorithm"
)
_BITNAMI_OLD = {"logs.dirs": "log.dirs", "segment.bytes": "log.segment.bytes", "max.message.bytes": "message.max.bytes"}
# Variables that hold a shell command, whose output becomes the setting.
_COMMANDS = {
    "BROKER_ID_COMMAND": "broker.id",
    "KAFKA_BROKER_ID_COMMAND": "broker.id",
    "KAFKA_NODE_ID_COMMAND": "node.id",
    "KAFKA_CONTROLLER_QUORUM_VOTERS_COMMAND": "controller.quorum.voters",
}


def _dotted(variable: str) -> str:
    return variable.removeprefix("KAFKA_").lower().replace("_", ".")


def _escaped(variable: str) -> str:
    return _dotted(variable).replace("...", "-").replace("..", "_")


def _bitnami(variable: str) -> str:
    key = _dotted(variable)
    if key.startswith("cfg."):
        return re.sub(r"sasl\.(ssl|plaintext)", r"sasl_\1", key.removeprefix("cfg."))
    return key if _BITNAMI_SHORT.fullmatch(key) else _BITNAMI_OLD.get(key, "")


class _Image(NamedTuple):
    """The variables that an image leaves out, such as KAFKA_OPTS, name no setting of Kafka's. So none is listed."""

    pattern: str
    key_of: Callable[[str], str]
    defaults: Mapping[str, str]
    cluster_id: tuple[str, ...] = ("CLUSTER_ID",)


_APACHE = _Image(r"apache/kafka(-native)?\b", _escaped, {})
_CONFLUENT = _Image(r"\bcp-(kafka|server|enterprise-kafka)(?![\w-])", _escaped, {"log.dirs": "/var/lib/kafka/data"})
_BITNAMI = _Image(
    r"bitnami\w*/kafka(?![\w-])",
    _bitnami,
    {"log.dirs": "/bitnami/kafka/data", **_SAMPLE},
    ("KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID"),
)
_WURSTMEISTER = _Image(r"wurstmeister/kafka\b", _dotted, {"log.dirs": "/kafka/kafka-logs-HOSTNAME", **_SAMPLE}, ())
_ANY = _Image("", _escaped, {})


def node_of(container: Container) -> NodeSettings | None:
    """The settings of the broker or controller in a container. None for any other container, such as a client."""
    image, script = _image_of(container), _STOCK_COMMAND.sub("", container.command).strip()
    # A script may export any variable, and only a shell could tell the value.
    variables = container.variables | dict.fromkeys(re.findall(r"\b(KAFKA_\w{1,200}|CLUSTER_ID)=", script))
    node = NodeSettings(name=container.name, mounts=dict(container.mounts))
    _take_variables(node, image, variables)
    for key, value in _OVERRIDE.findall(script):
        node.set(key, None if "$" in value else value, "--override")
    if not container.image and not container.name:
        is_node = bool(node.places)
    else:  # Confluent's examples give a client the broker's variables, with the value "ignored".
        is_client = "ignored" in map(node.values.get, IDENTIFYING)
        is_node = (node.is_a_node or (image is not _ANY and not script)) and not is_client
    if not is_node:
        return None

    if container.more_from:
        node.incomplete = f"it takes more variables through {container.more_from}"
    elif re.search(r"\.properties\b", script):
        node.incomplete = "its command works with a settings file"
    elif mounted := next(filter(_SETTINGS_MOUNT.search, node.mounts), None):
        node.incomplete = f"it mounts a settings file at {mounted}"
        if image is _BITNAMI and mounted.endswith(".properties"):  # Its releases differ in which of the two wins.
            for key in list(node.values):
                node.set(key, None, node.places[key])
    if not node.incomplete:
        _take_defaults(node, image)
    node.has_defaults = image in (_BITNAMI, _WURSTMEISTER) or bool(script) or (image is _ANY and bool(container.image))

    if name := next((name for name in image.cluster_id if variables.get(name, "") != ""), None):
        given = (variables[name] or "").strip()
        node.cluster_id, node.cluster_id_from = given if re.fullmatch(r"\S{1,100}", given) else None, name
    elif image is _APACHE and not (script or container.more_from):
        node.cluster_id, node.cluster_id_from = _APACHE_CLUSTER_ID, f"no CLUSTER_ID, so {_DEFAULT} is CLUSTER_ID"
    node.checks_cluster_id = not node.has_defaults and "process.roles" in node.places
    return node


def _image_of(container: Container) -> _Image:
    for image in (_APACHE, _CONFLUENT, _BITNAMI, _WURSTMEISTER):
        if re.search(image.pattern, container.image):
            return image
    return _BITNAMI if any(name.startswith("KAFKA_CFG_") for name in container.variables) else _ANY


def _take_variables(node: NodeSettings, image: _Image, variables: Mapping[str, str | None]) -> None:
    unread = []
    for name in sorted(variables, key=lambda name: not name.startswith("KAFKA_CFG_")):
        value = variables[name]
        if not name.startswith("KAFKA_") or (value == "" and (image is _BITNAMI or name == "KAFKA_LOG_DIRS")):
            continue
        node.set(key := image.key_of(name), None if value and "_COMMAND}" in value else value, name)
        if not is_public(key) and is_public(_dotted(name).removeprefix("cfg.")):
            unread.append(name)
    if unread:
        advice = "start with KAFKA_CFG_" if image is _BITNAMI else "have no CFG_"
        node.remarks.append(f"the image does not read {names_text(unread, 5)}: its variables {advice}")
    for name, key in _COMMANDS.items():
        if variables.get(name, "") != "" and (image is _BITNAMI or key not in node.values):
            node.set(key, None, name)


def _take_defaults(node: NodeSettings, image: _Image) -> None:
    defaults = dict(_APACHE_ALONE if image is _APACHE and not node.places else image.defaults)
    if image is _APACHE and "log.dir" not in node.places:
        defaults.setdefault("log.dirs", "/tmp/kafka-logs")
    advertised = node.values.get("advertised.listeners")
    if image in (_APACHE, _CONFLUENT) and advertised and node.values.get("process.roles") != "controller":
        defaults["listeners"] = re.sub(r"://[^:]*:", "://0.0.0.0:", advertised)
    for key, value in defaults.items():
        if key not in node.places:
            node.set(key, value, _DEFAULT)
