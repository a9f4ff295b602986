"""Jobs: the list, one job's progress as htmx polls it, and cancelling."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django_htmx.http import trigger_client_event

from inspector.http.respond import is_fragment, json_response, page, wants_json
from inspector.presentation.paging import paged_json
from inspector.services import jobs


def job_list(request: HttpRequest) -> HttpResponse:
    found = jobs.recent(limit=50)
    if wants_json(request):
        return json_response({"jobs": [job.as_json() | {"result": None} for job in found]})
    return page(request, "jobs/list.html", {"jobs": found})


def job_cancel(request: HttpRequest, job_id: int) -> HttpResponse:
    jobs.cancel(job_id)
    jobs.wait(jobs.get(job_id), 0.5)
    return job_detail(request, job_id) if wants_json(request) or is_fragment(request) else redirect("job", job_id)


def job_detail(request: HttpRequest, job_id: int) -> HttpResponse:
    job = jobs.get(job_id)
    if wants_json(request):
        return paged_json(request, job.as_json()) if request.method != "POST" else json_response(job.as_json())
    if not is_fragment(request):
        return page(request, "jobs/list.html", {"jobs": [job]})
    response = page(request, "ui/job.html", {"job": job, "reload": "reload" in request.GET})
    detail = {"id": job.pk, "kind": job.kind, "reload": "reload" in request.GET}
    return trigger_client_event(response, "job-finished" if job.finished else "job-progress", detail)
