"""A verdict is earned: claims hold only on evidence, and less evidence or a stray file never makes one hold."""

import json
import random

import pytest

from segments.doctor.check import examination
from segments.doctor.findings.claims import STATEMENTS, Evidence, settle
from segments.doctor.findings.codes import CLAIM_OF
from tests.doctor.check.conftest import check, troubles
from tests.doctor.check.test_findings import PLAIN, TROUBLES
from tests.support.damage import harm as h
from tests.support.damage.harm import log

BADNESS = {"ok": 0, "warning": 1, "unknown": 2, "error": 3}
EVIDENCE = (
    "server.properties",
    "b/*-offset-checkpoint",
    f"{PLAIN}/*.snapshot",
    f"{PLAIN}/*index",
    f"{PLAIN}/leader-epoch-checkpoint",
    "a/__cluster_metadata-0/*",
)
# Not a `.log.deleted` under the first segment's name, which is just what retention leaves.
STRAYS = (
    [log(at, ending) for at in (30, 60, 120) for ending in ("index.swap", "log.deleted", "log.bak")],
    [log(0, "log.swap"), log(60, "log.swap"), log(130, "log.cleaned")],
)
# Losses that only other files give away, and one fault in the settings.
HARMS = [
    ("clean", h.inside(PLAIN, h.remove(log(60)))),
    ("clean", h.inside(PLAIN, h.remove(log(0)))),
    ("clean", h.inside(PLAIN, h.remove(log(120, "*")))),
    ("clean", h.configure("node.id=2")),
]
ALL_HARMS = HARMS + [
    pytest.param(base, harm, marks=pytest.mark.full, id=found[1]) for base, harm, found in TROUBLES[::2]
]


def not_holding(result):
    return {each.code: each.state for each in result.claims if each.state != "holds" and each.code != "payloads"}


def gained(before, after):
    """The claims that have come to hold. Files that come or go may really change what Kafka's start does."""
    is_same_start = before.restart[0].outcome == after.restart[0].outcome
    return not_holding(before).keys() - not_holding(after).keys() - (set() if is_same_start else {"start", "quorum"})


def claim(result, code):
    return next(each for each in result.claims if each.code == code)


def test_without_evidence_every_claim_is_unknown():
    assert {each.state for each in settle([], [])} == {"unknown"} and set(CLAIM_OF.values()) <= set(STATEMENTS)
    states = {each.code: each.state for each in settle([Evidence("records", "."), Evidence("disk", ".")], [])}
    assert (states["disk"], states["records"]) == ("holds", "unknown")  # the second rests on the bytes


@pytest.mark.parametrize(("base", "harm"), ALL_HARMS)
def test_taking_evidence_away_makes_no_claim_hold(node, request, base, harm):
    harm(root := node(base))
    before = check(root)
    faulty = {each.path for each in before.findings}  # to remove a faulty file is a repair
    for pattern in random.Random(request.node.name).sample(EVIDENCE, len(EVIDENCE)):
        if faulty.isdisjoint(paths := list(root.glob(pattern))):
            for path in paths:
                path.unlink()
            after = check(root)
            assert not gained(before, after), pattern
            assert after.verdict.headline != "Healthy"


@pytest.mark.parametrize(("base", "harm"), ALL_HARMS)
def test_a_stray_file_never_improves_a_verdict(node, base, harm):
    harm(root := node(base))
    before, folder = check(root), root / PLAIN
    for names in STRAYS:
        added = [folder / name for name in names if folder.is_dir() and not (folder / name).exists()]
        for path in added:
            path.touch()
        after = check(root)
        assert BADNESS[after.verdict.tone] >= BADNESS[before.verdict.tone]
        assert not gained(before, after)
        for path in added:
            path.unlink()


def test_a_swap_file_that_holds_a_missing_segment_leaves_the_offsets_unknown(node):
    h.inside(PLAIN, h.move(log(60), log(60, "log.swap")))(root := node())
    result = check(root)
    assert [each.code for each in troubles(result)] == ["pending-swap"]
    assert claim(result, "offsets")[2:4] == ("unknown", "plain-0: A .swap file stands for offsets 60–89.")


def test_a_sound_directory_alone_exits_0_and_says_what_is_not_established(segscope, node, tmp_path):
    done = segscope("check", node(settings=False), "--report", tmp_path / "r.html")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "No damage was found.")
    assert "ealthy" not in done.stdout and "provided that the settings are valid" in done.stdout
    for text in (done.stdout.partition("NOT ESTABLISHED")[2], (tmp_path / "r.html").read_text()):
        assert "No server.properties is at hand." in text and "variables, as a PATH too" in text


def test_the_json_has_every_claim(segscope, node):
    h.bad_crc(30, 4)((root := node()) / PLAIN)
    claims = {each["code"]: each for each in json.loads(segscope("check", root, "--json").stdout)["claims"]}
    assert list(claims) == list(STATEMENTS)
    assert (claims["bytes"]["state"], claims["bytes"]["finding_codes"]) == ("fails", ["bad-crc"])
    assert [claims[code]["state"] for code in ("records", "offsets", "start")] == ["unknown", "unknown", "holds"]


def test_a_quorum_needs_most_of_its_voters_at_hand(node):
    h.configure("controller.quorum.voters=1@one:9093,2@two:9093,3@three:9093")(root := node())
    result = check(root)
    assert not_holding(result) == {"quorum": "unknown", "start": "unknown"} and result.complete
    assert result.restart[0].summary.endswith("provided that the quorum can form.")
    assert result.restart[0].provisos == "the quorum can form"


def test_a_log_dir_without_a_segment_was_not_checked(node):
    h.remove("?/*-[0-9]*", "?/*-checkpoint")(root := node("zk-clean"))
    result = check(root)
    assert (result.verdict.tone, result.complete, claim(result, "bytes").state) == ("unknown", False, "unknown")


def test_a_running_broker_that_would_lose_records_at_a_restart_has_an_error(node, hold_lock, monkeypatch):
    monkeypatch.setattr(examination, "PAUSES", (0, 0))
    h.inside(PLAIN, h.append(log(0, "timeindex"), bytes(120)))(root := node())
    hold_lock(root / "b")
    result = check(root, quick=True)
    assert (result.restart[0].outcome, result.verdict.tone) == ("loses-data", "error")


def test_what_a_copy_leaves_out_is_not_vouched_for(node, tmp_path):
    (node() / PLAIN).rename(copy := tmp_path / "copy-0")
    h.remove("*index")(copy)
    result = check(copy)
    assert (result.verdict.tone, claim(result, "bytes").state) == ("ok", "holds")
    assert {"files", "offsets", "start"} <= not_holding(result).keys()
