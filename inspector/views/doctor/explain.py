"""Explain an error: from pasted text to the finding and its bytes. The work is a job, whose id is the address."""

import hashlib
import shutil
import tempfile
from functools import partial
from io import BufferedRandom, BufferedReader, BytesIO
from typing import NamedTuple, cast

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from inspector.http.errors import add_error
from inspector.http.respond import integer, is_on, json_response, page, wants_json
from inspector.models import Job
from inspector.presentation import links
from inspector.presentation.answers import API_WAIT_SECONDS, pending_json
from inspector.services import checks, inventories, jobs, pacing
from inspector.services.check_cache import scan_cache
from inspector.services.settings import settings_for
from segments.disk.inventory import Cluster, Inventory
from segments.disk.stored import from_stored
from segments.doctor.check.options import CheckOptions
from segments.doctor.explain.result import ErrorLocation, Explanation, Incident
from segments.doctor.explain.run import EMPTY, explain, likeliest_cluster
from segments.doctor.explain.stream import LogReader
from segments.doctor.findings.finding import Finding
from segments.errors import SegscopeError
from segments.progress import counting

KIND = "explain"
_PAGE_WAIT_SECONDS = 2
_MAX_KEPT_TEXT = 100_000
_MAX_TEXT_IN_COMMAND = 300


class ErrorForm(forms.Form):
    error = forms.CharField(
        label="A line, a stack trace or a whole log",
        help_text="From a broker or a client. Paths in it may be another machine's.",
        required=False,
        widget=forms.Textarea({"rows": 6, "spellcheck": "false"}),
    )
    log = forms.FileField(
        label="Or a server.log",
        help_text="Plain or compressed, of up to 64 MiB as it is sent. The command reads one of any size.",
        required=False,
    )
    alone = forms.BooleanField(label="Answer from the text alone, because it is about other files", required=False)


class Explained(NamedTuple):
    """The result of a job."""

    text: str
    explanation: Explanation | None
    alone: bool = False
    file_name: str = ""


def explain_error(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    if (job_id := integer(request, "job")) is not None and request.method != "POST":
        return _show(request, cluster, jobs.get(job_id))
    given = request.POST if request.method == "POST" else request.GET
    upload = request.FILES.get("log")
    if "error" not in given and not upload and not wants_json(request):
        return page(request, "doctor/explain.html", {"cluster": cluster, "form": ErrorForm()})
    text = given.get("error", "").replace("\0", "\ufffd")  # a malformed file's zeros are often quoted in the error
    if not upload and not text.strip():
        error = SegscopeError("bad-value", EMPTY, field="error")
        if wants_json(request):
            raise error
        form = ErrorForm({"error": text[:_MAX_KEPT_TEXT]})
        add_error(form, error)
        return page(request, "doctor/explain.html", {"cluster": cluster, "form": form}, status=400)
    cluster = likeliest_cluster([cluster, *inventories.current().clusters], text)
    # No broker writes a log about a sandbox, and its files must not seem to confirm one.
    alone = is_on(request, "alone") or bool(upload and cluster.sandbox)
    log = tempfile.TemporaryFile()  # noqa: SIM115 (the job closes it, since an upload ends with its request)
    shutil.copyfileobj(upload or BytesIO(text.encode(errors="replace")), log)
    log.seek(0)
    key = f"{cluster.key}:{alone}:{hashlib.file_digest(log, 'sha256').hexdigest()}"
    asked = Explained("", None, alone, upload.name or "") if upload else Explained(text[:_MAX_KEPT_TEXT], None, alone)
    neighbours = [each.afresh() for each in inventories.current().clusters if each.key != cluster.key]
    work = partial(_work, cluster.afresh(), neighbours, asked, log)
    job = jobs.start(KIND, f"Explain an error in {inventories.name(cluster)}", work, key=key)
    if wants_json(request):
        return _show(request, cluster, job)
    return redirect(links.section("doctor-explain", cluster, job=job.pk))


def _work(
    cluster: Cluster, neighbours: list[Cluster], asked: Explained, log: BufferedRandom, progress: jobs.RunningJob
) -> Explained:
    progress.publish(asked)
    log.seek(0)
    reader = LogReader(counting(progress))
    inventory, neighbours = (Inventory([], [], []), []) if asked.alone else (Inventory([], [cluster], []), neighbours)
    # Not from the check's cache: a disk that rots changes neither a file's size nor its time.
    with log, scan_cache(afresh=True) as cache:
        options = CheckOptions(store=cache, settings=settings_for)
        entries = reader.stream(cast(BufferedReader, log))
        explanation = explain(inventory, entries, options, progress, neighbours, reader.notes)
    checks.take_in(cluster, _findings(explanation))
    return asked._replace(explanation=explanation)


def _findings(explanation: Explanation) -> list[Finding]:
    return [found for each in explanation.incidents for found in (*each.findings, *each.other_findings)]


def _show(request: HttpRequest, cluster: Cluster, job: Job) -> HttpResponse:
    if job.kind != KIND:
        raise SegscopeError("not-found", f"Job {job.pk} is no explanation.")
    job = jobs.wait(job, API_WAIT_SECONDS if wants_json(request) else pacing.patience(cluster, _PAGE_WAIT_SECONDS))
    text, explanation, alone, file_name = from_stored(Explained, job.result) if job.result else Explained("", None)
    if wants_json(request):
        return json_response(explanation) if explanation else pending_json(job)
    fits = len(text) <= _MAX_TEXT_IN_COMMAND and text.isprintable()
    context = {
        "cluster": cluster,
        "form": ErrorForm(initial={"error": text, "alone": alone}),
        "job": job,
        "explanation": explanation,
        "incidents": [(each, _places(each)) for each in explanation.incidents] if explanation else [],
        "arguments": [
            *([] if alone else inventories.paths(cluster)),
            *([file_name] if file_name else ["--error", text if fits else "-"]),
        ],
    }
    return page(request, "doctor/explain.html", context)


def _places(incident: Incident) -> list[tuple[ErrorLocation, str, str]]:
    """The incident's places, each with its own address and its partition's."""
    places = []
    for place in incident.places:
        offset = None if place.first_offset is None else incident.named.offset
        url = links.path(place.path, position=place.position, offset=offset)
        folder = next((path for path in (place.path, place.path.parent) if path.is_dir()), place.path)
        places.append((place, url, links.path(folder) if place.topic else ""))
    return places
