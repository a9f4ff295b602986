"""When the group coordinator removes a committed offset."""

from segments.replay.groups import Group, Key, OffsetCommit


def expires_at(group: Group, key: Key, commit: OffsetCommit, retention_ms: int) -> int | None:
    """The time from which a commit is removed if no member of its group comes back. None if it is safe for now."""
    if key in group.pending or group.type == "share":
        return None
    _, since, _, chosen = commit
    if group.type == "classic" and group.protocol_type:
        if group.state != "Empty":
            return None  # its time starts only when the coordinator has given up on its members
        since = group.changed_at or since
    return since + retention_ms if chosen is None else chosen
