"""The verifier rejects what a mistaken planner could ask for."""

import pytest

from segments.doctor.changes import Change, Commit, write_bytes
from segments.doctor.reclaim import moves, replica, run
from segments.doctor.verify.reclaim import verify_reclaim
from segments.engine.creation import create_sandbox
from segments.engine.options import ProducerOptions
from segments.engine.sandbox import open_sandbox
from segments.errors import SegscopeError
from segments.format.names import CLEAN_SHUTDOWN, LOG_START_OFFSETS
from tests.doctor.reclaim.asking import carry_out, plan, planned
from tests.doctor.reclaim.test_plan import told, write
from tests.support.damage import harm
from tests.support.damage.harm import log
from tests.support.damage.nodes import contents

CLEANED, SWAP = log(0, "log.cleaned"), log(0, "index.swap")


@pytest.mark.parametrize(
    ("name", "removed", "start", "may_lose", "why"),
    [
        ("aged-0", [log(30)], 60, True, "oldest first"),
        ("aged-0", [log(30), log(0)], 60, True, "oldest first"),
        ("aged-0", [log(base) for base in range(0, 121, 30)], 141, True, "active segment"),
        ("aged-0", [log(0), log(30, "index")], 30, True, "in service"),
        ("aged-0", ["leader-epoch-checkpoint"], 0, True, "in service"),
        ("aged-0", [log(0), log(30)], 30, True, "would start at 60"),
        ("aged-0", [log(0), log(30), log(60)], 90, False, "would lose records"),
        ("compacted-0", [log(0)], 30, True, "compacted or internal"),
        ("plain-0", [CLEANED, SWAP], 0, True, "half a compaction"),
        ("plain-0", [log(0)], 30, True, "not finished"),
        ("__cluster_metadata-0", [log(0)], 0, True, "no topic's replica"),
        ("", ["plain-0"], 0, True, "no deleted replica"),
    ],
)
def test_removals(node, name, removed, start, may_lose, why):
    made = node("clean", "aged-0", "compacted-0", "plain-0")
    made.harm("plain-0", harm.write(CLEANED, b"x"), harm.write(SWAP, b"x"))
    folder = made.folder(name) if name else made.root / "b"
    promise = planned(made.properties, 1).verify.args[0]
    promise = promise._replace(log_starts={folder: start}, may_lose={folder} if may_lose else set())
    with pytest.raises(SegscopeError, match=why):
        verify_reclaim(promise, [Commit(folder.parent if name else folder, folder, tuple(map(Change, removed)))], {})


def test_a_planner_that_overlooks_a_transaction_or_an_upload(node, tmp_path, monkeypatch):
    monkeypatch.setattr(replica.Replica, "_bounds", lambda self: ())
    create_sandbox(tmp_path / "box")
    with open_sandbox(tmp_path / "box") as box:
        box.create_topic("t")
        write(box, "t", 1, ProducerOptions(transactional_id="stuck", ending="hang"))
    with pytest.raises(SegscopeError, match="open transaction"):
        plan(box.root, allow_loss=True)
    tiered = told("Configs for topic 'aged' are remote.storage.enable=true")
    with pytest.raises(SegscopeError, match="tiered storage lacks"):
        plan(node("zk-clean", "aged-0").root, allow_loss=True, checking=tiered)


def spoiled(name):
    return lambda change: write_bytes(change.name, b"0\n0\n") if change.name.endswith(name) else change


def left_out(name):
    return lambda change: None if change.name.endswith(name) else change


@pytest.mark.parametrize(
    ("mistake", "why"),
    [
        (spoiled(log(60)), "no equal copy"),
        (left_out("partition.metadata"), "no equal copy"),
        (left_out(LOG_START_OFFSETS), "a row would be lost"),
        (left_out(CLEAN_SHUTDOWN), "would not be recovered"),
    ],
)
def test_moves(node, full, monkeypatch, mistake, why):
    made = node("clean", "trimmed-0")
    (made.root / "a" / CLEAN_SHUTDOWN).unlink()
    full(made.root / "a")

    def mistaken(pairs):
        return (
            each._replace(changes=(*filter(None, map(mistake, each.changes)),)) for each in moves.move_commits(pairs)
        )

    monkeypatch.setattr(run, "move_commits", mistaken)
    before = contents(made.root)
    with pytest.raises(SegscopeError, match=why):
        carry_out(made.properties, made.backup, move=True)
    assert contents(made.root) == before
