"""A backup and a digest that a release wrote must work in every later one. Add archives; never change or remove one.

That of 1.0.0 holds a repaired log dir, its backup, the SHA-256 of each file before the repair, and a digest from before
the damage. The repair mended a bit, cut the last batch, made an index, lowered checkpoints and moved a folder away.
"""

import hashlib
import json
import os
import re
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def root(tmp_path):
    with tarfile.open(Path(__file__).with_name("repair-1.0.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    # A journal names its log dirs and their owner, which are others here.
    journal = tmp_path / "backup" / "segscope-repair.json"
    text = journal.read_text().replace("/var/lib/kafka", str(tmp_path.resolve()))
    journal.write_text(re.sub(r'"uid": 0, "gid": 0', f'"uid": {os.geteuid()}, "gid": {os.getegid()}', text))
    return tmp_path


def test_the_backup_is_undone(root, segscope):
    result = segscope("undo", root / "backup")
    assert result.returncode == 0, result.stderr
    files = (path for path in (root / "data").rglob("*") if path.is_file())
    found = {str(path.relative_to(root / "data")): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert found == json.loads((root / "before.json").read_text())


def test_the_digest_still_matches_its_log_and_no_other(root, segscope):
    def compared():
        return json.loads(segscope("compare", root / "data", root / "healthy.digest", "--json").stdout)["partitions"][0]

    result = compared()
    assert (result["status"], result["unverified_offsets"]) == ("behind", 0)
    assert [each["log_end_offset"] for each in result["replicas"]] == [138, 141]

    log = root / "data" / "plain-0" / f"{30:020}.log"
    log.write_bytes(log.read_bytes()[394:])
    assert compared()["first_difference"] == 30
