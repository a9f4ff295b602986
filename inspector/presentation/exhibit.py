"""A scenario's listing and dumps on its page, where each line of the dumps leads to its point in the chart."""

import re
from typing import Any

from django.http import HttpRequest

from inspector.http.respond import integer
from inspector.presentation import charts, links
from inspector.presentation.drawing.index_charts import offset_chart
from inspector.presentation.tables import with_query
from segments.insight.files.index_entries import BatchSample
from segments.lab.scenarios.exhibit import Exhibit, IndexedBatch

# What an index entry and its batch have in common.
_SHARED = re.compile(r"\b((?:lastOffset|offset|position): \d+)")


def exhibit_context(request: HttpRequest, exhibit: Exhibit) -> dict[str, Any]:
    """The context of `lab/listing.html` and `lab/dumps.html`. `position` in the address selects a batch."""
    pairs, position = exhibit.pairs, integer(request, "position")
    selected = next((pair for pair in pairs if pair.entry.position == position), pairs[-1] if pairs else None)
    return {
        "exhibit": exhibit,
        "listing": [(each, links.child(exhibit.partition, each.file.name)) for each in exhibit.listing],
        "dump_rows": [
            {
                "address": with_query(request, position=pair.entry.position),
                "is_selected": pair is selected,
                "lines": map(_SHARED.split, (pair.log_line, pair.index_line)),
            }
            for pair in pairs
        ],
        "dump_files": [shown.command[-1] for shown in exhibit.transcript()[1:]],
        "selected": selected,
        "selected_link": selected
        and links.child(exhibit.partition, exhibit.segment.log.name, position=selected.entry.position),
        "dump_chart": selected and _chart(request, pairs, selected),
    }


def _chart(request: HttpRequest, pairs: list[IndexedBatch], selected: IndexedBatch) -> charts.Figure:
    figure = offset_chart(BatchSample([pair.batch for pair in pairs], True), [pair.entry for pair in pairs], "")
    for trace in figure["data"]:
        trace["links"] = [with_query(request, position=link.rpartition("=")[2]) + "#dumps" for link in trace["links"]]
    batch, entry = selected.batch, selected.entry
    mark = {
        "type": "scatter",
        "name": "The selected line",
        "mode": "lines",
        "x": [batch.base_offset, entry.offset],
        "y": [batch.position, entry.position],
        "line": {"color": "var(--mark)", "width": 16},
        "hoverinfo": "skip",
    }
    figure["data"].insert(0, mark)
    return figure
