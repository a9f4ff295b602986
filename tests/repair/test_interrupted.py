"""Killed at any write, or out of room: nothing is lost, and a broker loses no more than it would have before."""

import itertools
import resource
import signal
import subprocess
import sys

import pytest

from segments.disk.discovery import discover
from segments.doctor.forecast.run import forecast_broker
from segments.doctor.plan.run import make_plan
from segments.errors import SegscopeError
from segments.format.names import RECOVERY_POINTS
from segments.repair import run
from tests.conftest import ROOT
from tests.forecast import harm
from tests.forecast.harm import log
from tests.repair.moments import disk_full_after, put_back, states_during
from tests.repair.nodes import batches, contents, shred

METADATA, NOW = "__cluster_metadata-0", 1_800_000_000_000
PAGE = harm.overwrite(log(30), 1024, bytes(1024))

# A base, the damage by partition, and whether a healthy replica is offered.
TROUBLES = {
    "a cut in the active segment": ("clean", {"plain-0": harm.both(shred(120, 1), shred(120, 6))}, False),
    "cuts on both sides of the recovery point": ("unclean", {"plain-0": harm.both(PAGE, shred(90, 4))}, False),
    "a missing index beside damage": ("clean", {"plain-0": harm.both(PAGE, harm.remove(log(30, "index")))}, False),
    "segments from a replica": ("clean", {"plain-0": harm.remove(log(60, "*"), log(120, "*"))}, True),
    "transactions": ("unclean", {"txn-0": harm.both(shred(0, 0), harm.remove(log(39, "txnindex")))}, False),
    "a corrupt swap": (
        "clean",
        {"plain-0": harm.both(harm.copy(log(0), log(0, "log.swap")), harm.flip(log(0, "log.swap"), 999), PAGE)},
        False,
    ),
    "a broker that cannot start": (
        "unclean",
        {
            METADATA: harm.write("leader-epoch-checkpoint", bytes(14)),
            "plain-0": harm.both(harm.write("backup.log", b"x"), shred(0, 4)),
            "plain-3": harm.both(harm.bad_crc(90, 4), harm.remove("partition.metadata")),
            "": harm.both(harm.write(f"b/{RECOVERY_POINTS}", bytes(9)), harm.copy("b/plain-3", "b/plain-3.bak")),
        },
        False,
    ),
    "a partition that stops the broker": (
        "unclean",
        {"plain-0": harm.write("backup.log", b"x"), "plain-3": harm.bad_crc(90, 4)},
        False,
    ),
}
QUICK = ("a cut in the active segment", "a partition that stops the broker")
EVERY_TROUBLE = [name if name in QUICK else pytest.param(name, marks=pytest.mark.full) for name in TROUBLES]


class Trouble:
    def __init__(self, node, name):
        base, damage, with_replica = TROUBLES[name]
        self.names = [partition for partition in damage if partition not in ("", METADATA)]
        self.node = made = node(base, *self.names, name="all/node")
        for partition, harmful in damage.items():
            made.harm(partition, harmful)
        self.flags = {"allow_loss": True, "replicas": (made.base,) if with_replica else ()}
        self.folder, self.original = made.root.parent, contents(made.root)
        self.start, self.sound, self.surviving = contents(self.folder), self.sound_batches(), self.surviving_batches()
        self.judged = []

    def repair(self):
        assert self.node.repair(**self.flags).succeeded

    def sound_batches(self):
        return {(name, *item) for name in self.names for item in batches(self.node.folder(name)).items()}

    def surviving_batches(self):
        """The sound ones that a start would leave on disk. A broker that does not start takes none."""
        (broker,) = discover([self.node.properties]).brokers
        forecast, sound = forecast_broker(broker, now=NOW), self.sound_batches()
        self.outcome = forecast.outcome
        for partition in forecast.partitions if forecast.outcome != "fails" else ():
            for loss in partition.losses:
                last = float("inf") if loss.last_offset is None else loss.last_offset
                sound = {
                    each for each in sound if each[0] != partition.name or not loss.first_offset <= each[1] <= last
                }
        return sound

    def assert_no_worse(self):
        if (state := contents(self.node.root)) not in self.judged:
            self.judged.append(state)
            could_start = self.outcome_before not in ("fails", "log-dir-offline")
            assert self.sound <= self.sound_batches()
            assert self.surviving <= self.surviving_batches()
            assert not could_start or self.outcome in ("starts", "loses-data")

    def assert_undone(self):
        if self.node.backup.exists():
            self.node.undo()

        def without_locks(state):
            return {name: file for name, file in state.items() if ".lock" not in name}

        assert without_locks(contents(self.node.root)) == without_locks(self.original)


@pytest.fixture
def trouble(node, request):
    made = Trouble(node, request.param)
    made.outcome_before = made.outcome
    return made


@pytest.mark.parametrize("trouble", EVERY_TROUBLE, indirect=True)
def test_killed_at_every_write(trouble):
    states = states_during(trouble.repair, trouble.folder) + states_during(trouble.node.undo, trouble.folder)
    assert contents(trouble.node.root) == trouble.original and len(states) > 40
    for state in states:
        put_back(state, trouble.folder)
        trouble.assert_no_worse()
        trouble.assert_undone()


@pytest.mark.full
@pytest.mark.parametrize("trouble", ["a cut in the active segment", "segments from a replica"], indirect=True)
def test_a_second_repair_without_an_undo_finishes_or_says_why_not(trouble):
    states = states_during(trouble.repair, trouble.folder)
    repaired, seen = trouble.sound_batches(), []
    trouble.node.backup = trouble.folder / "second-backup"
    for state in states:
        in_service = {name for name in state.items() if name[0].startswith("node/") and "segscope" not in name[0]}
        if in_service not in seen:
            seen.append(in_service)
            put_back(state, trouble.folder)
            done = trouble.node.repair(**trouble.flags)
            trouble.assert_no_worse()
            if done.succeeded:
                assert trouble.sound_batches() == repaired
            else:
                assert done.plan.unrepaired or "plain-0 loses offsets" in done.after.restart[0].summary


@pytest.mark.parametrize("trouble", [EVERY_TROUBLE[0], EVERY_TROUBLE[6]], indirect=True)
@pytest.mark.parametrize("action", ["repair", "undo"])
def test_the_disk_fills_at_every_write(trouble, action, monkeypatch):
    planned = make_plan(trouble.node.request(**trouble.flags))
    monkeypatch.setattr(run, "make_plan", lambda *arguments: planned)  # the same each time, and the slow part
    if action == "undo":
        trouble.repair()
    start = contents(trouble.folder)
    for count in itertools.count():
        put_back(start, trouble.folder)
        with disk_full_after(count) as failed:
            try:
                trouble.repair() if action == "repair" else trouble.node.undo()
            except SegscopeError as error:
                assert "No space left on device" in error.message
        trouble.assert_no_worse()
        trouble.assert_undone()
        if not failed:
            break
    assert count > 10


KILL = """
import os, sys
from inspector.cli.main import main
renames, rename = iter(range(int(sys.argv.pop(1)), -1, -1)), os.rename
os.rename = lambda old, new: rename(old, new) if next(renames) else os.kill(os.getpid(), 9)
sys.exit(main())
"""


@pytest.mark.parametrize("trouble", QUICK[:1], indirect=True)
@pytest.mark.parametrize("renames", [1, 4, 6])
def test_a_process_that_is_really_killed(trouble, renames):
    flags = ["repair", trouble.node.properties, "--allow-loss", "--in-place", "--backup", trouble.node.backup]
    assert subprocess.run([sys.executable, "-c", KILL, str(renames), *flags], cwd=ROOT).returncode == -signal.SIGKILL
    trouble.assert_no_worse()
    trouble.node.undo()
    assert contents(trouble.node.root) == trouble.original


@pytest.mark.parametrize("trouble", QUICK[:1], indirect=True)
def test_a_write_that_the_kernel_really_refuses(trouble, segscope):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))

    for flags in (("--in-place", "--backup", trouble.node.backup), ("--out", trouble.folder / "out")):
        result = segscope("repair", trouble.node.properties, "--allow-loss", *flags, preexec_fn=limit_files)
        assert result.returncode == 2 and "File too large" in result.stderr and "Traceback" not in result.stderr
        assert contents(trouble.node.root) == trouble.original
    assert [*trouble.folder.glob("out/*"), *trouble.node.backup.iterdir()] == []
