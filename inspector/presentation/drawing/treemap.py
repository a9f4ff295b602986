"""The disk as nested tiles: log dirs, their topics, and each topic's partitions where there is room."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from inspector.presentation import charts, links
from inspector.presentation.values import size, visible
from segments.disk.inventory import Cluster
from segments.insight.overview import FolderTotal, LogDirTotal, Totals, is_internal

_TOPIC_TILES = 120
_FOLDER_TILES = 12
_SMALLEST_SHARE = 0.004


class Tile(NamedTuple):
    id: str
    parent: str
    label: str
    bytes: int
    colour: str
    link: str | None
    folder: Path | None = None


def treemap(cluster: Cluster, totals: Totals, is_damaged: Callable[[Path], bool]) -> charts.Figure | None:
    """The figure, or None for an empty disk. `is_damaged` tells whether a partition folder has an error."""
    largest = sorted((topic for topic in totals.topics if not topic.internal), key=lambda topic: -topic.log_bytes)
    colours = {topic.name: f"var(--soft{place % 7 + 1})" for place, topic in enumerate(largest)}
    whole = totals.log_bytes + sum(log_dir.service_log_bytes for log_dir in totals.log_dirs)
    if not whole:
        return None
    # Plotly keeps room for a root's label whether or not there is one.
    root, tiles = "", []
    if len(totals.log_dirs) > 1:
        root = "all"
        tiles.append(Tile(root, "", f"{size(whole)} in {len(totals.log_dirs)} log dirs", whole, "var(--surface)", None))
    for log_dir in totals.log_dirs:
        label = log_dir.path.name if log_dir.broker is None else f"Broker {log_dir.broker}: {log_dir.path.name}"
        weight = log_dir.log_bytes + log_dir.service_log_bytes
        tiles.append(Tile(log_dir.id, root, label, weight, "var(--sunken)", links.log_dir(log_dir.id)))
        tiles += _topics(cluster, log_dir, colours, max(3, _TOPIC_TILES // len(totals.log_dirs)), whole)
    tiles = [
        tile._replace(label=f"✕ {tile.label}", colour="var(--soft-error)")
        if tile.folder and is_damaged(tile.folder)
        else tile
        for tile in tiles
        if tile.bytes
    ]
    trace = {
        "type": "treemap",
        "branchvalues": "total",
        "ids": [tile.id for tile in tiles],
        "parents": [tile.parent for tile in tiles],
        "labels": [visible(tile.label) for tile in tiles],
        "values": [tile.bytes for tile in tiles],
        "text": [size(tile.bytes) for tile in tiles],
        "links": [tile.link for tile in tiles],
        "marker": {
            "colors": [tile.colour for tile in tiles],
            "line": {"color": "var(--surface)", "width": 1.5},
            "cornerradius": 4,
            "pad": {"t": 24, "l": 3, "r": 3, "b": 3},
        },
        "root": {"color": "var(--surface)"},
        "tiling": {"pad": 2},
        "pathbar": {"visible": False},
        "textfont": {"color": "var(--ink)"},
        "hovertemplate": "%{label}<br>%{text}<extra></extra>",
    }
    return charts.figure([trace], margin={"l": 0, "r": 0, "t": 0, "b": 0}, uniformtext={"minsize": 10, "mode": "hide"})


def _folder(key: str, parent: str, log_dir: LogDirTotal, folder: FolderTotal, colour: str) -> Tile:
    name = folder.name
    return Tile(key, parent, name, folder.log_bytes, colour, links.folder(log_dir.id, name), log_dir.path / name)


def _topics(cluster: Cluster, log_dir: LogDirTotal, colours: dict[str, str], most: int, whole: int) -> list[Tile]:
    by_topic: dict[str, list[FolderTotal]] = {}
    for folder in log_dir.folders:
        by_topic.setdefault(folder.topic, []).append(folder)
    sized = sorted(((sum(f.log_bytes for f in folders), name) for name, folders in by_topic.items()), reverse=True)
    grey = "var(--soft8)"
    tiles = [Tile(f"{log_dir.id}/service", log_dir.id, "service logs", log_dir.service_log_bytes, grey, None)]
    for place, (weight, name) in enumerate(sized[:most]):
        key, colour = f"{log_dir.id}/{place}", grey if is_internal(name) else colours[name]
        folders = [folder for folder in by_topic[name] if folder.log_bytes]
        if len(folders) == 1:
            tiles.append(_folder(key, log_dir.id, log_dir, folders[0], colour))
            continue
        tiles.append(Tile(key, log_dir.id, name, weight, colour, links.topic(cluster, name)))
        if len(folders) <= _FOLDER_TILES and weight > whole * _SMALLEST_SHARE * len(folders):
            tiles += [_folder(f"{key}/{at}", key, log_dir, one, colour) for at, one in enumerate(folders)]
    if rest := sized[most:]:
        label, weight = f"{len(rest):,} smaller topics", sum(weight for weight, _ in rest)
        tiles.append(Tile(f"{log_dir.id}/rest", log_dir.id, label, weight, grey, links.log_dir(log_dir.id)))
    return tiles
