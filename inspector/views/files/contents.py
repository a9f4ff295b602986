"""Checkpoints, snapshots and the other small files as rows; a service log as text; and any file as bytes."""

from operator import itemgetter
from typing import Any

from django.http import HttpResponse

from inspector.http.respond import encoding, integer, wants_json
from inspector.options import options
from inspector.presentation import links
from inspector.presentation.listings import file_json
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table
from inspector.presentation.values import number, time, visible
from inspector.services import scans
from inspector.views.files.opened import OpenFile
from inspector.views.files.shapes import dissection_json
from segments.format.names import FileKind
from segments.format.source import read_bytes
from segments.insight.files.contents import read_contents
from segments.insight.files.dissect import dissect_file, may_hold_payloads
from segments.insight.files.masking import mask_file_page
from segments.payloads.secrets import Masking

TEXT_BYTES = 32 << 10
_TERMS = {
    "epoch": "leader epoch",
    "producer_id": "producer id",
    "producer_epoch": "producer epoch",
    "last_sequence": "sequence",
    "last_stable_offset": "last stable offset",
    "coordinator_epoch": "coordinator",
}


def show(opened: OpenFile) -> HttpResponse:
    contents = read_contents(opened.file)
    if contents is None:
        return _show_text(opened)
    columns = contents.columns
    sorts = {name: itemgetter(at) for at, name in enumerate(columns)}
    table = Table(opened.request, contents.rows, sorts, search=lambda row: " ".join(map(str, row)), size=100)
    rows = table.showing(lambda row: dict(zip(columns, row, strict=True)))
    if wants_json(opened.request):
        document = {"file": file_json(opened.file), "rows": rows, "problem": contents.problem}
        return paged_json(opened.request, document, **table.counts())
    numeric = [bool(rows) and isinstance(rows.rows[0][name], int) for name in columns]
    heads = [
        (name, name.replace("_", " ").capitalize(), "num" if right else "", _TERMS.get(name, ""))
        for name, right in zip(columns, numeric, strict=True)
    ]
    cells = [[_cell(opened, row, name) for name in columns] for row in rows]
    context = {"table": table, "heads": heads, "cells": cells, "problem": contents.problem}
    return opened.page("decoded", "files/rows.html", context)


def _cell(opened: OpenFile, row: dict[str, Any], name: str) -> tuple[str, str | None, bool]:
    """A cell's text, its link, and whether it is a number."""
    value = row[name]
    partition = opened.partition or opened.log_dir.partitions.get(f"{row.get('topic')}-{row.get('partition')}")
    if name == "timestamp":
        return time(value, "ms"), None, True
    if isinstance(value, int):
        is_offset = name.endswith("offset") and value >= 0
        link = links.offset(partition, value) if partition and is_offset else None
        return number(value) if is_offset else str(value), link, True
    return visible(value[:2000]), links.partition(partition) if partition and name == "topic" else None, False


def _show_text(opened: OpenFile) -> HttpResponse:
    """Show the end of a service log. A file of no known kind gets a page without text."""
    file, text, chosen = opened.file, None, encoding(opened.request)
    position = integer(opened.request, "position")
    start = max(0, file.size - TEXT_BYTES) if position is None else min(position, file.size)
    is_hidden = options().hide_payloads or opened.masking is Masking.STRICT
    if file.kind is FileKind.SERVICE_LOG and not is_hidden and not file.name.endswith((".gz", ".zip")):
        with file.open() as source:
            lines = read_bytes(source, start, TEXT_BYTES).decode(chosen, "replace").expandtabs().splitlines()
        text = "\n".join(map(visible, lines))
    if wants_json(opened.request):
        return opened.json({"position": start, "text": text})
    earlier, later = max(0, start - TEXT_BYTES) if start else None, start + TEXT_BYTES
    context = {"text": text, "encoding": chosen, "earlier": earlier, "later": later if later < file.size else None}
    return opened.page("decoded", "files/text.html", context)


def show_hex(opened: OpenFile) -> HttpResponse:
    file, hide = opened.file, options().hide_payloads
    position = integer(opened.request, "position") or 0
    with file.open() as source:
        found = dissect_file(source, file.kind, position, opened.focus(), hide=hide)
        if opened.masking is Masking.STRICT:
            found = mask_file_page(found, file, source, scans.known(file))
    if wants_json(opened.request):
        return opened.json(dissection_json(found))
    context = {
        "found": found,
        "panes_address": opened.url(tab="hex"),
        "all_hidden": hide and may_hold_payloads(file.kind),
    }
    return opened.page("hex", "files/hex.html", context)
