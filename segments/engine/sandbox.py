"""The engine's front door, for the commands, the Lab and the scenarios alike.

    create_sandbox(path, brokers=3, clock=...)            # in `creation`
    with open_sandbox(path, progress=..., cancelled=...) as box:
        box.create_topic("orders", partitions=3, configs={"segment.bytes": "10000"})
        run = box.produce("orders", [ProducerRecord(b"key", b"value")], ProducerOptions(codec="zstd"))
        box.advance_clock(8 * 86_400_000)

Each operation returns a `SandboxRun`, which also stays in the history. A bad value raises `SegscopeError`, with
the parameter or the setting as its `field`, and changes nothing.
"""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import length_hint
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from segments.disk import sandbox as stored
from segments.disk.archive.places import refuse_writing
from segments.disk.sandbox import SandboxRun, SandboxState
from segments.disk.sandbox_root import STATE_FILE, enclosing_sandbox
from segments.disk.stored import read_stored, to_stored
from segments.engine import brokers, jobs, producer, retention, store, topics, transactions
from segments.engine.cleaner import rounds
from segments.engine.cluster import SandboxCluster
from segments.engine.journal import make_private
from segments.engine.options import ProducerOptions
from segments.engine.perf.workload import OnWindow, PerfTest, Workload
from segments.engine.producer import ProducerRecord, Sender
from segments.engine.store import AtomicRun
from segments.errors import SegscopeError
from segments.insight.retention.report import SegmentVerdict
from segments.progress import Progress

PERF_OPTIONS = ProducerOptions(idempotent=True, client_id="perf-producer-client")
_P = ParamSpec("_P")


def find_sandbox(path: Path) -> Path:
    refuse_writing(path)
    root = enclosing_sandbox(path) if path.exists() else None
    if root is None:
        problem = "is not a sandbox, and Segscope writes nowhere else" if path.exists() else "does not exist"
        advice = "Make one with `segscope sandbox DIR`; `--copy PATH` fills it with real data."
        raise SegscopeError("not-a-sandbox", f"{path} {problem}. {advice}", field="path")
    return root.resolve()


@contextlib.contextmanager
def open_sandbox(
    path: Path | str, *, progress: Progress | None = None, cancelled: Callable[[], bool] | None = None
) -> Iterator["Sandbox"]:
    """Open a sandbox for writing. Raises the error `busy` if another writer holds its lock."""
    root = find_sandbox(Path(path))
    with store.locked(root):
        store.recover(root)
        yield Sandbox(root, progress, cancelled)


def settle(root: Path) -> None:
    """For readers: recover from a killed command first, unless a live one is at work or the folder is read-only."""
    if stored.is_being_written(root):
        with contextlib.suppress(SegscopeError, OSError), open_sandbox(root):
            pass


def _operation(
    name: str, function: Callable[Concatenate[SandboxCluster, _P], str]
) -> Callable[Concatenate["Sandbox", _P], SandboxRun]:
    """A method of `Sandbox` that runs `function`, which changes the cluster and returns a summary.

    The history stores the arguments under the names of the function's parameters, so those must not change.
    """

    def method(box: "Sandbox", /, *args: _P.args, **kwargs: _P.kwargs) -> SandboxRun:
        call = inspect.signature(function).bind(None, *args, **kwargs)
        call.apply_defaults()
        del call.arguments["cluster"]
        return box._run(name, lambda run: function(run.cluster, *args, **kwargs), **call.arguments)

    return method


class Sandbox:
    """An open sandbox, with a method for each operation. Get one from `open_sandbox`."""

    create_topic = _operation("create-topic", topics.create)
    alter_topic = _operation("alter-topic", topics.alter)
    delete_topic = _operation("delete-topic", topics.delete)
    alter_broker = _operation("alter-broker", topics.alter_broker)
    roll = _operation("roll", topics.roll)
    compact = _operation("compact", rounds.compact)
    end_transaction = _operation("end-transaction", transactions.end_open)
    abort_hanging = _operation("abort-transaction", transactions.abort_hanging)
    advance_clock = _operation("clock", jobs.move_clock)
    broker = _operation("broker", brokers.act)

    def __init__(self, root: Path, progress: Progress | None, cancelled: Callable[[], bool] | None) -> None:
        self.root = root
        self._watchers = progress, cancelled

    @property
    def state(self) -> SandboxState:
        return stored.read_state(self.root)

    def produce(
        self,
        topic: str,
        records: Iterable[ProducerRecord | None],
        options: ProducerOptions | None = None,
        *,
        origin: str | None = None,
        total: int | None = None,
    ) -> SandboxRun:
        """Write the records. A None among them sends and acknowledges all before it: for input that pauses.

        `origin` names the file or pipe that they come from. They may be real, so the sandbox becomes private.
        `total` is their number, for the progress bar.
        """
        chosen, total = options or ProducerOptions(), total or length_hint(records) or None

        def incoming(run: AtomicRun) -> Iterator[ProducerRecord | None]:
            for record in records:
                if record:
                    _mark_as_real(run, origin)
                yield record

        def action(run: AtomicRun) -> str:
            return producer.produce(_sender(run, topic, chosen), incoming(run), total, run.commit)

        return self._run("produce", action, topic=topic, **_non_default(chosen))

    def perf(
        self,
        topic: str,
        num_records: int,
        record_size: int,
        throughput: float = -1,
        options: ProducerOptions = PERF_OPTIONS,
        *,
        partition: int | None = None,
        workload: Workload | None = None,
        window: OnWindow | None = None,
        window_seconds: float = 5,
        origin: str | None = None,
    ) -> SandboxRun:
        """Run the producer performance test. `origin` names the file that its payloads come from, as in `produce`.

        `window` hears of the records acknowledged since its last call, every `window_seconds`.
        """

        def action(run: AtomicRun) -> str:
            sender = _sender(run, topic, options)
            test = PerfTest(sender, num_records, record_size, throughput, partition, workload or Workload())
            _mark_as_real(run, origin)
            return test.run(run.commit, window, window_seconds)

        shape = {"num_records": num_records, "record_size": record_size, "throughput": throughput}
        return self._run("perf", action, topic=topic, partition=partition, **shape, **_non_default(options))

    def retention(
        self, topic: str | None = None, on_verdict: Callable[[SegmentVerdict], object] | None = None
    ) -> SandboxRun:
        return self._run("retention", lambda run: retention.check(run.cluster, topic, on_verdict), topic=topic)

    def delete_records(self, requests: list[tuple[str, int | None, int]]) -> SandboxRun:
        named = [dict(zip(("topic", "partition", "offset"), request, strict=True)) for request in requests]
        arguments = named[0] if len(named) == 1 else {"partitions": named}
        return self._run("delete-records", lambda run: retention.delete_records(run.cluster, requests), **arguments)

    def change_files(self, operation: str, change: Callable[[], str], **arguments: Any) -> SandboxRun:
        """Record a change that is made behind the brokers' backs, such as damage. `change` returns its summary."""

        def action(run: AtomicRun) -> str:
            before = self._files(run.cluster)
            summary = change()
            after = self._files(run.cluster)
            for path in before.keys() | after.keys():
                if before.get(path) != after.get(path):
                    run.journal.sizes_before[run.journal.relative(path)] = before[path][0] if path in before else None
            return summary

        return self._run(operation, action, **arguments)

    def _files(self, cluster: SandboxCluster) -> dict[Path, tuple[int, int, int]]:
        log_dirs = (self.root / name for broker in cluster.state.brokers for name in broker.log_dirs)
        paths = (Path(folder, name) for log_dir in log_dirs for folder, _, names in os.walk(log_dir) for name in names)
        return {path: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path in paths for s in [path.lstat()]}

    def _run(self, operation: str, action: Callable[[AtomicRun], str], /, **arguments: Any) -> SandboxRun:
        state, memory = store.load(self.root)
        store.refuse_live_broker(self.root, state)
        if state.holds_real_data:
            make_private(self.root)  # An earlier release may have made it.
        given = {name: value for name, value in arguments.items() if value not in (None, (), [], {})}
        if "configs" in given:
            given["configs"] = topics.as_texts(given["configs"])
        return AtomicRun(self.root, state, memory, operation, given, *self._watchers).run(action)


def _non_default(options: ProducerOptions) -> dict[str, object]:
    usual = vars(ProducerOptions())
    return {name: value for name, value in vars(options).items() if value != usual[name]}


def _mark_as_real(run: AtomicRun, origin: str | None) -> None:
    """Store that the sandbox holds real data, before any of it is written. Taking the run back leaves the mark."""
    if origin is None or run.cluster.state.holds_real_data:
        return
    make_private(run.root)
    path = run.root / STATE_FILE
    run.journal.publish(path, to_stored(read_stored(path, stored.VERSION) | {"copied_from": origin}).encode())
    run.cluster.state = replace(run.cluster.state, copied_from=origin)


def _sender(run: AtomicRun, topic: str, options: ProducerOptions) -> Sender:
    if not run.cluster.state.topic(topic):
        topics.auto_create(run.cluster, topic)
    sender = Sender(run.cluster, topic, options)
    run.produced = sender.produced
    return sender
