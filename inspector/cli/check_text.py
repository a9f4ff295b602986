"""A check's result for a terminal: the verdict, the findings worst first, each broker's next start, and the claims."""

from collections import Counter
from collections.abc import Iterable, Sequence

from inspector.cli import output
from inspector.cli.output import heading, paragraph
from segments import units
from segments.doctor.check.result import OUTCOMES, CheckResult, headline_of, place_of
from segments.doctor.findings.claims import Claim
from segments.doctor.findings.finding import Finding
from segments.doctor.findings.timeline import Timeline
from segments.doctor.forecast.result import Forecast

_MAX_PER_CODE = 20
_MAX_REASONS = 10


def print_result(result: CheckResult) -> None:
    verdict = result.verdict
    heading(verdict.tone, "", f"{verdict.headline}.")
    paragraph("  ", verdict.why)
    if sum(each.severity != "note" for each in result.findings) > 1:
        paragraph("  Next: ", verdict.next_step)

    shown: Counter[tuple[str, str]] = Counter()
    listed = []
    for found in result.findings:
        shown[found.severity, found.code] += 1
        if shown[found.severity, found.code] <= _MAX_PER_CODE:
            listed.append(found)
    print_findings(listed)
    for (severity, code), count in shown.items():
        if count > _MAX_PER_CODE:
            output.line("", f"… and {count - _MAX_PER_CODE:,} more {severity}s of {code}. --json lists them all.")

    for timeline in result.timelines:
        output.line()
        print_timeline(timeline)
    if not result.restart and not result.checked.partitions:  # none of the files is Kafka's
        return
    _restart(result.restart)
    _claims(result.claims)
    found_text = result.tally or "no errors or warnings"
    if not result.complete:
        found_text += "; not all could be checked"
    output.line("", f"Checked {result.extent}: {found_text}.")


def print_findings(findings: Iterable[Finding]) -> None:
    """Print each finding. Advice that several of them share is printed once."""
    advised = set()
    for found in findings:
        output.line()
        heading(found.severity, f"{found.severity.upper()} ", f"{found.title} [{found.code}]")
        output.line(f"  {found.path}")
        paragraph("  ", place_of(found))
        paragraph("  ", found.message)
        paragraph("  Do: ", "" if found.advice in advised else found.advice)
        advised.add(found.advice)


def print_timeline(timeline: Timeline) -> None:
    cause, whose = timeline.first_cause, "" if timeline.broker is None else f"Broker {timeline.broker}. "
    over = " The broker has started since." if timeline.is_over else ""
    heading("note", "TIMELINE ", f"{whose}First cause: {cause.title}.{over}" if cause else f"{whose}No error was read.")
    has_several_files = len({each.file for each in timeline.events}) > 1
    for event in timeline.events:
        mark, label = ("=>", event.label.upper()) if event is cause else ("  ", event.label.lower())
        details = ", ".join(filter(None, (event.repeats, event.file.name if has_several_files and event.file else "")))
        columns = filter(None, (event.first_at, f"{label:<11}", event.title + (f" ({details})" if details else "")))
        output.line(f"{mark} {'  '.join(columns)}")
        paragraph("       > ", event.text)
    for note in timeline.notes:
        paragraph("  Note: ", note)


def _claims(claims: Sequence[Claim]) -> None:
    """Name what holds and what fails. What is unknown comes with its reason, and with what to supply."""
    for state, label in (("holds", "ESTABLISHED "), ("fails", "FAILED "), ("unknown", "NOT ESTABLISHED ")):
        if not (alike := [each for each in claims if each.state == state]):
            continue
        output.line()
        heading(alike[0].tone, label, f"{len(alike)} of {len(claims)} claims")
        groups: dict[tuple[str, str], list[str]] = {}
        for each in alike:
            groups.setdefault((each.because, each.supply), []).append(each.statement)
        for (because, supply), statements in groups.items():
            if state == "holds":
                paragraph("  - ", f"{'. '.join(statements)}. {because}")
                continue
            for statement in statements:
                paragraph("  - ", f'{"Failed" if state == "fails" else "Unknown"}: "{statement}"')
            paragraph("      Why: ", because)
            paragraph("      Do: ", supply)


def _restart(forecasts: list[Forecast]) -> None:
    """Print each broker's forecast. What is assumed of all of them is printed once."""
    known = [each.assumes.notes for each in forecasts if each.outcome != "unknown"]
    shared = [note for note in known[0] if all(note in notes for notes in known)] if len(known) > 1 else []
    for forecast in forecasts:
        _forecast(forecast, shared)
    if shared:
        output.line()
        paragraph("  Assumed of each: ", " ".join(shared))


def _forecast(forecast: Forecast, shared: list[str]) -> None:
    tone = OUTCOMES[forecast.outcome][0]
    assumed = f"Kafka {forecast.assumes.kafka_version}, {forecast.assumes.shutdown} shutdown"
    output.line()
    heading(tone, "RESTART ", f"{headline_of(forecast)} ({assumed})")
    for reason in forecast.reasons[:_MAX_REASONS]:
        paragraph("  - ", reason.message)
    if len(forecast.reasons) > _MAX_REASONS:
        paragraph("  - ", f"… and {len(forecast.reasons) - _MAX_REASONS:,} more.")
    if forecast.outcome != "unknown":
        if count := sum(each.expires for each in forecast.partitions):
            paragraph("  - ", f"The first retention check then deletes segments of {units.plural(count, 'partition')}.")
        paragraph("  Assumed: ", " ".join(note for note in forecast.assumes.notes if note not in shared))
