"""Scenarios of things going wrong: a crash, bit rot, a hanging transaction, a replica that falls behind."""

from contextlib import nullcontext

from segments.doctor.plan.result import Request
from segments.engine.options import Ending, ProducerOptions
from segments.engine.sandbox import Sandbox
from segments.lab.damage import damage, tear_unacknowledged
from segments.lab.scenarios.outcome import StepOutcome
from segments.lab.scenarios.steps import TOPIC, Scenario, ScenarioStep, StepLink, write_orders
from segments.repair.run import repair_in_place
from segments.units import plural

_DOCTOR = StepLink("The doctor's forecast", "doctor")
_STRIP = StepLink("The partition's strip", "partition")


def _killed_mid_write(box: Sandbox) -> None:
    write_orders(box, 200)
    box.broker(1, "kill")
    tear_unacknowledged(box, TOPIC)


def _power_cut(box: Sandbox) -> None:
    write_orders(box, 30)
    box.broker(1, "power-cut")
    box.broker(1, "start")


def _torn(seen: StepOutcome) -> str:
    return (
        f"The producer sent {seen.written} orders, and the log holds {seen.after.end}. The last "
        f"{seen.written - seen.after.end} were in the batch that was being written, and were never acknowledged. "
        "The scenario stages that moment by cutting the file after the kill."
    )


def _recovered(seen: StepOutcome) -> str:
    cut = sum(seen.before.sizes) - sum(seen.after.sizes)
    return f"Recovery cut off {plural(cut, 'byte')}, and the log still holds {seen.after.end} orders."


def _lost_with_the_power(seen: StepOutcome) -> str:
    older, new = seen.before.end - seen.after.end, seen.written
    return (
        f"The log fell back to {seen.after.end} orders. It lost {older + new}: the {new} new ones, and {older} older "
        "ones that were not flushed either. The last flush was at the last roll, and neither the kill nor the "
        "recovery made another."
    )


CRASH = Scenario(
    "crash",
    "A crash and its recovery",
    "What a kill costs, what a power cut costs, and what the broker does at its next start.",
    {"segment.bytes": 20_000},
    (
        ScenarioStep(
            "Kill the broker in mid-write",
            "There is no .kafka_cleanshutdown, the indexes are still 10 MiB, and the log ends in half a batch. Every "
            "whole batch is there: the operating system holds what a killed process wrote.",
            _killed_mid_write,
            (StepLink("The torn tail", "damage"), _DOCTOR),
            _torn,
        ),
        ScenarioStep(
            "Start it",
            "Without the clean marker, the broker reads every segment from the recovery point on, verifies the CRCs, "
            "cuts the log at the first bad byte and rebuilds the indexes. Here that costs the half batch alone.",
            lambda box: box.broker(1, "start"),
            (StepLink("The active segment", ".log"),),
            _recovered,
        ),
        ScenarioStep(
            "Write 30 orders, cut the power, start again",
            "A power cut loses even acknowledged orders. Kafka leaves flushing to the operating system, and this is "
            "the worst case, in which that had written nothing out yet. Kafka counts on replicas for durability; "
            "flush.messages=1 would buy it with an fsync for every batch.",
            _power_cut,
            (_STRIP,),
            _lost_with_the_power,
        ),
    ),
)


def _rot(box: Sandbox) -> None:
    write_orders(box, 300)
    damage(box, "flip-bit", TOPIC)


def _restart(box: Sandbox) -> None:
    box.broker(1, "stop")
    box.broker(1, "start")


def _mend(box: Sandbox) -> None:
    def change() -> str:
        backup = box.root / "backups/flipped-bit"
        # The scenario holds the sandbox's lock already.
        repaired = repair_in_place(Request(paths=(box.root,)), backup, lambda root: nullcontext())
        return " ".join(step.message for step in repaired.plan.steps) or "There was nothing to mend."

    box.change_files("repair", change)


FLIPPED_BIT = Scenario(
    "flipped-bit",
    "A flipped bit, found and mended",
    "One bit rots in an old segment. Kafka never notices; the CRC says exactly which it was.",
    {"segment.bytes": 20_000},
    (
        ScenarioStep(
            "Flip one bit",
            "One batch in a closed segment no longer matches its CRC. A consumer that reaches it stops there for good, "
            "though the batches on both sides are whole.",
            _rot,
            (StepLink("The damage, in place", "damage"), StepLink("The doctor's finding", "doctor")),
        ),
        ScenarioStep(
            "Restart the broker",
            "It starts without a word. After a clean stop it verifies nothing, and even after a crash only the "
            "segments from the recovery point on.",
            _restart,
            (StepLink("Still there", "damage"),),
        ),
        ScenarioStep(
            "Mend it",
            "A CRC is linear: the difference between the stored and the computed one depends only on where the bit "
            "is. That locates it, and flipping it back restores the very bytes that the producer sent.",
            _mend,
            (StepLink("The same batch, whole", "damage"), StepLink("A clean bill of health", "doctor")),
        ),
    ),
)


def _transaction(box: Sandbox, name: str, count: int, ending: Ending) -> None:
    write_orders(box, count, ProducerOptions(batch_records=5, transactional_id=name, ending=ending))


def _two_endings(box: Sandbox) -> None:
    _transaction(box, "checkout-1", 10, "commit")
    _transaction(box, "checkout-1", 5, "abort")


def _hang(box: Sandbox) -> None:
    _transaction(box, "checkout-2", 5, "hang")
    _transaction(box, "checkout-1", 20, "commit")


_HANGS_AT = 10 + 1 + 5 + 1  # two transactions and their markers

HANGING_TRANSACTION = Scenario(
    "hanging-transaction",
    "A hanging transaction",
    "A transaction that never gets its marker stops every read_committed consumer behind it.",
    {},
    (
        ScenarioStep(
            "Commit one, abort one",
            "Each transaction ends in a control batch that takes an offset of its own. The aborted records stay in the "
            "log, and the .txnindex tells read_committed consumers to drop them.",
            _two_endings,
            (StepLink("The markers", ".log"), StepLink("The transaction index", ".txnindex")),
        ),
        ScenarioStep(
            "Lose a marker",
            "The coordinator has forgotten checkout-2, so no timeout will ever abort it. The last stable offset stays "
            f"at {_HANGS_AT}, and the 20 committed orders behind it are out of reach.",
            _hang,
            (StepLink("The hanging transaction", "transactions"), _STRIP),
        ),
        ScenarioStep(
            "Abort it by hand",
            "kafka-transactions.sh abort writes the missing marker. The last stable offset leaps to the log end, and "
            "the consumers move on.",
            lambda box: box.abort_hanging(TOPIC, 0, _HANGS_AT),
            (
                StepLink("No open transaction", "transactions"),
                StepLink("The new marker", "offset", offset=_HANGS_AT + 26),
            ),
        ),
    ),
)


def _fall_behind(box: Sandbox) -> None:
    box.broker(3, "stop")
    write_orders(box, 150)


def _new_leader(box: Sandbox) -> None:
    box.broker(1, "stop")
    write_orders(box, 80)


def _catch_up(box: Sandbox) -> None:
    box.broker(3, "start")
    box.broker(1, "start")


def _replica_ends(seen: StepOutcome) -> str:
    held = (f"{each.log_end_offset} on broker {each.log_dir.broker.id}" for each in seen.replicas)
    return f"The logs end at offset {', '.join(held)}."


LAGGING_REPLICA = Scenario(
    "lagging-replica",
    "A lagging replica",
    "Three copies of one log: one falls behind, the leader changes, and all catch up.",
    {"segment.bytes": 20_000},
    (
        ScenarioStep(
            "Write to three replicas",
            "Broker 1 leads. The followers store its batches as they are, so the three folders hold the same bytes.",
            lambda box: write_orders(box, 100),
            (_STRIP,),
            _replica_ends,
        ),
        ScenarioStep(
            "Stop broker 3, and write on",
            "Broker 3 leaves the in-sync set, and the other two carry on. Its log is shorter, and agrees with theirs "
            "as far as it goes: that is lag, not divergence.",
            _fall_behind,
            (_STRIP, StepLink("Compare the replicas", "doctor-compare")),
            _replica_ends,
        ),
        ScenarioStep(
            "Stop the leader too",
            "Broker 2 takes over with a new leader epoch. Every batch carries the epoch that it was written in, and "
            "leader-epoch-checkpoint says where each began.",
            _new_leader,
            (_STRIP,),
            _replica_ends,
        ),
        ScenarioStep(
            "Start both again",
            "Each asks the leader where its own last epoch ended, cuts off anything beyond that, and fetches the rest. "
            "The three logs are equal again.",
            _catch_up,
            (_STRIP, StepLink("Compare the replicas", "doctor-compare")),
            _replica_ends,
        ),
    ),
    brokers=3,
)
