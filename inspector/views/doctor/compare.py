"""The Doctor's comparison of replicas: those that this server sees, and those on other hosts by their digests."""

import hashlib
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from inspector.http.confirm import Question, ask_first
from inspector.http.errors import errors_shown_in
from inspector.http.respond import page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.command_line import joined_flags
from inspector.presentation.drawing.offset_bars import replica_bars
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table
from inspector.serialize import plain
from inspector.services import checks, inventories, store
from inspector.services.settings import settings_for
from segments.disk.inventory import Cluster, Partition
from segments.disk.stored import from_stored
from segments.doctor.check.faults import faults_in
from segments.doctor.compare.digest import Digest, read_digest
from segments.doctor.compare.pair import ReplicaCopy
from segments.doctor.compare.run import Comparer
from segments.errors import SegscopeError
from segments.format import limits
from segments.progress import Progress, counting

UNASKED_BYTES = 512 * limits.MIB  # opening a tab reads no more than this
MAX_DIGESTS = 8
TONES = {"diverged": "error", "other-topic": "error", "damaged": "error", "behind": "note", "same": "ok"}


class DigestForm(forms.Form):
    digest = forms.FileField(label="A digest", required=False, widget=forms.FileInput({"required": True}))


def _store_name(cluster: Cluster) -> str:
    return f"digests:{cluster.key}"


def compare(request: HttpRequest) -> HttpResponse:
    topic = request.GET.get("topic", "").strip() or None
    cluster = inventories.cluster(request, topic)
    uploaded = store.load(_store_name(cluster)) or {}
    form = DigestForm(request.POST if request.method == "POST" else None)
    if "forget" in request.POST and not wants_json(request):
        title = f"Remove the digest {request.POST['forget']} from {inventories.name(cluster)}?"
        if response := ask_first(request, Question(title, "To use it again, you must upload it again.", "Remove it")):
            return response
    if form.is_bound:
        with errors_shown_in(form, request):
            _change_digests(request, cluster, uploaded)
        if not wants_json(request) and not form.errors:
            return redirect(links.section("doctor-compare", cluster, topic=topic))
    if topic:
        cluster.topic(topic)
    asked = cluster.key, topic, checks.current(cluster).stamp, hashlib.sha256(repr(uploaded).encode()).hexdigest()
    sort = partial(_sort_copies, cluster, topic, uploaded)
    comparing, job = answers.answer(request, "Finding the replicas", ("copies", asked), sort, keep=False)
    if comparing is None and form.errors:  # They would be lost if the page filled in later.
        comparing = sort(lambda *_: None)
    if comparing is None:
        return answers.waiting(request, "Compare replicas", job)
    context: dict[str, object] = {
        "cluster": cluster,
        "topic": topic,
        "digests": [(name, len(digest["replicas"])) for name, digest in uploaded.items()],
        "size": comparing.size,
        "form": form,
    }
    status = 400 if form.errors else 200
    if comparing.size > UNASKED_BYTES and "start" not in request.GET and not wants_json(request):
        return page(request, "repair/compare.html", context, status=status)

    compared, job = answers.answer(
        request,
        "Comparing the replicas",
        ("compare", asked),
        lambda progress: comparing.run(counting(progress, comparing.size)),
    )
    if compared is None and form.errors:
        return page(request, "repair/compare.html", context, status=status)
    if compared is None:
        return answers.waiting(request, "Compare replicas", job)
    here = (copy for each in compared.partitions for copy in each.replicas if not copy.digest)
    checks.doubt(cluster, (str(copy.path) for copy in here if copy.damage or copy.faults))
    rows = Table(request, compared.partitions, search=lambda row: f"{row.name} {row.status}", size=15)
    if wants_json(request):
        return paged_json(request, compared, partitions=rows)
    context |= {
        "compared": compared,
        "job": job,
        "partitions": rows,
        "rows": [(each, TONES[each.status], replica_bars(each)) for each in rows],
        "bad": sum(each.is_bad for each in compared.partitions),
        "damaged": any(not copy.whole for each in compared.partitions for copy in each.replicas),
        "unverified": sum(each.unverified_offsets for each in compared.partitions),
        "arguments": [*uploaded, *joined_flags(topic=topic)],
    }
    return page(request, "repair/compare.html", context, status=status)


def _sort_copies(cluster: Cluster, topic: str | None, uploaded: dict[str, object], progress: Progress) -> Comparer:
    def own() -> Iterator[Partition]:
        partitions = list(cluster.partitions)
        for done, partition in enumerate(partitions):
            progress(done, len(partitions), partition.name)
            yield partition.afresh()

    digests = {Path(name): from_stored(Digest, stored, Path(name)) for name, stored in uploaded.items()}
    sides = [ReplicaCopy(each, None, name) for name, digest in digests.items() for each in digest.replicas]
    return Comparer(own(), sides, topic=topic, settings=settings_for, faults_in=faults_in)


def _change_digests(request: HttpRequest, cluster: Cluster, uploaded: dict[str, object]) -> None:
    if "forget" in request.POST:
        uploaded.pop(request.POST["forget"], None)
    elif not (file := request.FILES.get("digest")):
        raise SegscopeError("bad-value", "Choose a file from `segscope digest`.", field="digest")
    else:
        name = file.name or "digest"
        if name not in uploaded and len(uploaded) >= MAX_DIGESTS:
            raise SegscopeError(
                "over-limit", f"A cluster takes {MAX_DIGESTS} digests at most. Remove one first.", field="digest"
            )
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(file.read(limits.MAX_TEXT_BYTES + 1))
            copy.flush()
            try:
                digest = read_digest(Path(copy.name))
            except SegscopeError as error:
                raise SegscopeError(error.code, error.message.replace(copy.name, name), field="digest") from None
        uploaded[name] = plain(digest)
    store.save(_store_name(cluster), uploaded)
