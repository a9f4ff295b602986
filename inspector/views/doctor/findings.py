"""The Doctor: the verdict, the findings, and each broker's next start."""

from collections import Counter
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from inspector import report
from inspector.http.respond import integer, is_on, page, wants_json
from inspector.models import Job
from inspector.presentation import links
from inspector.presentation.answers import API_WAIT_SECONDS, answer, cache_key, pending_json
from inspector.presentation.command_line import flags
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, text_of
from inspector.services import checks, inventories, pacing
from inspector.templatetags.health import verdict_context
from segments.disk.inventory import Cluster
from segments.doctor.check.result import OUTCOMES, CheckResult
from segments.doctor.findings.finding import SEVERITIES, Finding
from segments.doctor.forecast.result import Forecast, PartitionForecast
from segments.doctor.stop.result import SAFETIES, Stop, before_restart
from segments.doctor.stop.run import judge_stops
from segments.errors import SegscopeError

_MAX_REASONS = 5


class ForecastRow(NamedTuple):
    """A partition's row in the forecast."""

    broker: int | None
    forecast: PartitionForecast

    @property
    def url(self) -> str:
        return links.path(self.forecast.log_dir / self.forecast.name)

    @property
    def effect(self) -> tuple[bool, ...]:
        """A sort key: the worse the start is for the partition, the larger."""
        return (
            bool(self.forecast.losses),
            self.forecast.expires,
            bool(self.forecast.removals),
            bool(self.forecast.recovery_bytes),
        )


def doctor(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    if request.method == "POST":
        return _start(request, cluster)
    state = checks.current(cluster)
    if wants_json(request):
        checks.wait(cluster, API_WAIT_SECONDS if state.health is None else 0)
        if state.health and is_on(request, "before_restart"):
            result = state.health.result
            return _paged(request, result, before_restart=before_restart(judge_stops(cluster), result))
        return _as_json(request, state)
    context = verdict_context(cluster, state)
    if result := context["result"]:
        context |= _findings(request, result) | _restart(request, result)
        stops, context["judging"] = _stops(request, cluster)
        safeties = before_restart(stops or [], result).brokers
        context["safeties"] = [(SAFETIES[each.outcome][0], each) for each in safeties]
        crash = state.health and state.health.assumed_crash
        context["flags"] = flags(quick=result.checked.quick, deep=result.checked.deep, assume_crash=crash)
    return page(request, "doctor/check.html", context)


def _start(request: HttpRequest, cluster: Cluster) -> HttpResponse:
    switches = {name: is_on(request, name) for name in ("full", "deep", "assume_crash", "quick")}
    if switches["quick"]:
        switches |= {"full": False, "deep": False}
    checks.start(cluster, checks.CheckMode(**switches))
    checks.wait(
        cluster, API_WAIT_SECONDS if wants_json(request) else pacing.patience(cluster, checks.PAGE_WAIT_SECONDS)
    )
    if not wants_json(request):
        return redirect(links.section("doctor", cluster))
    return _as_json(request, checks.state(cluster), latest_only=True)


def _as_json(request: HttpRequest, state: checks.CheckState, latest_only: bool = False) -> HttpResponse:
    job = state.job
    if state.health and not (job and latest_only):
        return _paged(request, state.health.result)
    return pending_json(job)


def _paged(request: HttpRequest, result: CheckResult, **more: object) -> HttpResponse:
    return paged_json(request, result, findings=Table(request, result.findings), **more)


def _findings(request: HttpRequest, result: CheckResult) -> dict[str, object]:
    broker, severity = integer(request, "broker", low=-1), request.GET.get("severity")
    if severity not in (None, *SEVERITIES):
        raise SegscopeError("bad-value", f"severity must be one of: {', '.join(SEVERITIES)}.", field="severity")
    found = [each for each in result.findings if broker in (None, each.broker)]
    if claim := next((each for each in result.claims if each.code == request.GET.get("claim")), None):
        found = [each for each in found if each.code in claim.finding_codes]
    counts = Counter(each.severity for each in found)
    # Harmless notes would bury what matters, so they wait behind their button.
    if severity:
        wanted = [each for each in found if each.severity == severity]
    else:
        wanted = [each for each in found if each.severity != "note" or "q" in request.GET]
    return {
        "findings": Table(request, wanted, search=text_of("code", "title", "path", "message"), size=20),
        "counts": [(each, counts[each]) for each in SEVERITIES if counts[each]],
        "severity": severity,
        "broker": broker,
        "claim": claim,
        "claims": sorted(result.claims, key=lambda each: ("fails", "unknown", "holds").index(each.state)),
        "total": counts["error"] + counts["warning"],
    }


def _restart(request: HttpRequest, result: CheckResult) -> dict[str, object]:
    sorts = {
        "effect": lambda row: row.effect,
        "partition": lambda row: (row.forecast.topic, row.forecast.partition),
        "broker": lambda row: row.broker,
        "end": lambda row: row.forecast.log_end_offset,
        "recovery": lambda row: row.forecast.recovery_bytes,
    }
    rows = (ForecastRow(forecast.broker, each) for forecast in result.restart for each in forecast.partitions)
    return {
        "brokers": [_broker(forecast, result.findings) for forecast in result.restart],
        "outlooks": Table(
            request, rows, sorts, default="-effect", search=lambda row: row.forecast.name, name="restart", size=10
        ),
    }


def _stops(request: HttpRequest, cluster: Cluster) -> tuple[list[Stop] | None, Job | None]:
    if not any(each.running for each in cluster.brokers):
        return [], None
    key = "stops", cache_key(cluster)
    return answer(request, "Judging whether a stop is safe", key, lambda _: _judge_running(cluster), keep=False)


def _judge_running(cluster: Cluster) -> list[Stop]:
    """What stopping each running broker would do. It is no part of the check, since it changes within seconds."""
    running = {each.id for each in cluster.brokers if each.running}
    return [each for each in judge_stops(cluster) if each.broker in running] if running else []


def _broker(forecast: Forecast, findings: list[Finding]) -> dict[str, object]:
    tone, label = OUTCOMES[forecast.outcome]
    reasons = {
        "reasons": forecast.reasons[:_MAX_REASONS],
        "more": max(0, len(forecast.reasons) - _MAX_REASONS),
    }
    expiring = sum(each.expires for each in forecast.partitions)
    errors = sum(each.severity == "error" and each.broker == forecast.broker for each in findings)
    return {"forecast": forecast, "tone": tone, "label": label, "expiring": expiring, "errors": errors, **reasons}


def verdict(request: HttpRequest) -> HttpResponse:
    """The part of a page that follows a running check."""
    cluster = inventories.cluster(request)
    context = verdict_context(cluster, checks.state(cluster))
    return page(request, "doctor/verdict.html", context | {"brief": "brief" in request.GET})


def save_report(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    if (health := checks.current(cluster).health) is None:
        raise SegscopeError("not-found", "There is nothing to report yet: no check of this cluster has ended.")
    paths = [each.path for each in cluster.log_dirs]
    safeties = before_restart(_judge_running(cluster), health.result).brokers
    response = HttpResponse(report.render(health.result, paths, safeties))
    response["Content-Disposition"] = f'attachment; filename="{report.file_name(health.result)}"'
    return response
