"""A cluster's totals. Those of a large cluster are kept between requests, and counted again in the background."""

from functools import lru_cache, partial

from inspector.services import pacing
from inspector.services.background import BackgroundValue
from segments.disk.inventory import Cluster
from segments.insight.overview import Totals, count
from segments.progress import Progress

_LARGE_FOLDERS = 500
_LARGE_SEGMENTS = 5000


def kept(cluster: Cluster) -> Totals | None:
    """The last totals; `counted_at` says how old they are. None for a sandbox and a small cluster: count those now."""
    last = _totals_of(cluster)
    if last.value is None or cluster.sandbox or not _is_large(last.value):
        return None
    last.refresh(partial(count, cluster, lambda *_: pacing.give_way()))
    return last.value


def count_now(cluster: Cluster, progress: Progress) -> Totals:
    with pacing.urgent():
        return _totals_of(cluster).compute(partial(count, cluster, progress))


def _totals_of(cluster: Cluster) -> BackgroundValue[Totals]:
    return _by_log_dirs(tuple(log_dir.id for log_dir in cluster.log_dirs))


@lru_cache(maxsize=64)
def _by_log_dirs(ids: tuple[str, ...]) -> BackgroundValue[Totals]:
    return BackgroundValue(min_rest_seconds=30)


def _is_large(counted: Totals) -> bool:
    folders = sum(log_dir.partitions for log_dir in counted.log_dirs)
    return folders > _LARGE_FOLDERS or counted.segments > _LARGE_SEGMENTS
