"""DumpLogSegments' text, a page at a time, with its flags as toggles and each line linked to its bytes."""

from django.http import HttpResponse

from inspector.http.respond import integer, wants_json
from inspector.options import options
from inspector.presentation import answers
from inspector.presentation.command_line import flags
from inspector.presentation.tables import page_size
from inspector.serialize import pick
from inspector.services import scans
from inspector.views.files.opened import OpenFile
from segments.dump.options import CURRENT_STYLE, DECODERS, OLD_STYLE, DumpOptions
from segments.dump.page import DUMPABLE, PageCursor, PageLine, dump_page, flags_for
from segments.dump.rehearsal import rehearse
from segments.errors import SegscopeError
from segments.format.names import FileKind
from segments.insight.files.batch_window import read_window
from segments.insight.files.scan import first_offset
from segments.progress import counting

LINES = 200
_LOGS = (FileKind.LOG, FileKind.KRAFT_SNAPSHOT)


def show(opened: OpenFile) -> HttpResponse:
    request, file = opened.request, opened.file
    offered = flags_for(file)
    decoders = [flag for flag in offered if flag in DECODERS]
    switches = [flag for flag in offered if flag not in DECODERS]
    toggles = {flag: request.GET.get(flag, "off") not in ("off", "0", "false") for flag in switches}
    decoder = _choice(opened, "decoder", ("", *decoders))
    style = _choice(opened, "style", (CURRENT_STYLE, OLD_STYLE))
    chosen = DumpOptions(decoder=decoder or None, style=style, hide_payloads=options().hide_payloads)
    chosen = chosen._replace(**{flag.replace("-", "_"): on for flag, on in toggles.items()})  # type: ignore[arg-type]
    cursor = PageCursor(_boundary(opened, integer(request, "position") or 0), integer(request, "skip") or 0)
    rehearsal, job = None, None
    if file.kind in DUMPABLE and file.kind not in _LOGS and not (file.stage or file.stored):
        # A running broker changes the files all the time, and the job would then never be the current one.
        state = [] if opened.log_dir.broker.live else [(one.size, one.modified) for one in opened.siblings]
        key = "dump", file.path, chosen, state
        title = f"Checking {file.folder.name}/{file.name}"
        rehearsal, job = answers.answer(
            request, title, key, lambda progress: rehearse(file, chosen, counting(progress))
        )
        if rehearsal is None:
            return answers.waiting(request, file.name, job)
    dumped = dump_page(file, chosen, cursor, page_size(request, LINES), opened.masking, rehearsal)
    if wants_json(request):
        return opened.json(pick(dumped, "lines", "next", "problem", "stderr") | {"masked": dumped.is_masked})
    given = toggles | ({decoder: True} if decoder else {})
    context = {
        "dumped": dumped,
        "job": job,
        "cursor": cursor,
        "lines": [(line, _link(opened, line), _tone(line.text)) for line in dumped.lines],
        "toggles": toggles,
        "decoders": decoders,
        "decoder": decoder,
        "old": chosen.old,
        "flags": flags(**given, style=style if chosen.old else None),
    }
    return opened.page("dump", "files/dump.html", context)


def _choice(opened: OpenFile, name: str, allowed: tuple[str, ...]) -> str:
    value = opened.request.GET.get(name) or allowed[0]
    if value not in allowed:
        choices = ", ".join(filter(None, allowed)) or "nothing for this file"
        raise SegscopeError("bad-value", f"{name} takes {choices}; not {value!r}.", field=name)
    return value


def _boundary(opened: OpenFile, position: int) -> int:
    """An address may name any byte, but a dump that started inside a value would print that value as headers."""
    file = opened.file
    if file.kind not in _LOGS or not position:
        return position
    with file.open() as source:
        at = min(position, max(0, source.size - 1))
        window = read_window(source, first_offset(file), scans.known(file), at, before=0, count=1, select=at)
    return window.selected.position if window.selected else 0


def _link(opened: OpenFile, line: PageLine) -> str | None:
    if line.position is None:
        return None
    if opened.file.kind not in _LOGS:
        return opened.url(tab="hex", position=line.position, length=line.length or None)
    if line.text.startswith("| offset: ") and (offset := line.text.split()[2]).isdecimal():
        return opened.url(position=line.batch_position, offset=offset)
    return opened.url(position=line.position)


def _tone(text: str) -> str:
    if text.startswith("|"):
        return "record"
    return "error" if "isvalid: false" in text or text.startswith("Found ") else ""
