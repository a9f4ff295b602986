from segments.disk.discovery import discover
from segments.disk.loading import load_partition
from segments.policy.config.effective import Layers, log_config
from segments.policy.recovery.snapshots import Snapshots
from tests.support.logs import plain_batches


def test_recovering_a_segment_does_not_visit_all_the_others(tmp_path, monkeypatch):
    (folder := tmp_path / "orders-0").mkdir()
    for number, batch in enumerate(plain_batches(200)):
        (folder / f"{2 * number:020}.log").write_bytes(batch)
        (folder / f"{2 * number:020}.index").touch()
    visited, rebuild = [], Snapshots.rebuild
    monkeypatch.setattr(
        Snapshots, "rebuild", lambda self, *given, **named: visited.extend(given[0]) or rebuild(self, *given, **named)
    )
    (partition,) = discover([folder]).partitions

    plan = load_partition(partition, "unclean", log_config(Layers()))

    assert (len(plan.steps), plan.log_end_offset, plan.snapshots) == (200, 400, tuple(range(2, 401, 2)))
    assert len(visited) <= 2 * 200
