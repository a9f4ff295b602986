"""Real Kafka fills a small file system until it fails.

`python -m tests.doctor.reclaim.full_disk PROOF DISK WORK` runs one proof, on the empty file system at DISK.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.damage.nodes import contents
from tests.support.oracle.broker import Broker, BrokerFailed
from tests.support.oracle.kafka import Kafka

SEGMENTS = {"internal.segment.bytes": 300_000}
NO_SPACE = ("No space left on device", "unsafe memory access")  # the second from an index that is mapped
MIB = 1 << 20


def segscope(*words):
    result = subprocess.run([sys.executable, "-m", "inspector", *map(str, words), "--json"], capture_output=True)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def topics_in(plan):
    """The topics that lose segments, in the plan's order."""
    return [*dict.fromkeys(step["topic"] for step in plan["steps"] if step["offsets"])]


def write(broker, topic, count):
    flags = ["--num-records", count, "--record-size", 1000, "--throughput", -1, "--command-property", "linger.ms=5"]
    return broker.kafka.command("perf", "--bootstrap-server", broker.address, "--topic", topic, *flags)


def fill(broker):
    """Write to `flood` until the broker meets the end of the disk."""
    producer = subprocess.Popen(write(broker, "flood", 100_000), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        assert broker.wait_for(*NO_SPACE)
    finally:
        producer.kill()
        producer.wait()


def take_the_rest(disk):
    """Leave no byte and no inode."""
    with contextlib.suppress(OSError), open(disk / "rest", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with contextlib.suppress(OSError):
        for number in range(10_000):
            (disk / f"inode-{number}").touch()
    assert (os.statvfs(disk).f_bavail, os.statvfs(disk).f_favail) == (0, 0)


def give_inodes_back(disk):
    for path in disk.glob("inode-*"):
        path.unlink()


def read_as_group(broker, count):
    """The offsets of `clicks` that the group `billing` reads next."""
    flags = ["--topic", "clicks", "--group", "billing", "--from-beginning", "--max-messages", count]
    flags += ["--formatter-property", "print.offset=true", "--formatter-property", "print.value=false"]
    lines = broker.tool("console-consumer", *flags).stdout.splitlines()
    return [int(line.removeprefix("Offset:")) for line in lines if line.startswith("Offset:")]


def the_broker_dies(disk, work):
    with Broker(Kafka(), [disk / "data"], work) as broker:
        broker.format()
        broker.start()
        broker.create_topics({"clicks": 1, "flood": 2}, SEGMENTS)
        broker.create_topics({"old": 1}, SEGMENTS | {"retention.ms": 1})
        broker.create_topics({"prices": 1}, {"internal.segment.bytes": 1000, "cleanup.policy": "compact"})
        for topic, count in (("old", 1000), ("clicks", 2000)):
            subprocess.run(write(broker, topic, count), capture_output=True, check=True)
        keyed = ["--reader-property", "parse.key=true", "--command-property", "batch.size=200"]
        broker.tool("console-producer", "--topic", "prices", *keyed, input="".join(f"{n}\t{n}\n" for n in range(200)))
        assert read_as_group(broker, 1000)[-1] == 999
        before = broker.consume("clicks-0", "prices-0")
        fill(broker)
        assert broker.process.wait(120) != 0
        take_the_rest(disk)
        with pytest.raises(BrokerFailed, match="|".join(NO_SPACE)):
            broker.start()
        (disk / "data" / ".lock").unlink(missing_ok=True)  # as after a start that gave up in good order
        take_the_rest(disk)

        checked = segscope("check", broker.properties)
        assert checked["restart"][0]["outcome"] == "fails" and "segscope reclaim" in checked["verdict"]["next_step"]
        asked = ["reclaim", broker.properties, "--bytes", "3MiB"]
        assert topics_in(segscope(*asked)) == ["old"]

        full = contents(disk / "data")
        segscope(*asked, "--allow-loss", "--in-place", "--backup", work / "backup")
        give_inodes_back(disk)
        subprocess.run(["mount", "-o", "remount,size=13m", disk], check=True)  # an undo needs some room of its own
        segscope("undo", work / "backup")
        assert contents(disk / "data") == full
        take_the_rest(disk)

        done = segscope(*asked, "--allow-loss", "--in-place", "--no-backup")
        assert done["free_bytes"] == 0 and 3 * MIB <= done["free_bytes_after"] == shutil.disk_usage(disk).free < 4 * MIB
        assert topics_in(done) == ["old", "clicks", "flood"]
        assert done["unread"] == [] and done["unread_complete"] and done["settings"]
        give_inodes_back(disk)
        forecast = segscope("check", broker.properties)["restart"][0]
        assert forecast["outcome"] == "starts"

        broker.start()
        after = broker.consume()
        starts = {f"{each['topic']}-{each['partition']}": each["new_log_start_offset"] for each in done["partitions"]}
        assert {name: found.log_start_offset for name, found in after.items() if found.log_start_offset} == starts
        for found in after.values():
            assert [each.offset for each in found.records] == [*range(found.log_start_offset, found.log_end_offset)]
        assert after["clicks-0"].records == before["clicks-0"].records[starts["clicks-0"] :]
        assert after["prices-0"].records == before["prices-0"].records
        assert read_as_group(broker, 1) == [1000]
        subprocess.run(write(broker, "clicks", 10), capture_output=True, check=True)
        for each in done["settings"]:
            broker.tool("configs", *each["command"].split()[3:])
        broker.stop()
        broker.start()
        assert broker.offsets("clicks-0") == {"clicks-0": (starts["clicks-0"], 2010)}
        assert "stray" not in broker.log


def one_of_two_log_dirs_fills(disk, work):
    roomy, small = work / "roomy", disk / "data"
    settings = {"log.initial.task.delay.ms": 100, "log.flush.start.offset.checkpoint.interval.ms": 200}
    with Broker(Kafka(), [roomy, small], work / "broker", settings) as broker:
        broker.format()
        broker.start()
        broker.create_topics({"flood": 4}, SEGMENTS)
        subprocess.run(write(broker, "flood", 2000), capture_output=True, check=True)
        trimmed = [{"topic": "flood", "partition": number, "offset": 7} for number in range(4)]
        (work / "trim.json").write_text(json.dumps({"version": 1, "partitions": trimmed}))
        broker.tool("delete-records", "--offset-json-file", work / "trim.json")
        before = broker.consume()
        fill(broker)
        assert broker.wait_for("Stopped serving logs in dir", "Logs for partitions")
        broker.stop()
        assert (roomy / ".kafka_cleanshutdown").exists() and not (small / ".kafka_cleanshutdown").exists()
        take_the_rest(disk)

        asked = ["reclaim", broker.properties, "--bytes", "3MiB"]
        (offered,) = segscope(*asked)["moves"]
        moved = Path(offered["path"])
        last = max(moved.glob("*.log"))
        with last.open("r+b") as file:  # the torn end that a full disk may leave
            file.truncate(max(0, last.stat().st_size - 10))
        done = segscope(*asked, "--move", "--in-place", "--backup", work / "backup")
        assert done["free_bytes_after"] >= 3 * MIB and not moved.exists() and not done["partitions"]
        assert not [*(work / "backup").rglob("*.log")]
        give_inodes_back(disk)
        checked = segscope("check", broker.properties)
        assert checked["restart"][0]["outcome"] == "starts", checked

        for added in (0, 400):
            broker.start()
            after = broker.consume()
            for name, found in after.items():
                assert found.records[: len(before[name].records)] == before[name].records and not found.error
                assert [each.offset for each in found.records] == [*range(7, found.log_end_offset)]
            if not added:
                ends = sum(found.log_end_offset for found in after.values())
                subprocess.run(write(broker, "flood", 400), capture_output=True, check=True)
            assert sum(found.log_end_offset for found in after.values()) == ends + added
            broker.stop()
        assert (roomy / moved.name).is_dir() and not moved.exists() and not [*work.rglob("*-stray")]


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
