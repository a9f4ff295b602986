"""Search: records by offset, time, key, header, text, pattern and field; the history of one key; export."""

import hashlib
import time
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import content_disposition_header

from inspector.http.errors import add_error, status_of
from inspector.http.respond import integer, is_fragment, json_response, page, wants_json
from inspector.models import Job
from inspector.options import options
from inspector.presentation import answers, links
from inspector.presentation.forms.search import SearchForm, SearchRequest
from inspector.presentation.tables import page_size, with_query
from inspector.presentation.values import shorten
from inspector.serialize import plain
from inspector.services import inventories, jobs, pacing
from segments.disk.inventory import Cluster, Partition
from segments.errors import SegscopeError
from segments.format.records import Record
from segments.insight.caveats import Caveat
from segments.insight.records.export import Export
from segments.insight.records.matches import Matches, ResumePoint, collect_matches, from_resume, load_matches
from segments.insight.records.search import NOT_TESTED, FoundRecords, bytes_to_search, offset_note, search
from segments.parallel import default_threads
from segments.payloads.encodings import UTF_8, readable
from segments.payloads.meaning import Meaning, interpret
from segments.progress import Progress

KIND = "search"
THREADS = default_threads()
PAGE_PATIENCE, API_PATIENCE = 0.7, 20  # seconds
PREVIEW_CHARS = 110
CELL_CHARS = 300
MAX_LINKED_KEY_BYTES = 512
HEADERS_SHOWN = 6
EXPORT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}


class MatchRow(NamedTuple):
    found: FoundRecords
    record: Record
    url: str
    history_url: str = ""
    key: bytes | str | None = None
    key_note: str | None = None
    value: Meaning | None = None
    preview: tuple[str, str, str] | None = None  # before, the match, and after
    opens: bool = False
    more_headers: int = 0
    cells: list[str | None] | None = None
    failure: str | None = None  # why the columns could not look into it


def _job(request: HttpRequest, cluster: Cluster, asked: SearchRequest) -> Job:
    """The search that the address names, or else a new one. Its key is a hash: keys and values are never stored."""
    limit = page_size(request, 50)
    key = hashlib.sha256(
        repr((cluster.key, asked.command_flags, asked.schema, asked.folder, asked.resume, limit)).encode()
    ).hexdigest()
    if (number := integer(request, "job")) is not None:
        if (job := jobs.get(number)).kind != KIND or job.key != key:
            raise SegscopeError("not-found", f"Job {number} is not this search. Leave out `job` to start it anew.")
        return job
    searches = from_resume(asked.chosen.partitions, asked.query, asked.resume)

    def work(progress: jobs.RunningJob) -> Matches:
        done, latest, shown_at = 0, Matches([], []), 0.0
        progress(0, sum(bytes_to_search([partition], query) for partition, query in searches))

        def on_change(matches: Matches) -> None:
            nonlocal latest
            latest = matches

        def on_read(size: int) -> None:
            nonlocal done, shown_at
            done += size
            if time.monotonic() - shown_at > 0.2 or progress.stop.is_set():
                shown_at = time.monotonic()
                progress.publish(latest)
            progress(done, message=f"{len(latest.places):,} found")

        return collect_matches(searches, limit, on_read, on_change, THREADS)

    return jobs.start(KIND, f"Searching {asked.subject} in {inventories.name(cluster)}", work, key=key)


def _around(data: bytes, wanted: bytes) -> str:
    """The text near the first match, or near the start: more than a preview shows, but not all of a large value."""
    at, reach = max(data.find(wanted), 0), 8 * PREVIEW_CHARS
    return data[max(at - reach, 0) : at + len(wanted) + reach].decode(errors="ignore")


def _preview(text: str, wanted: str) -> tuple[str, str, str]:
    before, match, after = text.partition(wanted) if wanted else (text, "", "")
    if match and len(before) + len(match) > PREVIEW_CHARS - 20:
        before = "…" + before[-40:]
    room = max(20, PREVIEW_CHARS - len(before) - len(match))
    return (before, match, shorten(after, room)) if match else (shorten(text, PREVIEW_CHARS), "", "")


def _row(request: HttpRequest, found: FoundRecords, record: Record, cluster: Cluster, asked: SearchRequest) -> MatchRow:
    topic, encoding = found.partition.topic, asked.query.encoding
    wanted, chosen = readable(asked.query.contains, encoding) or b"", None if encoding == UTF_8 else encoding
    row = MatchRow(found, record, links.offset(found.partition, record.offset, encoding=chosen), key=record.key)
    if found.mark == "below-log-start" or found.segment.log.stage or asked.query.all_copies:
        row = row._replace(
            url=links.file(found.segment, position=found.batch.position, offset=record.offset, encoding=chosen)
        )
    if options().hide_payloads:
        return row
    if asked.columns:
        cells, failure = asked.columns.cells(found.partition, record)
        return row._replace(cells=[cell and shorten(cell, CELL_CHARS) for cell in cells], failure=failure)
    key, value = interpret(topic, record.key, record.value, record.headers, registry=asked.registry, encoding=encoding)
    if record.key and len(record.key) <= MAX_LINKED_KEY_BYTES:
        typed = key.kind == "text" and key.text().isprintable() and key.text().encode(encoding, "replace") == key.data
        spelling = {"key": key.text()} if typed else {"key": record.key.hex(), "key_encoding": "hex"}
        spelling |= {
            name: request.GET[name]
            for name in ("schema", "schema_id", "message_type", "encoding")
            if name in request.GET
        }
        spelling |= {"log_dir": asked.folder.log_dir.id, "folder": asked.folder.name} if asked.folder else {}
        row = row._replace(history_url=links.section("search", cluster, topic=topic, **spelling))
    row = row._replace(key=key.text() if key.is_structured and key.kind != "json" else key.utf8 or record.key)
    row = row._replace(key_note=key.note) if key.is_structured else row
    if value.is_structured or (record.value and value.kind != "hex"):
        for pattern in asked.query.patterns:
            wanted = (
                wanted or (pattern.find(value.utf8 or value.text().encode(errors="replace")) or b"")[:PREVIEW_CHARS]
            )
        text = _around(value.utf8, wanted) if value.utf8 else value.text()
        opens = value.is_structured or len(text) > PREVIEW_CHARS
        row = row._replace(preview=_preview(text, wanted.decode(errors="replace")), opens=opens)
    return row._replace(value=value, more_headers=max(0, len(record.headers) - HEADERS_SHOWN))


def _stored(asked: SearchRequest, job: Job) -> tuple[dict[str, Any], list[FoundRecords], str | None]:
    """The job's `Matches` so far, the records at their places, and the `resume` of the next page."""
    matches = job.result or plain(Matches([], []))
    found = list(load_matches(matches["places"], inventories.whole_partition, show_secrets=options().show_secrets))
    return matches, found, asked.resume_text(ResumePoint(**matches["next"])) if matches["next"] else None


def _results(request: HttpRequest, cluster: Cluster, asked: SearchRequest, job: Job) -> dict[str, Any]:
    """The context of `search/results.html`."""
    matches, found, resume = _stored(asked, job)
    rows = [_row(request, each, record, cluster, asked) for each in found for record in each.records]
    complete = job.state == Job.State.DONE and not resume
    is_history = (
        asked.query.key is not None and bool(asked.topic) and not (asked.query.all_copies or asked.query.ignore_case)
    )
    # Only the whole history tells which record counts. Its flags are the topic and the key, each with its value.
    has_holes = matches["obstacle_count"] or any(each.code == "end-lost" for each in asked.chosen.incomplete_because)
    whole = complete and not (asked.resume or has_holes) and len(asked.flags) == 4 and is_history
    export = reverse("search-export")
    return {
        "asked": asked,
        "read_paths": [asked.folder.path] if asked.folder else inventories.paths(cluster),
        "job": job,
        "rows": rows,
        "gone": len(matches["places"]) - len(rows),
        "complete": complete,
        "is_history": is_history,
        "latest": {row.found.partition.index: row for row in rows if whole and not row.found.mark}.values(),
        "any_headers": any(row.record.headers for row in rows),
        "obstacles": [(each, links.path(each["path"], position=each["position"])) for each in matches["obstacles"]],
        "more_obstacles": matches["obstacle_count"] - len(matches["obstacles"]),
        "first_url": with_query(request, job=None, resume=None),
        "next_url": resume and with_query(request, job=None, resume=resume),
        "exports": {
            name: with_query(request, export, job=None, resume=None, limit=None, format=name) for name in EXPORT_TYPES
        },
    }


def _export(asked: SearchRequest) -> Export:
    query, hide = asked.query, options().hide_payloads
    return Export(
        asked.registry, hide_payloads=hide, encoding=query.encoding, columns=asked.columns, located=query.all_copies
    )


def _as_json(asked: SearchRequest, job: Job, notes: list[str]) -> HttpResponse:
    job.raise_if_failed()
    matches, found, resume = _stored(asked, job)
    export = _export(asked)
    answer = {
        "records": [export.fields(each, record) for each in found for record in each.records],
        "obstacles": matches["obstacles"],
        "obstacle_count": matches["obstacle_count"],
        "incomplete_because": asked.chosen.incomplete_because
        + [
            Caveat(each["code"], each["message"])
            for each in matches["obstacles"]
            if each["is_damage"] or each["code"] == NOT_TESTED
        ],
        "notes": notes,
        "next": resume,
        "job": job.as_json() | {"result": None},
    }
    return json_response(answer, status=200 if job.finished else 202)


def _folders(cluster: Cluster, form: SearchForm) -> list[Partition]:
    """The folders that bear the name that was asked for, whether or not a broker would serve them."""
    topic, index = form.cleaned_data["topic"], form.cleaned_data["partition"]
    return [each for each in cluster.partitions if each.topic == topic and index in (None, each.index)]


def _prepare(
    request: HttpRequest, cluster: Cluster, form: SearchForm
) -> tuple[tuple[SearchRequest, list[str]] | None, Job | None]:
    """The search that the form asks for, with its notes. It takes the metadata, and a look at each replica."""

    def work(_: Progress) -> tuple[SearchRequest, list[str]]:
        asked = choose()
        offsets = (offset_note(each, asked.query) for each in asked.chosen.partitions)
        return asked, [*asked.chosen.notes, *filter(None, offsets)]

    choose = form.parse(cluster)
    typed = sorted((name, text) for name, text in form.data.items() if name != "job")
    key = answers.cache_key(cluster), hashlib.sha256(repr(typed).encode()).hexdigest()
    return answers.answer(request, "Choosing the replicas to search", key, work, keep=False)


def search_page(request: HttpRequest) -> HttpResponse:
    """The form posts, so that a schema of any length arrives, and is then sent on to the search's own address."""
    given = request.POST if request.method == "POST" else request.GET
    cluster = inventories.cluster(request, given.get("topic"))
    is_asked = given.keys() & {"topic", "include", "all_topics"} or wants_json(request)
    form = SearchForm(given if is_asked else None, request.FILES.get("schema_file"))
    context = {
        "cluster": cluster,
        "form": form,
        "topics": sorted(cluster.topics, key=lambda name: name.startswith("_")),
    }
    if not form.is_bound:
        return page(request, "search/page.html", context)
    try:
        prepared, job = _prepare(request, cluster, form)
    except SegscopeError as error:
        if wants_json(request):
            raise
        if error.code in ("unknown-topic", "unknown-partition") and (folders := _folders(cluster, form)):
            return page(request, "search/page.html", context | {"out_of_service": folders, "no_json": True})
        if not form.errors:
            add_error(form, error)
        return page(request, "search/page.html", context, status=403 if status_of(error) == 403 else 400)
    if request.method == "POST":
        return redirect(links.section("search", None, **form.address_query()))
    if prepared is None:
        return answers.waiting(request, "Search", job)
    asked, notes = prepared
    job = _job(request, cluster, asked)
    if not is_fragment(request):
        job = jobs.wait(job, API_PATIENCE if wants_json(request) else pacing.patience(cluster, PAGE_PATIENCE))
    if wants_json(request):
        return _as_json(asked, job, notes)
    template = "search/results.html" if is_fragment(request) else "search/page.html"
    return page(request, template, context | _results(request, cluster, asked, job) | {"notes": notes})


def search_export(request: HttpRequest) -> StreamingHttpResponse:
    asked = SearchForm(request.GET).parse(inventories.cluster(request, request.GET.get("topic")))()
    if (name := request.GET.get("format", "jsonl")) not in EXPORT_TYPES:
        raise SegscopeError("bad-value", f"format is jsonl or csv, not {name!r}.", field="format")
    blocks = _export(asked).download(
        search(asked.chosen.partitions, asked.query, threads=THREADS), as_csv=name == "csv"
    )
    response = StreamingHttpResponse(blocks, content_type=EXPORT_TYPES[name])
    stem = "".join(each if each.isprintable() else "_" for each in asked.topic or "records")
    response["Content-Disposition"] = content_disposition_header(True, f"{stem}.{name}") or "attachment"
    return response
