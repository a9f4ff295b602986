"""The results as a Markdown table."""

import os
import platform
import re
from pathlib import Path

from benchmarks.harness import MB, Row, Timing

HEADING = "| Work | Segscope | Beside | Its time | Ratio | Target | Met |\n|---|---|---|---|---|---|---|"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB of memory, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def line(row: Row) -> str:
    ratio = ""
    if row.time_ratio is not None:
        ratio = f"{1 / row.time_ratio:.1f}× as fast" if row.faster else f"{row.time_ratio:.2f}× its time"
    targets = [
        row.faster and f"{row.faster:g}× as fast",
        row.at_most and f"at most {row.at_most:g}×",
        row.max_memory and f"under {row.max_memory / MB:.0f} MB",
    ]
    target = ", ".join(filter(None, targets))
    verdict = ("yes" if row.met else "**no**") if target else ""
    cells = [row.work, _timing(row.ours), row.beside, _timing(row.yardstick), ratio, target, verdict]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _timing(timing: Timing | None) -> str:
    if timing is None:
        return ""
    seconds = f"{timing.seconds:.2f} s" if timing.seconds >= 1 else f"{timing.seconds * 1000:.0f} ms"
    return f"{seconds}, {timing.memory / MB:.0f} MB" if timing.memory else seconds
