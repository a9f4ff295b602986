"""The order of a plan's commits: a broker that starts after any of them must lose no more than before the first.

They are planned with the metadata log first, whose damage would cost every partition, and each partition's segments
before the files that derive from them. But whatever keeps the broker from starting also keeps it from truncating, so
that is lifted last.
"""

from collections.abc import Iterable, Sequence

from segments.doctor.changes import Commit
from segments.doctor.forecast.result import Forecast
from segments.format.names import METADATA_TOPIC


def in_safe_order(commits: Sequence[Commit], forecasts: Iterable[Forecast]) -> list[Commit]:
    stoppers = {reason.path for each in forecasts for reason in each.reasons if reason.effect in ("fatal", "offline")}
    stopping_folders = {path.parent for path in stoppers}

    def turn(commit: Commit) -> int:
        lifts = any(commit.folder / change.name in stoppers for change in commit.changes)
        if commit.folder == commit.log_dir:
            return 3 if lifts else 0
        if commit.folder not in stopping_folders:
            return 0
        # A compaction's leftovers must be gone before a segment beside them is exchanged.
        if not lifts or commit.changes[0].name.endswith((".swap", ".cleaned")):
            return 1
        return 4 if commit.folder.name == f"{METADATA_TOPIC}-0" else 2

    return sorted(commits, key=turn)
