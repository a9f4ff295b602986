"""Tags of the pages that show files and records."""

import grp
import pwd
import re
import stat
from functools import lru_cache
from urllib.parse import parse_qsl, urlencode

from django import template
from django.utils.html import format_html

from inspector.presentation.drawing import panes
from inspector.presentation.values import payload, visible
from segments.insight.files.contents import purpose
from segments.insight.files.dissection import STORED, ByteRange
from segments.payloads.encodings import ENCODINGS, readable
from segments.payloads.meaning import Meaning

register = template.Library()
register.filter("readable", readable)
register.filter("purpose", purpose)
register.filter("field_tree", panes.field_tree)
register.filter("hex_rows", panes.hex_rows)

_MAX_BLOCK_CHARS = 8000


@register.filter
def filemode(mode: int) -> str:
    return stat.filemode(mode)


@register.simple_tag
@lru_cache(maxsize=64)
def owner(uid: int, gid: int) -> str:
    """The names of the user and the group, or their ids where this machine does not know them."""
    try:
        return f"{pwd.getpwuid(uid).pw_name} {grp.getgrgid(gid).gr_name}"
    except KeyError:
        return f"{uid} {gid}"


@register.filter
def quiet_zeros(name: str) -> str:
    """A segment's name, with the zeros in front of its offset played down."""
    zeros = match[0] if (match := re.match(r"0+(?=[0-9])", name)) else ""
    return format_html('<span class="zeros">{}</span>{}', zeros, visible(name[len(zeros) :]))


@register.simple_tag
def place_url(address: str, place: ByteRange) -> str:
    path, _, query = address.partition("?")
    changes = {"position" if place.space == STORED else "inner": place.byte, "length": place.length}
    return f"{path}?{urlencode(dict(parse_qsl(query)) | changes)}"


@register.filter
def meaning_line(meaning: Meaning) -> str:
    return payload(meaning.text(limit=200) if meaning.is_structured else meaning.utf8 or meaning.data, 160)


@register.filter
def meaning_block(meaning: Meaning, indent: int | None = None) -> str:
    return "\n".join(map(visible, meaning.text(indent=indent, limit=_MAX_BLOCK_CHARS).split("\n")))


@register.inclusion_tag("files/encoding.html")
def encoding_picker(chosen: str) -> dict[str, object]:
    return {"encodings": ENCODINGS, "chosen": chosen}
