"""A repair's plan and result as terminal text."""

import argparse
from itertools import groupby

from inspector.cli import output, plans
from inspector.cli.output import paragraph
from segments.doctor.offsets import Offsets, merged, ranges_text
from segments.doctor.plan.result import LossComparison, Plan, Request, Step, Unrepaired
from segments.repair.run import Outcome
from segments.units import plural


def _place(item: Step | Unrepaired) -> str:
    offsets = f", {item.offsets}" if item.offsets else ""
    return f"{item.path.name}{'' if item.position is None else f', byte {item.position:,}'}{offsets}"


def print_plan(plan: Plan, *, done: bool) -> None:
    if plan.advice and not (done and plan.suffices):
        output.line("First")
        for advice in plan.advice:
            paragraph("  - ", advice.message)
        output.line()
    if plan.steps:
        output.line("Steps taken" if done else "Plan")
        for folder, numbered in groupby(enumerate(plan.steps, 1), lambda each: each[1].path.parent):
            output.line(f"  {folder}")
            for number, step in numbered:
                paragraph(f"  {number:>3}. ", f"{_place(step)}: {step.message} Loses {ranges_text(step.loses)}.")
                for warning in step.warnings:
                    paragraph("       Warning: ", warning)
        output.line()
    if plan.unrepaired:
        output.line("Left alone")
        for folder, items in groupby(plan.unrepaired, lambda each: each.path.parent):
            output.line(f"  {folder}")
            for item in items:
                paragraph("    - ", f"{_place(item)}: {item.severity} [{item.code}]: {item.message}")
                paragraph("      ", item.advice)
        output.line()
    if plan.steps or plan.unrepaired:
        output.line("Without the repair")
        for restart in plan.restart:
            paragraph("  ", restart.summary)
        if plan.partitions:
            output.line()
            failing = {each.broker for each in plan.restart if each.outcome == "fails"}
            rows = (_row(each, starts=each.broker not in failing) for each in plan.partitions)
            output.table(("PARTITION", "BROKER", "A PLAIN RESTART", "THE REPAIR"), rows)
        output.line()


def _row(comparison: LossComparison, *, starts: bool) -> tuple[object, ...]:
    def cell(lost: tuple[Offsets, ...], unreadable: tuple[Offsets, ...]) -> str:
        return f"loses {ranges_text(lost, 3)}" + (
            f"; leaves {ranges_text(unreadable, 3)} unreadable" if unreadable else ""
        )

    repair = cell(comparison.repair_loses, comparison.repair_leaves_unreadable)
    if comparison.restart_after_repair_loses:
        repair += f"; a restart would still lose {ranges_text(comparison.restart_after_repair_loses, 3)}"
    return (
        comparison.path.name,
        comparison.broker,
        cell(comparison.restart_loses, comparison.restart_leaves_unreadable) if starts else "fails",
        repair,
    )


def _tally(plan: Plan) -> str:
    lost = sum(len(merged(step.loses)) for step in plan.steps)
    errors = sum(each.severity == "error" for each in plan.unrepaired)
    text = f"{plural(len(plan.steps), 'step')}, {f'{lost:,} of them with loss' if lost else 'no loss'}"
    return f"{text}; {plural(errors, 'error')} left alone." if errors else f"{text}."


def print_next_step(plan: Plan, request: Request, args: argparse.Namespace) -> None:
    if not plan.complete:
        output.line("Not everything could be read, so this plan may be incomplete.")
    if not plan.steps:
        output.line(
            "Nothing needs repair." if plan.suffices and not plan.troubles else "Nothing can be repaired as asked."
        )
        return
    plans.print_next_step(_tally(plan), request, args)


def print_result(done: Outcome[Plan]) -> None:
    if done.out or done.backup:
        plans.print_outcome(done, "Repaired", _tally(done.plan))
    else:
        plans.print_notes(done)
        output.line("Nothing was changed." if done.plan.troubles else "Nothing needs repair, and nothing was changed.")
        if done.succeeded:
            return
    plans.print_recheck(done)
    for advice in done.plan.advice:
        if advice.code == "do-not-start":
            paragraph("", advice.message)
