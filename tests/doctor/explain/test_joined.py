"""A check with the service logs that lie with the data."""

import json
import shutil

import pytest

from segments.doctor.explain import logged_errors
from tests.support import service_logs as said
from tests.support.damage import harm
from tests.support.damage.cases import Case
from tests.support.damage.observe import damaged
from tests.support.servers import eventually
from tests.support.service_logs import FULL_DISK, log


@pytest.fixture
def ticket(bases, tmp_path):
    """A sound broker's files, in a folder of their own."""
    folder = damaged([(Case("clean", "", harm.both(), False, None), None)], bases, tmp_path / "ticket")
    (folder / "logs").mkdir(exist_ok=True)
    return folder


def checked(run, *words):
    result = json.loads(run("check", *words, "--json").stdout)
    return result, [each for each in result["findings"] if each["code"] == "logged-error"]


@pytest.mark.parametrize("place", ["server.log", "logs/server.log.2025-03-01-03", "b/server.log", "x/y/broker-1.log"])
def test_the_verdict_names_a_cause_that_only_the_log_shows(place, ticket, run):
    (ticket / place).parent.mkdir(parents=True, exist_ok=True)
    (ticket / place).write_text(FULL_DISK)
    result, (failure, old) = checked(run, ticket)
    assert result["verdict"]["headline"] == "The log of broker 1 says: The disk is full"
    assert (failure["severity"], failure["path"], old["severity"]) == ("warning", str(ticket / place), "note")
    assert {each["state"] for each in result["claims"] if each["code"] in ("disk", "start")} == {"unknown"}
    assert result["restart"][0]["summary"].endswith("that the cause of the logged failure is gone.")


def test_the_report_is_the_whole_answer_and_quotes_no_payload_or_secret(ticket, tmp_path, run):
    (ticket / "logs/server.log").write_text(FULL_DISK)
    archive = shutil.make_archive(tmp_path / "ticket", "gztar", ticket)
    text = run("check", archive, "--report", tmp_path / "r.html").stdout.decode()
    report = (tmp_path / "r.html").read_text()
    for words in ("No space left on device", "2025-03-01 03:00:00", "First cause", "segscope reclaim"):
        assert words in report and words in text
    assert f"{archive}/logs/server.log" in report
    assert said.PAYLOAD not in report + text and said.PASSWORD not in report + text
    (disk,) = (each for each in checked(run, archive)[0]["claims"] if each["code"] == "disk")
    assert disk["state"] == "unknown"  # The temporary folder's disk is not the broker's.
    assert "does not show how full" in run("explain", archive).stdout.decode()


def test_an_error_that_the_files_confirm_is_told_with_its_finding(ticket, run):
    harm.bad_crc(30, 4)(ticket / "b/plain-0")
    (ticket / "logs/server.log").write_text(log(("03:00:00", said.CORRUPT), ("03:00:09", said.CORRUPT)))
    result, own = checked(run, ticket)
    assert not own and result["findings"][0]["code"] == "bad-crc"
    assert "at 2025-03-01 03:00:00.000 (2 times" in result["findings"][0]["message"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("server.log", FULL_DISK + log(("04:00:00", said.STARTED))),
        ("server.log", log(("03:00:00", said.NOISE))),
        ("server.log", log(("03:00:00", said.CORRUPT))),
        ("nginx-error.log", FULL_DISK),
        ("kafka-request.log", FULL_DISK),
    ],
    ids=["started since", "noise", "damage that is gone", "another program", "requests"],
)
def test_no_false_alarm(name, text, ticket, run):
    before = checked(run, ticket)[0]["verdict"]
    (ticket / "logs" / name).write_text(text)
    assert checked(run, ticket)[0]["verdict"] == before


def test_a_log_is_its_own_broker_s_alone(tmp_path, run):
    run("sandbox", box := tmp_path / "box", "--brokers", "2")
    (box / "broker-2.log").write_text(FULL_DISK)
    assert {each["broker"] for each in checked(run, box)[1]} == {2}
    assert not checked(run, box, "--broker", "1")[1]


def test_a_log_may_be_named_and_only_its_end_is_read(ticket, tmp_path, run, monkeypatch):
    monkeypatch.setattr(logged_errors, "MAX_CHECKED_LOG_BYTES", len(FULL_DISK) - 150)
    (tmp_path / "pod.txt").write_text(FULL_DISK)
    result, (failure,) = checked(run, ticket, tmp_path / "pod.txt")
    assert "No space left" in failure["message"] and result["complete"]
    assert result["timelines"][0]["notes"][0].startswith("Only the newest")


def test_the_doctor_page_shows_it(ticket, browse):
    (ticket / "logs/server.log").write_text(FULL_DISK)
    client = browse(ticket)
    text = eventually(lambda: (page := client.get("/doctor").text).count("What broker 1 logged") and page)
    assert "says: The disk is full" in text and said.PAYLOAD not in text
    assert "No space left on device" in client.get("/doctor/report").text
