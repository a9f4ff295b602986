"""The changes that no repair makes: new folders, and renames of files and folders."""

from typing import NamedTuple

import pytest

from segments.doctor.changes import Change, Commit, Planned, write_bytes
from segments.errors import SegscopeError
from segments.repair.run import in_place, on_copy
from tests.repair.moments import put_back, states_during
from tests.support.damage.harm import log
from tests.support.damage.nodes import contents, logs, no_guard

OLD, ASIDE = (f"plain-0.{digit * 32}-stray" for digit in "01")


class Plan(NamedTuple):
    id: str = "only"
    suffices: bool = True


@pytest.fixture
def made(node):
    made = node("clean", "plain-0")
    made.log_dir = made.folder("plain-0").parent
    (made.log_dir / OLD).mkdir()
    (made.log_dir / OLD / f"{log(0)}.deleted").write_bytes((made.folder("plain-0") / log(0)).read_bytes())
    (made.log_dir / OLD / "note").write_bytes(b"old")
    return made


def planner(made):
    root = made.log_dir
    commits = [
        Commit(root, root, (write_bytes("new-0/first", b"1"), write_bytes("new-0/second", b"2"))),
        Commit(root, root / OLD, (write_bytes("note", b"new"), Change(f"{log(0)}.deleted", renamed_to=log(0)))),
        Commit(root, root, (Change("plain-0", renamed_to=ASIDE), Change(OLD, renamed_to="plain-0"))),
    ]
    return lambda *arguments: Planned(Plan(), commits, [], lambda staged: None)


def carry_out(made):
    in_place(made.request(), planner(made), made.backup, no_guard, check_again=False)


def test_in_place_and_on_a_copy_give_the_same_files(made, tmp_path):
    before = logs(made.folder("plain-0"))
    on_copy(made.request(), planner(made), tmp_path / "out")
    carry_out(made)
    for root in (made.log_dir, tmp_path / "out" / made.log_dir.name):
        assert logs(root / ASIDE) == before and logs(root / "plain-0") == {log(0): before[log(0)]}
        assert (root / "plain-0" / "note").read_bytes() == b"new" and (root / "new-0" / "second").read_bytes() == b"2"
        assert not (root / OLD).exists()
    assert (made.log_dir / "new-0").stat().st_mode == made.log_dir.stat().st_mode


@pytest.mark.full
def test_killed_at_every_write(made, tmp_path):
    def without_locks():
        return {name: file for name, file in contents(made.root).items() if ".lock" not in name}

    original = without_locks()
    states = states_during(lambda: carry_out(made), tmp_path) + states_during(made.undo, tmp_path)
    for state in states:
        put_back(state, tmp_path)
        if made.backup.exists():
            made.undo()
        assert without_locks() == original


@pytest.mark.parametrize("name", [f"plain-0/{log(0)}", f"plain-0/{log(30)}", f"{ASIDE}/{log(120)}", "new-0/third"])
def test_undo_refuses_after_a_broker_has_written(made, name):
    carry_out(made)
    with open(made.log_dir / name, "ab") as file:
        file.write(b"record")
    written = contents(made.root)
    with pytest.raises(SegscopeError, match="Nothing was undone"):
        made.undo()
    assert contents(made.root) == written
