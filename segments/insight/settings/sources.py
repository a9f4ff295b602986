"""The settings in force in a cluster, each with its true source, from whatever is at hand.

A sandbox knows them all. A KRaft directory has the dynamic ones in its metadata log, and needs `server.properties`
for the rest. A ZooKeeper directory has none: its values are assumed until Kafka's own description is pasted.
"""

import re
from collections.abc import Mapping
from functools import cached_property

from segments.disk.inventory import Broker, Cluster, Partition
from segments.disk.metadata import MetadataView
from segments.errors import SegscopeError
from segments.format import names
from segments.insight.settings.pasted import Pasted, PastedTopic
from segments.payloads.secrets import BROKER, TOPIC, is_secret_config
from segments.policy.config import effective
from segments.policy.config.checks import check_broker_config, check_topic_config
from segments.policy.config.effective import BrokerConfig, Layers, LogConfig, Setting
from segments.policy.config.keys import BROKER_KEYS, TOPIC_KEYS
from segments.replay.metadata import ClusterImage
from segments.units import brokers_text

# Topics that Kafka makes itself, with the broker key that sets their segment size.
_COORDINATOR_TOPICS = {
    "__consumer_offsets": "offsets.topic.segment.bytes",
    "__transaction_state": "transaction.state.log.segment.bytes",
}
# Topics that Schema Registry, Kafka Connect, ksqlDB and Kafka make with settings of their own.
_COMPACTED_TOPIC = re.compile(r"_schemas|(.*[._-])?connect([._-].*)?[._-](configs?|offsets?|status|statuses)")
_ENDLESS_TOPIC = re.compile(r"__share_group_state|__remote_log_metadata|_confluent-ksql-.*_command_topic")
_RETENTION_KEYS = ("cleanup.policy", "retention.bytes", "retention.ms")
_PASTE = "The output of kafka-configs.sh --describe or kafka-topics.sh --describe can supply them (--settings FILE)."


class Settings(MetadataView):
    """The settings in force in one cluster.

    `what_if` changes settings for every topic, in memory only. A broker key there changes every broker's.

    Where a method is given no broker, it answers for the first one at hand, as Kafka's tools answer for any one.
    """

    def __init__(
        self,
        cluster: Cluster,
        pasted: Pasted | None = None,
        what_if: Mapping[str, str] | None = None,
        *,
        show_secrets: bool = False,
    ) -> None:
        super().__init__(cluster)
        self.pasted = pasted or Pasted()
        self.what_if = dict(what_if or {})
        self._show_secrets = show_secrets
        self._topic_what_if, self._broker_what_if = _checked(self.what_if) if what_if else ({}, {})
        self._beneath: dict[int | Broker | None, Layers] = {}
        self._layers: dict[tuple[str, int | Broker | None], Layers] = {}
        self._log_configs: dict[object, LogConfig] = {}
        self._broker_configs: dict[Broker | None, BrokerConfig] = {}

    @property
    def broker_ids(self) -> list[int]:
        """The ids of the brokers at hand, and of those that the cluster's records or the pasted text name."""
        state, at_hand = self.cluster.sandbox_state, {broker.id for broker in self.cluster.brokers}
        recorded = [broker.id for broker in state.brokers] if state else (self.image_of() or ClusterImage()).brokers
        return sorted(id for id in {*at_hand, *recorded, *self.pasted.brokers} if id is not None)

    def absent_brokers(self, topic: str | None = None) -> str | None:
        """A note on the brokers that hold replicas, of one topic or of any, and are not under the given paths."""
        recorded = image.topics if (image := self.image_of(topic)) else self.pasted.topics
        topics = (each for name, each in recorded.items() if topic in (None, name))
        holders = {broker for each in topics for state in each.partitions.values() for broker in state.replicas}
        at_hand = {broker.id for broker in self.cluster.brokers}
        if None in at_hand or not (absent := sorted(holders - at_hand)):
            return None
        return f"The replicas on {brokers_text(absent)} are not under the given paths, and are left out."

    def check_broker(self, broker: int) -> int:
        if broker not in self.broker_ids:
            known = ", ".join(map(str, self.broker_ids)) or "none"
            raise SegscopeError("unknown-broker", f"There is no broker {broker}. The known ones: {known}.")
        return broker

    def cluster_defaults(self) -> dict[str, Setting]:
        """The dynamic defaults of all brokers, and nothing beneath them."""
        values = self.broker_layers().cluster
        found = self._masked(BROKER, effective.broker_settings(Layers(cluster=values))).items()
        return {name: setting._replace(origins=setting.origins[:1]) for name, setting in found if name in values}

    def of_topic(self, topic: str, broker: Broker | int | None = None) -> dict[str, Setting]:
        return self._masked(TOPIC, effective.topic_settings(self.layers(topic, broker)))

    def of_broker(self, broker: Broker | int | None = None) -> dict[str, Setting]:
        return self._masked(BROKER, effective.broker_settings(self.broker_layers(broker)))

    def _masked(self, resource_type: int, settings: dict[str, Setting]) -> dict[str, Setting]:
        """The settings as Kafka describes them: a secret's value is None, and that of each origin is `null`."""
        for name, setting in settings.items():
            if not self._show_secrets and is_secret_config(resource_type, name):
                origins = tuple(origin._replace(value="null") for origin in setting.origins)
                settings[name] = setting._replace(value=None, origins=origins)
        return settings

    def in_force(self, topic: str | None, broker: int | None) -> dict[str, Setting]:
        """The settings that apply to the topic, or with None to the broker. The metadata log has no topic settings."""
        if topic == names.METADATA_TOPIC:
            return {name: each for name, each in self.of_broker(broker).items() if name.startswith("metadata.")}
        return self.of_topic(topic, broker) if topic else self.of_broker(broker)

    def log_config(self, topic: str, broker: Broker | None = None) -> LogConfig:
        """A topic's typed settings. It is cheap to ask often: topics with equal settings share one answer."""
        layers = self.layers(topic, broker)
        key = broker, *layers.topic.items(), None, *layers.guessed.items()
        if key not in self._log_configs:
            self._log_configs[key] = effective.log_config(layers)
        return self._log_configs[key]

    def broker_config(self, broker: Broker | None = None) -> BrokerConfig:
        if broker not in self._broker_configs:
            self._broker_configs[broker] = effective.broker_config(self.broker_layers(broker))
        return self._broker_configs[broker]

    def is_compacted(self, partition: Partition) -> bool:
        """Whether compaction may have removed records: the policy says so, or the cleaner has been there before."""
        config = self.log_config(partition.topic, partition.log_dir.broker)
        return config.compact or partition.checkpointed(names.CLEANER_OFFSETS) is not None

    def is_assumed(self, topic: str, broker: Broker | None = None) -> bool:
        """Whether the topic's own settings are unknown, or a provider's, so that its retention could be anything."""
        layers = self.layers(topic, broker)
        if layers.dynamic_unknown or not any(map(layers.is_provided, _RETENTION_KEYS)):
            return layers.dynamic_unknown
        settings = effective.topic_settings(layers)
        return any(settings[name].source == "assumed" for name in _RETENTION_KEYS)

    def caveat(self, topic: str | None = None, broker: Broker | int | None = None) -> str | None:
        """Why some values are assumed, and how to supply them."""
        layers, metadata = self.layers(topic, broker) if topic else self.broker_layers(broker), self.metadata_of()
        if layers.dynamic_unknown:
            zookeeper = any(each.kraft is False for each in self.cluster.brokers)
            cause = "The metadata at hand does not know every topic here" if metadata else "No metadata is at hand"
            cause = "ZooKeeper clusters keep no topic settings on disk" if zookeeper else cause
            basis = "Kafka's defaults" if layers.static_unknown else "server.properties"
            return f"{cause}, so the values are assumed from {basis}. {_PASTE}"
        if metadata and metadata.problems and not metadata.complete:
            return f"The metadata is incomplete, so some changes may be missing: {metadata.problems[0]}."
        if layers.provided:
            return (
                f"{layers.why_provided}, so Kafka's default is assumed. The broker's log from its start, or its "
                "kafka-configs.sh --describe --all, can supply it (--settings FILE)."
            )
        if topic in self.pasted.topics and self._recorded(topic or "") is not None:
            return "For the topics that the cluster's own records know, those win over the pasted settings."
        if layers.static_unknown:
            return (
                "No server.properties is at hand, so Kafka's defaults are assumed. Give that file, or the container's "
                "variables, as a PATH too."
            )
        return None

    def layers(self, topic: str, broker: Broker | int | None = None) -> Layers:
        if (topic, broker) not in self._layers:
            self._layers[topic, broker] = self._read_layers(topic, broker)
        return self._layers[topic, broker]

    def _read_layers(self, topic: str, broker: Broker | int | None) -> Layers:
        beneath = self.broker_layers(broker)
        pasted = self.pasted.topics.get(topic, PastedTopic())
        own = self._recorded(topic)
        if own is None and pasted.has_settings:
            own = pasted.own if pasted.own is not None else _own_among(pasted.listed or {}, beneath)
        return beneath._replace(
            topic={**(own or {}), **self._topic_what_if},
            guessed=self._guess(topic, beneath) if own is None else _inherited(pasted, beneath),
            dynamic_unknown=own is None,
            static_unknown=beneath.static_unknown and not pasted.complete,
        )

    def broker_layers(self, broker: Broker | int | None = None) -> Layers:
        if broker not in self._beneath:
            self._beneath[broker] = self._read_broker_layers(broker)
        return self._beneath[broker]

    def _read_broker_layers(self, wanted: Broker | int | None) -> Layers:
        if isinstance(wanted, Broker):
            broker: Broker | None = wanted
        else:
            candidates = [each for each in self.cluster.brokers if wanted in (None, each.id)]
            broker = min(candidates, key=lambda each: (_is_controller_only(each), not each.config), default=None)
        broker_id = broker.id if broker else wanted
        number = broker_id if isinstance(broker_id, int) else -1

        if state := self.cluster.sandbox_state:
            own = state.broker(number)
            layers = Layers(
                broker=own.configs if own else {}, cluster=state.cluster_configs, static=state.static_configs
            )
        else:
            pasted, image = self.pasted, self.image_of()
            config, told = broker.config if broker else None, pasted.running_with.get(number, {})
            static = config.values if config else pasted.static | (broker.overrides if broker else {})
            layers = Layers(
                broker=image.broker_configs(number) if image else pasted.brokers.get(number, pasted.any_broker),
                cluster=image.cluster_configs() if image else pasted.cluster,
                static={name: value for name, value in (static | told).items() if value is not None},
                dynamic_unknown=image is None and number not in pasted.brokers,
                static_unknown=config is None,
                provided=config.provided - told.keys() if config else (),
                why_provided=config.why_provided if config else "",
                kafka_3=(image.runs_kafka_4(number) if image else not broker or broker.kraft) is False,
            )
        dynamic = {name: value for name, value in self._broker_what_if.items() if BROKER_KEYS[name].dynamic}
        fixed = {name: value for name, value in self._broker_what_if.items() if name not in dynamic}
        provided = {name for name in layers.provided if name in BROKER_KEYS and name not in fixed}
        return layers._replace(
            broker={**layers.broker, **dynamic}, static={**layers.static, **fixed}, provided=provided
        )

    def _recorded(self, topic: str) -> Mapping[str, str] | None:
        if self.cluster.sandbox_state:
            return self._sandbox_topics.get(topic, {})
        return image.topic_configs(topic) if (image := self.image_of()) and topic in image.topics else None

    @cached_property
    def _sandbox_topics(self) -> dict[str, dict[str, str]]:
        state = self.cluster.sandbox_state
        return {topic.name: topic.configs for topic in state.topics} if state else {}

    @cached_property
    def _cleaned_topics(self) -> set[str]:
        checkpoints = (log_dir.checkpoint(names.CLEANER_OFFSETS) for log_dir in self.cluster.log_dirs)
        return {topic for checkpoint in checkpoints for topic, _ in checkpoint}

    def _guess(self, topic: str, beneath: Layers) -> dict[str, str]:
        """The settings that a topic's name or the cleaner's checkpoint hint at.

        To assume `delete` for a topic that is plainly compacted would announce the loss of all its data.
        """
        if size_key := _COORDINATOR_TOPICS.get(topic):
            key = BROKER_KEYS[size_key]
            size = key.normalise(beneath.static.get(size_key, "")) or key.default
            return {"cleanup.policy": "compact", "segment.bytes": str(size)}
        if _COMPACTED_TOPIC.fullmatch(topic) or topic in self._cleaned_topics:
            return {"cleanup.policy": "compact"}
        return {"retention.ms": "-1"} if _ENDLESS_TOPIC.fullmatch(topic) else {}


def _checked(what_if: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The checked what-if settings: those for topics, and those for brokers."""
    brokers = {name: value for name, value in what_if.items() if name in BROKER_KEYS and name not in TOPIC_KEYS}
    topics = {name: value for name, value in what_if.items() if name not in brokers}
    return check_topic_config(topics), check_broker_config(brokers, dynamic=False)


def _is_controller_only(broker: Broker) -> bool:
    return bool(broker.config and broker.config.properties.get("process.roles") == "controller")


def _own_among(listed: Mapping[str, str], beneath: Layers) -> dict[str, str]:
    """The topic's own settings among those that kafka-topics.sh lists, which include its broker's."""
    inherited = effective.topic_settings(beneath._replace(dynamic_unknown=False, static_unknown=False))
    from_broker = {(name, setting.value) for name, setting in inherited.items() if setting.source != "default"}
    return {name: value for name, value in listed.items() if (name, value) not in from_broker}


def _inherited(pasted: PastedTopic, beneath: Layers) -> dict[str, str]:
    """The settings that kafka-topics.sh lists and kafka-configs.sh does not. They come from the broker."""
    if pasted.own is None or not pasted.listed:
        return {}
    unexplained = _own_among(pasted.listed, beneath)
    return {name: value for name, value in unexplained.items() if name not in pasted.own and name in TOPIC_KEYS}
