"""A broker has thousands of folders, so the check does little for each, and keeps less."""

import gc
import os
from collections import Counter

import pytest

from segments.disk.discovery import discover
from segments.disk.files import File
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.run import check_inventory
from tests.doctor.check.conftest import NOW, check
from tests.support.damage import harm as h

RECOVERY_POINTS = "recovery-point-offset-checkpoint"


def counted(monkeypatch, name):
    """How often a function of `os` is called with each path."""
    calls, real = Counter(), getattr(os, name)
    monkeypatch.setattr(os, name, lambda path, *rest, **more: calls.update([str(path)]) or real(path, *rest, **more))
    return calls


@pytest.mark.parametrize("quick", [False, True])
def test_a_folder_is_listed_once_and_its_text_files_are_read_once(node, monkeypatch, quick):
    folder = node() / "b/plain-0"
    inventory = discover([folder.parents[1]])
    listed, opened = counted(monkeypatch, "scandir"), counted(monkeypatch, "open")
    assert check_inventory(inventory, CheckOptions(now=NOW, quick=quick)).restart[0].outcome == "starts"
    assert listed[str(folder)] == 1
    assert opened[f"{folder}/partition.metadata"] == opened[f"{folder}/leader-epoch-checkpoint"] == 1
    assert opened[f"{folder.parent}/{RECOVERY_POINTS}"] == 1


def test_no_listing_of_a_folder_outlives_its_turn(node):
    inventory = discover([root := node()])
    check_inventory(inventory, CheckOptions(now=NOW))
    assert not [each for each in gc.get_objects() if type(each) is File and each.folder == root / "b/plain-0"]


def test_a_checkpoint_is_not_read_again_for_each_wrong_row(node, monkeypatch):
    path = (root := node()) / "b" / RECOVERY_POINTS
    version, count, *rows = path.read_text().splitlines()
    rows = [f"{row.rpartition(' ')[0]} 99999" for row in rows]
    h.write(path.name, "\n".join([version, count, *rows, ""]).encode())(path.parent)
    opened = counted(monkeypatch, "open")
    found = [each for each in check(root).findings if each.path == path]
    assert opened[str(path)] == 2 < len(found)
    assert {path.read_text()[each.position :][: each.length] for each in found} == set(rows)


def test_the_loss_of_a_small_stray_folder_counts_its_records(node):
    h.remove("b/plain-0/partition.metadata")(root := node())
    (loss,) = (loss for each in check(root).restart[0].partitions for loss in each.losses)
    assert (loss.code, loss.record_count) == ("stray", 141)
