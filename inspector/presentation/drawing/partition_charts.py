"""Sizes of segments and of partitions, and when each segment was written."""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from inspector.presentation import charts, links
from inspector.presentation.drawing.scale import in_groups
from inspector.presentation.values import size, time_text
from segments.disk.inventory import Partition
from segments.insight.partition_outline import TimeSpan

_MAX_BARS = 150
_COLOURS = {"": "var(--c1)", "active": "var(--c3)", "✕ damaged": "var(--error)"}
# Beyond this ratio the limit would flatten every bar, so it is named instead of drawn.
_LIMIT_IN_SIGHT = 20


class SegmentLimit(NamedTuple):
    """A partition's `segment.bytes`. One that is assumed is not drawn."""

    size: int
    assumed: bool


def segment_sizes(
    partition: Partition, limit: SegmentLimit, damaged: Container[Path], first: int = 0, last: int | None = None
) -> charts.Figure:
    """A bar for each segment from index `first` to `last`. Of very many, the largest in each group is drawn."""
    segments = partition.segments
    places = range(len(segments))[max(0, first) : None if last is None else max(0, last + 1)]
    groups = in_groups(places, _MAX_BARS)
    step = len(groups[0]) if groups else 1
    chosen = [max(group, key=lambda place: segments[place].size) for group in groups]
    largest = max((segments[place].size for place in chosen), default=0)
    in_sight = not limit.assumed and limit.size <= _LIMIT_IN_SIGHT * largest
    labels = {len(segments) - 1: "active"}
    states = ["✕ damaged" if segments[place].log.path in damaged else labels.get(place, "") for place in chosen]
    bars = {
        "type": "bar",
        "x": chosen if step == 1 else [at + (step - 1) / 2 for at in places[::step]],
        "y": [segments[place].size for place in chosen],
        "width": 0.8 * step,
        "marker": {"color": [_COLOURS[state] for state in states], "cornerradius": 3},
        "text": states,
        "textposition": "outside",
        "cliponaxis": False,
        "constraintext": "none",
        "hovertext": [f"{segments[place].log.name}\n{size(segments[place].size)}" for place in chosen],
        "hovertemplate": "%{hovertext}<extra></extra>",
        "links": [links.child(partition, segments[place].log.name) for place in chosen],
    }
    top = max(largest, limit.size, 1) * 1.15 if in_sight else max(largest, 1) * 1.3  # with room for the label
    ticks = [group[0] for group in in_groups(chosen, 6)]
    label = {"xref": "paper", "x": 0, "y": limit.size if in_sight else top, "yanchor": "bottom" if in_sight else "top"}
    text = f"segment.bytes = {size(limit.size)}" + ("" if in_sight else ", far above")
    if limit.assumed:
        text = f"segment.bytes is not known; {size(limit.size)} is assumed"
    xaxis = {"tickvals": ticks, "ticktext": [f"{segments[place].base_offset:,}" for place in ticks], "showgrid": False}
    if len(segments) < 6:
        xaxis["range"] = [-0.6, 5.6]
    return charts.figure(
        [bars],
        xaxis=charts.axis("Base offset", **xaxis),
        yaxis=charts.bytes_axis(top, range=[0, top], fixedrange=True),
        shapes=[charts.horizontal_line(limit.size)] if in_sight else [],
        annotations=[label | {"text": text, "showarrow": False, "xanchor": "left"}],
    )


def timeline(partition: Partition, spans: Sequence[TimeSpan]) -> charts.Figure | None:
    """A line for each segment, from its first batch to its largest timestamp, rising through its offsets."""
    segments = partition.segments
    end_offsets = {segment: after.base_offset for segment, after in pairwise(segments)}
    traces = []
    for name, colour, symbol in (("Closed", "var(--c1)", "circle"), ("Active", "var(--c3)", "diamond")):
        points: dict[str, list[object]] = defaultdict(list)
        for segment, first, largest in spans:
            if (segment is segments[-1]) == (name == "Active") and charts.date(largest):
                text = f"{segment.log.name}\n{time_text(first)}\nto {time_text(largest)}"
                url = links.child(partition, segment.log.name)
                # None breaks the line between two segments.
                points["x"] += [charts.date(first), charts.date(largest), None]
                points["y"] += [segment.base_offset, end_offsets.get(segment, partition.log_end_offset), None]
                points["text"] += [text, text, None]
                points["links"] += [url, url, None]
        if points:
            style = {"line": {"color": colour, "width": 3}, "marker": {"size": 7, "symbol": symbol}}
            hover = "%{text}<extra></extra>"
            traces.append(
                {"type": "scatter", "name": name, "hovertemplate": hover, **points, "mode": "lines+markers", **style}
            )
    xaxis, yaxis = charts.axis("Time (UTC)", type="date"), charts.axis("Offset")
    return charts.figure(traces, showlegend=False, hovermode="closest", xaxis=xaxis, yaxis=yaxis) if traces else None


def partition_sizes(largest_copies: Sequence[Partition]) -> charts.Figure | None:
    """A bar for each partition. Of very many, the largest in each group of neighbours is drawn."""
    sizes = [copy.log_bytes for copy in largest_copies]
    if len(sizes) < 2 or not any(sizes):
        return None
    mean = sum(sizes) / len(sizes)
    chosen = [max(group, key=lambda copy: copy.log_bytes) for group in in_groups(largest_copies, _MAX_BARS)]
    bars = {
        "type": "bar",
        "x": [str(copy.index) for copy in chosen],
        "y": [copy.log_bytes for copy in chosen],
        "width": min(0.8, len(chosen) / 10),
        "marker": {"color": "var(--c1)", "cornerradius": 3},
        "hovertext": [f"{copy.name}\n{size(copy.log_bytes)}" for copy in chosen],
        "hovertemplate": "%{hovertext}<extra></extra>",
        "links": [links.partition(copy) for copy in chosen],
    }
    return charts.figure(
        [bars],
        xaxis=charts.axis("Partition", type="category", showgrid=False),
        yaxis=charts.bytes_axis(max(sizes), fixedrange=True),
        shapes=[charts.horizontal_line(mean)],
        annotations=[{"xref": "paper", "x": 1, "y": mean, "yanchor": "bottom", "text": "mean", "showarrow": False}],
    )
