"""Joins the errors in the brokers' service logs to the result of a check."""

from collections.abc import Sequence
from pathlib import Path

from segments.disk.discovery import discover
from segments.disk.inventory import Broker, Inventory
from segments.doctor.check.result import CheckResult
from segments.doctor.explain.log_files import logs_near, logs_under, owners_of
from segments.progress import Progress


def with_logged_errors(
    result: CheckResult, inventory: Inventory, paths: Sequence[Path], progress: Progress, named: Sequence[Path] = ()
) -> CheckResult:
    """The result with what is in the `named` logs, or else in those that are found. A quick check seeks none.

    `paths` lead to every broker that a log may belong to, also to those that are not in `inventory`.
    """
    logs = named if named or result.checked.quick else [*logs_under(paths), *logs_near(inventory)]
    everyone = discover(paths).brokers if logs else []
    checked = {log_dir.path: log_dir.broker for log_dir in inventory.log_dirs}
    groups: dict[tuple[Broker, ...], list[Path]] = {}
    for log in dict.fromkeys(logs):
        groups.setdefault(owners_of(log, everyone), []).append(log)
    for owners, own in groups.items():
        brokers = [checked[each.log_dirs[0].path] for each in owners if each.log_dirs[0].path in checked]
        if brokers and len(brokers) == len(owners):
            from segments.doctor.explain.logged_errors import with_errors_in  # Explain's rules are slow to import

            result = with_errors_in(result, brokers, own, progress)
    return result
