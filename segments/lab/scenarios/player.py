"""Playing a scenario in a sandbox of its own.

`scenario.json` in that sandbox says how far it has got. Stepping back plays the earlier steps again from nothing, at
the same clock, which gives the same logs.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from segments.disk.discovery import discover
from segments.disk.sandbox import SandboxRun, read_run, run_ids
from segments.disk.stored import from_stored, read_stored, to_stored
from segments.engine.creation import create_sandbox
from segments.engine.sandbox import Sandbox, open_sandbox
from segments.errors import FormatError, SegscopeError
from segments.lab.scenarios import classic, deleted_topic, full_disk, storage, trouble
from segments.lab.scenarios.exhibit import Exhibit, exhibit_of
from segments.lab.scenarios.outcome import StepOutcome, first_replica, log_shape
from segments.lab.scenarios.steps import Scenario, ScenarioStep
from segments.progress import Progress
from segments.units import DAY, wall_clock

VERSION = 2
BOOKMARK_FILE = "scenario.json"
_SET_UP_RUNS = (1, 2)  # they make the sandbox and its topic
_HASHED_BYTES = 1 << 16  # of each file

SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        storage.ROLL,
        storage.SPARSE_INDEX,
        storage.RETENTION,
        storage.QUIET_PARTITION,
        storage.FUTURE_TIMESTAMP,
        storage.COMPACTION,
        trouble.CRASH,
        trouble.FLIPPED_BIT,
        trouble.HANGING_TRANSACTION,
        trouble.LAGGING_REPLICA,
        full_disk.FULL_DISK,
        deleted_topic.DELETED_TOPIC,
        classic.CLASSIC,
    )
}


@dataclass(frozen=True)
class Bookmark:
    """How far the scenario in a sandbox has been played. It is stored as `scenario.json`."""

    name: str
    clock: int  # at the start
    runs: tuple[tuple[int, ...], ...] = ()  # the ids of each step's runs
    finished: bool = True  # False while a step is under way, or if it was interrupted
    observed: tuple[str, ...] = ()  # each step's figures, in words; empty for one that ran after a change by hand
    files: str | None = None  # a hash of the log dirs as the scenario alone would have left them

    @property
    def step(self) -> int:
        return len(self.runs)


class HandChanges(NamedTuple):
    """What was done in a scenario's sandbox besides its finished steps."""

    runs: list[int]  # newest first; none if only files were changed, by another program


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        message = f"There is no scenario {name!r}. Choose from: {', '.join(SCENARIOS)}."
        raise SegscopeError("unknown-scenario", message, field="scenario")
    return SCENARIOS[name]


def read_bookmark(root: Path) -> Bookmark | None:
    path = root / BOOKMARK_FILE
    if not os.path.isfile(path):
        return None
    bookmark = from_stored(Bookmark, read_stored(path, VERSION), path)
    if bookmark.step > len(find_scenario(bookmark.name).steps):
        raise FormatError(f"the scenario {bookmark.name} has no step {bookmark.step}", path=str(path))
    # Version 1 kept no figures.
    return replace(bookmark, observed=(*bookmark.observed, *[""] * bookmark.step)[: bookmark.step])


def runs_of(root: Path, bookmark: Bookmark, step: int) -> list[SandboxRun]:
    """The runs that a step made. Steps count from 1."""
    return [read_run(root, run_id) for run_id in bookmark.runs[step - 1]]


def exhibit(root: Path, bookmark: Bookmark) -> Exhibit | None:
    """The listing and the dumps, if the scenario shows them and its partition is there."""
    scenario = find_scenario(bookmark.name)
    log = first_replica(root, scenario.topic) if scenario.has_exhibit and bookmark.step else None
    return exhibit_of(log) if log else None


def hand_changes(root: Path, bookmark: Bookmark) -> HandChanges | None:
    """None if the sandbox holds what the finished steps made, and nothing else."""
    own = {*_SET_UP_RUNS, *(run_id for ids in bookmark.runs for run_id in ids)}
    others = [run_id for run_id in run_ids(root) if run_id not in own]
    return HandChanges(others) if others or bookmark.files not in (None, _hash_files(root)) else None


def starts_over(bookmark: Bookmark, step: int) -> bool:
    """Whether the way to this step leads through a new sandbox."""
    return step <= bookmark.step or not bookmark.finished


def play(root: Path, name: str, step: int | None = None) -> Bookmark:
    """Make a new sandbox, and play the scenario up to `step`, or to its end."""
    scenario = find_scenario(name)
    last = checked_step(scenario, step)
    _begin(root, scenario, wall_clock() // DAY * DAY)
    return go_to(root, name, last)


def go_to(
    root: Path,
    name: str,
    step: int,
    *,
    afresh: bool = False,
    progress: Progress | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Bookmark:
    """Play forwards or back to a step. Going back, or `afresh`, discards whatever else was done in the sandbox."""
    scenario, bookmark = find_scenario(name), read_bookmark(root)
    checked_step(scenario, step)
    if bookmark is None or bookmark.name != name:
        bookmark = _begin(root, scenario, wall_clock() // DAY * DAY)
    elif step == bookmark.step and bookmark.finished and not hand_changes(root, bookmark):
        return bookmark
    elif afresh or starts_over(bookmark, step):
        with open_sandbox(root):
            shutil.rmtree(root)
        bookmark = _begin(root, scenario, bookmark.clock)
    with open_sandbox(root, progress=progress, cancelled=cancelled) as box:
        for each in scenario.steps[bookmark.step : step]:
            bookmark = _play_step(box, scenario, each, bookmark)
    return bookmark


def checked_step(scenario: Scenario, step: int | None) -> int:
    last = len(scenario.steps)
    if step is not None and not 1 <= step <= last:
        raise SegscopeError("invalid-value", f"{scenario.name} has steps 1 to {last}, not {step}.", field="step")
    return step or last


def _begin(root: Path, scenario: Scenario, clock: int) -> Bookmark:
    create_sandbox(root, brokers=scenario.brokers, clock=clock)
    with open_sandbox(root) as box:
        _write(box, Bookmark(scenario.name, clock, finished=False))
        box.create_topic(scenario.topic, assignment=[[*range(1, scenario.brokers + 1)]], configs=scenario.configs)
        return _write(box, Bookmark(scenario.name, clock))


def _play_step(box: Sandbox, scenario: Scenario, step: ScenarioStep, bookmark: Bookmark) -> Bookmark:
    root = box.root
    by_hand, earlier, before = hand_changes(root, bookmark), set(run_ids(root)), log_shape(root, scenario.topic)
    _write(box, replace(bookmark, finished=False))
    try:
        step.act(box)
    except Exception as error:
        if set(run_ids(root)) == earlier:
            _write(box, bookmark)
        if by_hand is None:
            raise
        # A step counts on what the earlier ones made, so after a change by hand it can fail in any way.
        cause = f" {error.message}" if isinstance(error, SegscopeError) else ""
        message = f"Step {bookmark.step + 1} no longer applies, because this sandbox was changed by hand.{cause}"
        raise SegscopeError("step-does-not-apply", message, field="step") from error
    runs = [read_run(root, run_id) for run_id in sorted(set(run_ids(root)) - earlier)]
    if any(run.status == "cancelled" for run in runs):
        raise SegscopeError("cancelled", f"Step {bookmark.step + 1} was cancelled.", field="step")
    observed, files = "", bookmark.files
    if by_hand is None:
        outcome = StepOutcome(
            runs, before, log_shape(root, scenario.topic), discover([root]).one_cluster(), scenario.topic
        )
        observed, files = step.observe(outcome) if step.observe else "", _hash_files(root)
    ids = (*bookmark.runs, tuple(run.id for run in runs))
    return _write(box, replace(bookmark, runs=ids, observed=(*bookmark.observed, observed), files=files))


def _hash_files(root: Path) -> str:
    """A hash of each file's name, size, time and first bytes. It survives `cp -Rp`."""
    digest = hashlib.sha256()
    for path in sorted(path for path in root.glob("broker-*/**/*") if path.is_file()):
        status = path.stat()
        with path.open("rb") as file:
            digest.update(ascii((str(path.relative_to(root)), status.st_size, int(status.st_mtime))).encode())
            digest.update(file.read(_HASHED_BYTES))
    return digest.hexdigest()


def _write(box: Sandbox, bookmark: Bookmark) -> Bookmark:
    draft = box.root / f"{BOOKMARK_FILE}.tmp"
    draft.touch(box.root.stat().st_mode & 0o666)  # as private as the sandbox
    draft.write_text(to_stored({"version": VERSION, **vars(bookmark)}))
    draft.replace(box.root / BOOKMARK_FILE)
    return bookmark
