"""Carrying a reclaim out: killed at any write, with no byte free, and from the command line."""

import errno
import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from segments.disk.unfinished_repair import MARKER
from segments.errors import SegscopeError
from segments.format.names import CLEAN_SHUTDOWN, LOCK, LOG_START_OFFSETS
from tests.doctor.reclaim.asking import carry_out, plan, taken
from tests.doctor.reclaim.test_plan import DELETED
from tests.repair.moments import put_back, states_during
from tests.support.damage import harm
from tests.support.damage.bases import SETTINGS
from tests.support.damage.harm import log
from tests.support.damage.nodes import contents, logs
from tests.support.oracle.kafka import need_kafka
from tests.support.oracle.loader import Loader


def without_locks(root):
    return {name: file for name, file in contents(root).items() if ".lock" not in name}


@pytest.fixture
def made(node, full):
    """A full log dir `a`, with half a compaction that would empty the segment at 60 if a start put it in service."""
    made = node("unclean", "aged-0")
    made.harm("aged-0", harm.write(log(60, "log.swap"), b""), harm.write(log(60, "index.cleaned"), b"x"))
    (made.root / "a" / DELETED).mkdir()
    (made.root / "a" / DELETED / log(0)).write_bytes((made.healthy("plain-0") / log(0)).read_bytes())
    full(made.root / "a")
    return made


@pytest.fixture
def to_move(node, full):
    """A log dir `a` that has crashed, beside a `b` that was shut down cleanly."""
    made = node("clean", "trimmed-0").harm("trimmed-0", harm.remove(log(0, "*"), log(60, "*"), log(90, "*")))
    (made.root / "a" / CLEAN_SHUTDOWN).unlink()
    full(made.root / "a")
    return made


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    with Loader(need_kafka(), tmp_path_factory.mktemp("loader"), SETTINGS) as started:
        yield started


def distinct(states):
    """One state for each that the node's files go through; the others differ only in the backup."""
    return {repr(sorted(item for item in state.items() if "backup" not in item[0])): state for state in states}.values()


def killed_reclaims(made, folder):
    states = states_during(lambda: carry_out(made.properties, made.backup, 14_000, allow_loss=True), folder)
    assert min(logs(made.folder("aged-0"))) == log(90)
    return states + states_during(made.undo, folder)


def killed_moves(made, folder):
    states = states_during(lambda: carry_out(made.properties, made.backup, move=True), folder)
    assert made.folder("trimmed-0").parent.name == "b" and not [*made.backup.rglob("*.log")]
    assert "trimmed 0 40" in (made.root / "b" / LOG_START_OFFSETS).read_text()
    assert not (made.root / "b" / CLEAN_SHUTDOWN).exists()
    return states + states_during(made.undo, folder)


@pytest.mark.parametrize(
    ("fixture", "killed", "every"),
    [
        ("made", killed_reclaims, distinct),
        pytest.param("made", killed_reclaims, list, marks=pytest.mark.full),
        pytest.param("to_move", killed_moves, list, marks=pytest.mark.full),
    ],
)
def test_an_undo_after_a_kill_at_every_write(request, tmp_path, fixture, killed, every):
    made = request.getfixturevalue(fixture)
    original = without_locks(made.root)
    for state in every(killed(made, tmp_path)):
        put_back(state, tmp_path)
        if made.backup.exists():
            made.undo()
        assert without_locks(made.root) == original


@pytest.mark.full
@pytest.mark.kafka
def test_kafka_loads_a_whole_log_after_a_kill_at_every_write(made, loader, tmp_path):
    whole = sorted(loader.load(made.root).batches)
    for state in distinct(killed_reclaims(made, tmp_path)):
        put_back(state, tmp_path)
        loaded = loader.load(made.root)
        assert loaded.failure is None and sorted(loaded.batches) in [whole[first:] for first in (0, 10, 20, 30)]


@pytest.mark.full
@pytest.mark.kafka
def test_kafka_loads_all_or_refuses_to_start_after_half_a_move(to_move, loader, tmp_path):
    whole = loader.load(to_move.root).batches
    for state in distinct(killed_moves(to_move, tmp_path)):
        put_back(state, tmp_path)
        loaded = loader.load(to_move.root)
        assert loaded == (None, whole) or (loaded.failure and (to_move.root / "b" / MARKER).exists())


def test_after_a_kill_without_a_backup_the_same_command_finishes(made, tmp_path):
    def reclaim():
        carry_out(made.properties, allow_loss=True)

    states = states_during(reclaim, tmp_path)
    finished = logs(made.folder("aged-0"))
    assert list(finished) == [log(120)] and len(states) > 15
    for state in states:
        put_back(state, tmp_path)
        reclaim()
        assert logs(made.folder("aged-0")) == finished
        assert not [*made.root.glob("a/aged-0/*[0369]0.*index"), *made.root.glob("a/*-delete/*")]


def test_a_move_is_offered_where_there_is_room_and_comes_before_a_loss(node, full):
    made = node("clean", "aged-0", "compacted-0")
    full(made.root / "a")
    assert not plan(made.properties, 100).moves
    offered = plan(made.properties, 30_000, allow_loss=True)
    assert offered.is_lossy and {step.topic for step in offered.moves} == {"aged", "compacted"}
    done = carry_out(made.properties, made.backup, 30_000, allow_loss=True, move=True).plan
    assert sorted(taken(done)) == [("move", "aged-0"), ("move", "compacted-0")] and done.suffices
    assert logs(made.root / "b" / "aged-0") == logs(made.healthy("aged-0"))
    made.undo()
    full(made.root / "a", room=1 << 20)
    assert not plan(made.properties, 30_000).moves


@pytest.mark.parametrize("with_backup", [True, False])
def test_nothing_needs_room_on_the_full_disk(made, monkeypatch, with_backup):
    def refuse(name, target):
        real = getattr(os, name)

        def call(*arguments, **options):
            if str(arguments[target]).startswith(f"{made.root}/a") and (name != "open" or arguments[1] & os.O_CREAT):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        monkeypatch.setattr(os, name, call)

    (made.root / "a" / LOCK).unlink(missing_ok=True)
    for name, target in {"open": 0, "mkdir": 0, "rename": 1, "link": 1}.items():
        refuse(name, target)
    carry_out(made.properties, made.backup if with_backup else None, allow_loss=True)
    assert list(logs(made.folder("aged-0"))) == [log(120)]


@pytest.mark.parametrize("with_backup", [True, False])
def test_an_interruption_says_that_the_logs_are_whole(made, monkeypatch, with_backup):
    def unlink(path, real=os.unlink, **options):
        if str(path).endswith(f"a/aged-0/{log(30)}"):
            raise KeyboardInterrupt
        real(path, **options)

    monkeypatch.setattr(os, "unlink", unlink)
    with pytest.raises(SegscopeError, match="each log is whole") as caught:
        carry_out(made.properties, made.backup if with_backup else None)
    assert ("segscope undo" in caught.value.message) == with_backup and min(logs(made.folder("aged-0"))) == log(30)


def test_a_running_broker_is_refused(made):
    script = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, made.root / "a" / LOCK], **pipes) as broker:
        broker.stdout.readline()
        before = contents(made.root)
        with pytest.raises(SegscopeError, match="Stop it first"):
            carry_out(made.properties, allow_loss=True)
        assert contents(made.root) == before
        broker.communicate(b"\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--in-place", "--no-backup to delete for good"),
        ("--no-backup", "To carry out the plan"),
        ("--in-place --no-backup --backup ROOT-backup", "give either"),
        ("--in-place --backup ROOT/a/../a/backup", "is on the disk that needs room"),
        ("--in-place --no-backup --move", "--move needs --backup"),
        ("--in-place --no-backup --now 2999-01-01", "lies in the future"),
        ("--in-place --no-backup --allow-loss --topic agd", "Did you mean"),
        ("--bytes 0", "at least one byte"),
        ("--bytes 5%", "is not a size"),
    ],
)
def test_refusals(made, run, words, message):
    before = without_locks(made.root)
    result = run("reclaim", made.properties, "--bytes", "1MB", *words.replace("ROOT", str(made.root)).split())
    assert result.returncode == 2 and message in result.stderr and without_locks(made.root) == before


def test_the_printed_command_carries_out_the_printed_plan(made, run):
    before = without_locks(made.root)
    asked = ["reclaim", made.properties, "--bytes", "14KB", "--allow-loss"]
    shown, text = json.loads(run(*asked, "--json").stdout), run(*asked).stdout.decode()
    assert re.search(r"aged-0 +1 +0 +90", text) and log(60) in text and "retention.bytes" in text.splitlines()[-1]
    command = re.search(r"segscope (reclaim .*) NEW_FOLDER", text)[1]
    done = json.loads(run(*shlex.split(command), made.backup, "--json").stdout)
    assert (done["id"], done["steps"], done["backup"]) == (shown["id"], shown["steps"], str(made.backup))
    gone = {os.path.relpath(f"{step['path']}/{name}", made.root) for step in done["steps"] for name in step["files"]}
    assert before.keys() - without_locks(made.root).keys() == gone | {f"a/{DELETED}"}
    assert b"as it was before the reclaim" in run("undo", made.backup).stdout and without_locks(made.root) == before


def test_too_little_is_exit_1_and_no_backup_says_so(made, run):
    result = run("reclaim", made.properties, "--bytes", "1GiB", "--in-place", "--no-backup")
    assert result.returncode == 1 and b"deleted for good" in result.stdout and b"With --allow-loss" in result.stdout
    assert min(logs(made.folder("aged-0"))) == log(60) and (made.root / "a" / DELETED).exists()
