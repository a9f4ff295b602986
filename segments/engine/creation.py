"""Making a sandbox: empty, from a real `server.properties`, or as a copy of real partitions."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from segments import units
from segments.disk import inventory
from segments.disk import sandbox as stored
from segments.disk.broker_memory import BrokerMemory, Memory
from segments.disk.files import parse_file
from segments.disk.sandbox import BrokerState, SandboxRun, SandboxState
from segments.disk.sandbox_root import is_sandbox
from segments.engine import journal, store
from segments.engine.cluster import SandboxCluster
from segments.engine.copying import CopySource
from segments.engine.jobs import LATEST_TIME
from segments.engine.options import check_range
from segments.engine.topics import as_texts, new_id, refuse_without_effect, why_without_effect
from segments.errors import SegscopeError
from segments.format import names
from segments.format.properties import encode_meta_properties, parse_properties, to_list
from segments.insight.settings.pasted import Pasted
from segments.policy.config.checks import check_broker_config, check_server_properties
from segments.progress import Progress
from segments.units import wall_clock

MAX_BROKERS = 100
MAX_LOG_DIRS = 32
DEFAULT_LOG_DIR = "kafka-logs"
# A mistyped topic should be an error, unless the settings ask for Kafka's default.
_OWN_SETTINGS = {"auto.create.topics.enable": "false"}


def create_sandbox(
    path: Path | str,
    *,
    brokers: int = 1,
    log_dirs: int | None = None,
    clock: int | None = None,
    settings: Mapping[str, object] | None = None,
    server_properties: Path | None = None,
    copy: Path | inventory.Cluster | None = None,
    topic: str | None = None,
    pasted: Pasted | None = None,
    progress: Progress | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> SandboxRun:
    """Make a sandbox, and return the first run of its history.

    `path` must be new or empty. Brokers are numbered from 1, and `log_dirs` is how many each has.

    `settings` are broker keys, on top of those in `server_properties`. `copy` names real data to start from, which
    `topic` narrows; `pasted` has the settings that its files lack.

    The clock starts at the wall's time, unless `clock` gives another.
    """
    check_range("brokers", brokers, 1, MAX_BROKERS)
    check_range("log_dirs", log_dirs, 1, MAX_LOG_DIRS)
    check_range("clock", clock, 0, LATEST_TIME)
    root = Path(path).resolve()
    source = None if copy is None else CopySource(copy, topic, root, pasted)
    read, folders, notes = _read_properties(server_properties) if server_properties else ({}, [], [])
    own = check_broker_config(as_texts(settings), dynamic=False)
    refuse_without_effect(own)
    inherited = source.static_configs if source and not server_properties else {}
    static = check_broker_config({**inherited, **_OWN_SETTINGS, **read, **own}, dynamic=False)
    if log_dirs or not folders:
        count = log_dirs or 1
        folders = [DEFAULT_LOG_DIR] if count == 1 else [f"{DEFAULT_LOG_DIR}{n}" for n in range(1, count + 1)]
    if clock is None:
        clock = source.clock if source else wall_clock()
    state = SandboxState(
        cluster_id=new_id(),
        clock=clock,
        brokers=tuple(BrokerState(n, tuple(f"broker-{n}/{name}" for name in folders)) for n in range(1, brokers + 1)),
        static_configs=static,
        cluster_configs=source.cluster_configs if source else {},
        copied_from=source.origin if source else None,
    )

    def action(run: store.AtomicRun) -> str:
        for note in notes:
            run.context.note("config", note, "server.properties")
        _format(run.cluster)
        copied = source.copy_into(run.cluster) if source else ""
        return f"Made a sandbox with {units.plural(brokers, 'broker')}{copied}."

    _refuse_place(root)
    made = not root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        with store.locked(root):
            _require_empty(root)
            if state.holds_real_data:
                journal.make_private(root)
            arguments = {"brokers": brokers, "log_dirs": len(folders), "settings": static}
            return store.AtomicRun(root, state, Memory(), "sandbox", arguments, progress, cancelled).run(action)
    except BaseException:
        if made:
            with contextlib.suppress(OSError):
                root.rmdir()
        raise


def _read_properties(path: Path) -> tuple[dict[str, str], list[str], list[str]]:
    """The storage settings, a folder name for each of its log dirs, and what the user should know."""
    properties = parse_file(path, parse_properties, follow=True)
    values = check_server_properties(properties.values)
    notes = [f"{path.name}, line {note.line}: {note.message}." for note in properties.notes]
    folders: list[str] = []
    for place in to_list(properties.get("log.dirs") or properties.get("log.dir"))[:MAX_LOG_DIRS]:
        name = re.sub(r"[^A-Za-z0-9_-]", "", re.split(r"[/\\]", place.rstrip("/\\"))[-1])[:60] or DEFAULT_LOG_DIR
        # A name that ends in a number after a dash would read as a partition.
        name = re.sub(r"-(?=[0-9]+$)", "_", name)
        while name in folders:
            name += f"_{len(folders) + 1}"
        folders.append(name)
        notes.append(f"The log dir {place} is not touched. Each broker gets {name} inside the sandbox in its place.")
    for name in values:
        if (why := why_without_effect(name)) and not name.startswith("log.dir"):
            notes.append(f"{name} is left out: {why}.")
    return {name: value for name, value in values.items() if not why_without_effect(name)}, folders, notes


def _refuse_place(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise SegscopeError("not-empty", f"{root} is a file. A sandbox needs a new or empty folder.", field="path")
    for parent in root.parents[:2]:
        if any((parent / name).exists() for name in (names.META_PROPERTIES, names.RECOVERY_POINTS)):
            message = f"{root} lies in the log dir {parent}, where a foreign folder stops the broker."
            raise SegscopeError("inside-log-dir", message, field="path")


def _require_empty(root: Path) -> None:
    if is_sandbox(root):
        raise SegscopeError("sandbox-exists", f"{root} is a sandbox already. Choose a new folder.", field="path")
    if stored.is_being_written(root):  # an earlier try was killed
        journal.undo(root, 0)
        journal.discard(root)
    if os.listdir(root):
        raise SegscopeError("not-empty", f"{root} is not empty. A sandbox needs a new or empty folder.", field="path")


def _format(cluster: SandboxCluster) -> None:
    files, now = cluster.journal, cluster.context.clock
    for broker in cluster.state.brokers:
        files.make_folder(files.root / f"broker-{broker.id}")
        for log_dir in broker.log_dirs:
            files.make_folder(files.root / log_dir)
            identity = encode_meta_properties(cluster.state.cluster_id, broker.id, new_id())
            files.replace(files.root / log_dir / names.META_PROPERTIES, identity, now)
        cluster.memory.brokers[str(broker.id)] = BrokerMemory(now, now)
        cluster.rewrite_checkpoints(broker.id)
