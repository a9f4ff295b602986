"""Reading a request, and answering it with a page or, under /api/v1/, with JSON."""

import re
from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template import Engine, RequestContext

from inspector.serialize import plain
from segments.errors import SegscopeError
from segments.payloads.encodings import parse_encoding
from segments.payloads.pieces import json_pieces

API = "api/v1/"
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def wants_json(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def is_fragment(request: HttpRequest) -> bool:
    """Whether htmx asks for a part of a page, rather than following a link to a whole one."""
    return request.headers.get("HX-Request") == "true" and request.headers.get("HX-Boosted") != "true"


def page(
    request: HttpRequest, template: str, context: Mapping[str, Any] | None = None, *, status: int = 200
) -> HttpResponse:
    """Django's `render`, but a file name that is not UTF-8 shows as escapes instead of failing.

    A form's values may hold control characters. As references they reach the browser, and not a terminal behind `curl`.
    """
    values = RequestContext(request)
    # A template's context is a reference cycle. Popping the page's values frees a large batch among them at once.
    with values.push(context or {}):
        html = Engine.get_default().get_template(template).render(values)
    text = _CONTROL.sub(lambda found: f"&#{ord(found[0])};", html)
    return HttpResponse(text.encode("utf-8", "backslashreplace"), status=status)


def json_response(result: object, *, status: int = 200, indent: bool = True) -> HttpResponse:
    response = HttpResponse(content_type="application/json", status=status)
    for piece in json_pieces(plain(result), indent=2 if indent else None):  # never joined: a record may be large
        response.write(piece)
    response["Content-Length"] = sum(map(len, response))
    return response


def is_on(request: HttpRequest, name: str) -> bool:
    """Whether a switch is set in the posted form or in the query."""
    return (request.POST.get(name) or request.GET.get(name, "")) not in ("", "0", "false")


def encoding(request: HttpRequest) -> str:
    """The encoding in which the reader takes keys and values."""
    return parse_encoding(request.GET.get("encoding"))


def integer(request: HttpRequest, name: str, *, low: int = 0, high: int = 2**63 - 1) -> int | None:
    """A number from the query, as pages print it (1,060,144) or in hex (0x3f). None where it is absent."""
    text = request.GET.get(name, "").strip()
    if not text:
        return None
    digits = "".join(text.replace(",", "").split())
    try:
        value = int(digits, 16 if digits.lower().startswith("0x") else 10)
    except ValueError:
        raise SegscopeError("bad-value", f"{name} must be a whole number, not {text!r}.", field=name) from None
    if not low <= value <= high:
        raise SegscopeError("bad-value", f"{name} must be between {low:,} and {high:,}.", field=name)
    return value
