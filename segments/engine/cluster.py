"""The sandbox within one run: the controller's view, and the logs of the running brokers, opened on demand."""

from collections.abc import Iterator
from dataclasses import replace

from segments.disk.broker_memory import ActiveMemory, LogMemory, Memory
from segments.disk.sandbox import BrokerState, PartitionState, SandboxState, TopicState
from segments.engine.context import RunContext
from segments.engine.log import Log, RunningBroker
from segments.errors import SegscopeError
from segments.format import names
from segments.format.checkpoints import encode_offset_checkpoint
from segments.policy.config.effective import LogConfig, broker_config, log_config


class SandboxCluster:
    """A sandbox's topics, brokers and open logs, as one run changes them."""

    def __init__(self, context: RunContext, state: SandboxState, memory: Memory) -> None:
        self.context = context
        self.journal = context.journal
        self.state = state
        self.memory = memory
        self._hosts: dict[int, RunningBroker] = {}
        self._logs: dict[tuple[int, str, int], Log] = {}
        self._configs: dict[tuple[int, str], LogConfig] = {}
        self._checkpoints: dict[int, dict[str, bytes]] = {}  # as each broker last wrote them

    def topic(self, name: str) -> TopicState:
        if topic := self.state.topic(name):
            return topic
        known = ", ".join(topic.name for topic in self.state.topics[:20])
        hint = f"The sandbox has: {known}." if known else "The sandbox has no topics yet."
        message = f"Topic {name!r} does not exist. {hint} Make one with `topics --create`."
        raise SegscopeError("unknown-topic", message, field="topic")

    def broker(self, broker_id: int) -> BrokerState:
        if broker := self.state.broker(broker_id):
            return broker
        known = ", ".join(str(broker.id) for broker in self.state.brokers)
        message = f"There is no broker {broker_id}. The sandbox has: {known}."
        raise SegscopeError("unknown-broker", message, field="broker")

    def running(self) -> list[int]:
        return [broker.id for broker in self.state.brokers if broker.running]

    def partition(self, topic: str, number: int) -> PartitionState:
        partitions = self.topic(topic).partitions
        if not 0 <= number < len(partitions):
            message = f"Topic {topic!r} has no partition {number}: it must be from 0 to {len(partitions) - 1}."
            raise SegscopeError("unknown-partition", message, field="partition")
        return partitions[number]

    def select(self, topic: str | None = None, number: int | None = None) -> Iterator[tuple[str, PartitionState]]:
        """Yield the topic name and state of one partition, of those of one topic, or of all."""
        topics = self.state.topics if topic is None else [self.topic(topic)]
        for chosen in topics:
            partitions = chosen.partitions if number is None else [self.partition(chosen.name, number)]
            for partition in partitions:
                yield chosen.name, partition

    def set_topic(self, topic: TopicState) -> None:
        others = [other for other in self.state.topics if other.name != topic.name]
        self.state = replace(self.state, topics=tuple(sorted([*others, topic], key=lambda topic: topic.name)))

    def set_broker(self, broker: BrokerState) -> None:
        brokers = tuple(broker if other.id == broker.id else other for other in self.state.brokers)
        self.state = replace(self.state, brokers=brokers)

    def config(self, broker_id: int, topic: str) -> LogConfig:
        if (broker_id, topic) not in self._configs:
            self._configs[broker_id, topic] = log_config(self.state.layers(broker_id, topic))
        return self._configs[broker_id, topic]

    def host(self, broker_id: int) -> RunningBroker:
        if broker_id not in self._hosts:
            memory = self.memory.brokers[str(broker_id)]
            self._hosts[broker_id] = RunningBroker(
                self.context, broker_id, memory, broker_config(self.state.layers(broker_id))
            )
            self._checkpoints.setdefault(broker_id, self._checkpoint_files(broker_id))
        return self._hosts[broker_id]

    def log(self, broker_id: int, topic: str, number: int) -> Log:
        if (broker_id, topic, number) not in self._logs:
            host = self.host(broker_id)
            memory = host.memory.logs[f"{topic}-{number}"]
            self._logs[broker_id, topic, number] = Log(host, topic, number, memory, self.config(broker_id, topic))
        return self._logs[broker_id, topic, number]

    def serves(self, broker_id: int, topic: str, number: int) -> bool:
        """Whether the broker runs, and has this replica in a log dir that is online."""
        memory = self.memory.brokers.get(str(broker_id))
        return memory is not None and f"{topic}-{number}" in memory.logs

    def logs_on(self, broker_id: int) -> list[Log]:
        folders = (name.rpartition("-") for name in self.host(broker_id).memory.logs)
        return [self.log(broker_id, topic, int(number)) for topic, _, number in folders]

    def online_log_dirs(self, broker_id: int) -> list[str]:
        offline = self.memory.brokers[str(broker_id)].offline_dirs
        return [log_dir for log_dir in self.broker(broker_id).log_dirs if log_dir not in offline]

    def replicas(self, topic: str, partition: PartitionState) -> list[Log]:
        """The partition's logs on running brokers, the leader's first."""
        brokers = sorted(partition.replicas, key=lambda broker: broker != partition.leader)
        number = partition.partition
        return [self.log(broker, topic, number) for broker in brokers if self.serves(broker, topic, number)]

    def in_sync(self, topic: str, partition: PartitionState) -> list[Log]:
        """The logs that a write goes to, the leader's first."""
        if partition.leader is None:
            waiting = " or ".join(map(str, partition.isr))
            message = f"{topic}-{partition.partition} has no leader. Start broker {waiting}, its last in-sync replica."
            raise SegscopeError("leader-not-available", message, field="partition")
        return [log for log in self.replicas(topic, partition) if log.host.id in partition.isr]

    def register(self, broker_id: int, topic: str, number: int, log_dir: str, base_offset: int = 0) -> Log:
        """Add a log to a broker, and return it. The caller gives it an active segment."""
        memory = LogMemory(log_dir, ActiveMemory(base_offset, 0, 0, 0, 0), flushed_at=self.context.clock)
        self.host(broker_id).memory.logs[f"{topic}-{number}"] = memory
        return self.log(broker_id, topic, number)

    def emptiest_log_dir(self, broker_id: int) -> str:
        """The log dir with the fewest partitions, whatever their bytes; the first listed of equals."""
        counts = dict.fromkeys(self.online_log_dirs(broker_id), 0)
        if len(counts) > 1:
            for memory in self.host(broker_id).memory.logs.values():
                counts[memory.log_dir] += 1
        return min(counts, key=counts.__getitem__)

    def create_log(self, broker_id: int, topic: TopicState, number: int) -> Log:
        log = self.register(broker_id, topic.name, number, self.emptiest_log_dir(broker_id))
        if log.folder.exists():
            raise SegscopeError("folder-exists", f"{log.folder} is in the way. Move it out of the log dir.")
        log.make_folder(topic.id)
        log.open_segment(0)
        log.save_epochs()
        return log

    def forget_log(self, log: Log) -> None:
        del log.host.memory.logs[log.folder.name], self._logs[log.host.id, log.topic, log.partition]

    def forget_broker(self, broker_id: int) -> None:
        """Drop all that a broker holds in memory, since its process has ended."""
        self._logs = {key: log for key, log in self._logs.items() if key[0] != broker_id}
        for known in (self._hosts, self._checkpoints):
            known.pop(broker_id, None)
        self.memory.brokers.pop(str(broker_id), None)

    def rewrite_checkpoints(self, broker_id: int) -> None:
        """Make the next `save` write all of a broker's checkpoints.

        Otherwise a checkpoint is written only when its numbers change, so that damage to it stays.
        """
        self._checkpoints[broker_id] = {}

    def save(self) -> None:
        for log in self._logs.values():
            log.save()
        for broker_id, written in self._checkpoints.items():
            for name, content in self._checkpoint_files(broker_id).items():
                if written.get(name) != content:
                    self.journal.replace(self.journal.root / name, content, self.context.clock)
                    written[name] = content
        self.state = replace(self.state, clock=self.context.clock)

    def _checkpoint_files(self, broker_id: int) -> dict[str, bytes]:
        files = {}
        for log_dir in self.online_log_dirs(broker_id):
            logs = {
                (topic, int(number)): memory
                for name, memory in self.memory.brokers[str(broker_id)].logs.items()
                if memory.log_dir == log_dir
                for topic, _, number in [name.rpartition("-")]
            }.items()
            for name, offsets in {
                names.RECOVERY_POINTS: {key: log.recovery_point for key, log in logs},
                names.HIGH_WATERMARKS: {key: log.log_end_offset for key, log in logs},
                names.LOG_START_OFFSETS: {key: log.log_start_offset for key, log in logs if log.start_is_checkpointed},
                names.CLEANER_OFFSETS: {key: log.cleaner_offset for key, log in logs if log.cleaner_offset is not None},
            }.items():
                files[f"{log_dir}/{name}"] = encode_offset_checkpoint(offsets)
        return files
