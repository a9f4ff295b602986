"""The forecast against what real Kafka did with the same damaged directories."""

from functools import cache, reduce

import pytest

from segments.disk.discovery import discover
from segments.doctor.forecast.run import forecast_broker
from segments.replay.survey import Survey
from segments.units import wall_clock
from tests.support.damage.cases import CASES
from tests.support.damage.observe import NAMES, damaged, observe, plan_starts, recorded, release_of
from tests.support.oracle.kafka import need_kafka

RECORDED = recorded()
STARTS = plan_starts(CASES)
# One start with many harmed partitions, one that fails, and one that takes a log dir offline.
OBSERVED_ALWAYS = ("unclean: bad CRC in a recovered segment", "clean: recovery points zeroed")


def rows_of(forecast):
    rows = dict.fromkeys(NAMES)
    for each in forecast.partitions:
        if each.name in rows and each.log_end_offset is not None:
            after = each.log_start_offset_after_retention, each.bytes_after_retention
            rows[each.name] = [each.log_start_offset, each.log_end_offset, *after]
    return rows


@pytest.fixture(scope="module")
def forecasts(bases, tmp_path_factory):
    """Of the very directories that Kafka was started on: unaided, and with what `check` would have learned."""

    @cache
    def of_start(number):
        root = damaged(STARTS[number], bases, tmp_path_factory.mktemp("start") / "data")
        (broker,) = discover([root / "server.properties"]).brokers
        unaided = forecast_broker(broker, now=wall_clock())
        if not STARTS[number][0][1]:
            return unaided, unaided
        surveys = {
            each.log.location: reduce(Survey.plus, each.walk(), Survey())
            for folder in broker.partitions
            for each in folder.segments
        }
        return unaided, forecast_broker(broker, now=wall_clock(), surveys=surveys)

    return of_start


@pytest.mark.parametrize(
    ("number", "case", "partition"),
    [pytest.param(number, *each, id=each[0].name) for number, start in enumerate(STARTS) for each in start],
)
def test_the_forecast_agrees_with_kafka(number, case, partition, forecasts):
    seen = RECORDED[case.name]
    loses = seen["broker"] == "starts" and any(each.loses for each, _ in STARTS[number])
    for forecast in forecasts(number):
        rows = rows_of(forecast)
        assert forecast.outcome == ("loses-data" if loses else seen["broker"])
        if seen["broker"] == "fails":
            assert not any(rows.values())
        elif partition:
            assert {case.topic: rows[partition]} == seen["partitions"]
            assert any(each.losses for each in forecast.partitions if each.name == partition) == case.loses
        else:
            assert rows == seen["partitions"]


def test_every_loss_was_seen_in_what_kafka_served():
    for case in (each for each in CASES if each.loses and RECORDED[each.name]["broker"] == "starts"):
        healthy = RECORDED[f"{case.base}: no damage"]["partitions"]
        expected = {case.topic: healthy[f"{case.topic}-0"]} if case.topic else healthy
        assert RECORDED[case.name]["partitions"] != expected, case.name


@pytest.mark.kafka
@pytest.mark.parametrize(
    "start",
    [
        pytest.param(start, id=name, marks=() if name in OBSERVED_ALWAYS else pytest.mark.full)
        for start in STARTS
        if (name := start[0][0].name)
    ],
)
def test_kafka_still_does_what_was_recorded(start, bases, tmp_path):
    need_kafka(release_of(start[0][0].base))
    assert observe(start, bases, tmp_path)[0] == {case.name: RECORDED[case.name] for case, _ in start}
