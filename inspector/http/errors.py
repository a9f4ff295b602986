"""Every failure as a page, a fragment or `{"error": {"code", "message"}}`: never a traceback or a blank page."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from inspector.http.respond import is_fragment, json_response, page, wants_json
from segments.errors import FormatError, SegscopeError

TITLES = {
    400: "That cannot be done",
    403: "Not allowed",
    404: "Nothing here",
    409: "Busy",
    422: "This cannot be read",
    500: "Segscope failed",
}
_UNKNOWN_NAMES = {"unknown-cluster", "unknown-broker", "unknown-topic", "unknown-partition", "unknown-group"}


def status_of(error: SegscopeError) -> int:
    if isinstance(error, FormatError):
        return 422
    if error.code.endswith("not-found") or error.code in _UNKNOWN_NAMES:
        return 404
    return {"busy": 409, "locked": 409, "forbidden": 403}.get(error.code, 400)


def add_error(form: forms.BaseForm, error: SegscopeError) -> None:
    """Put the message beside the field that it names (`--num-records` is `num_records`), or above the form."""
    name = (error.field or "").lstrip("-").replace("-", "_").replace(".", "_")
    form.add_error(name if name in form.fields else None, error.message)


@contextmanager
def errors_shown_in(form: forms.BaseForm, request: HttpRequest) -> Iterator[None]:
    """Catch a `SegscopeError` and add it to the form, so that the page shows it. For JSON, it is raised."""
    try:
        yield
    except SegscopeError as error:
        if wants_json(request):
            raise
        add_error(form, error)


def first_error(form: forms.BaseForm) -> SegscopeError:
    """The first error of an invalid form, for a JSON response."""
    name, messages = next(iter(form.errors.items()))
    return SegscopeError("bad-value", f"{name}: {messages[0]}", field=name)


def failure(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    if wants_json(request):
        return json_response({"error": {"code": code, "message": message}}, status=status)
    title = TITLES.get(status, HTTPStatus(status).phrase)
    context = {"title": title, "status": status, "code": code, "message": message, "no_json": True}
    return page(request, "error.html#problem" if is_fragment(request) else "error.html", context, status=status)


def refusal(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    """The error for a caller who may see nothing: a page that names no data and needs no other file."""
    if wants_json(request):
        return json_response({"error": {"code": code, "message": message}}, status=status)
    query = [(name, value) for name, values in request.GET.lists() if name != "token" for value in values]
    text = render_to_string("refused.html", {"status": status, "message": message, "query": query})
    response = HttpResponse(text, status=status)
    response["HX-Refresh"] = "true"
    return response


class ErrorMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code != 405:
            return response
        explained = failure(request, 405, "wrong-method", f"This address takes {response['Allow']} only.")
        explained["Allow"] = response["Allow"]
        return explained

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, SegscopeError):
            return failure(request, status_of(error), error.code, error.message)
        if isinstance(error, FileNotFoundError):
            message = f"{error.filename or 'The file'} is gone. A running broker deletes and renames files as it works."
            return failure(request, 404, "not-found", message)
        if isinstance(error, OSError):
            message = f"{error.filename or 'A file'} cannot be read: {error.strerror or error}."
            return failure(request, 403 if isinstance(error, PermissionError) else 422, "unreadable", message)
        return None


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 400, "bad-request", f"The request is malformed or too large: {exception}")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 403, "forbidden", str(exception) or "This server does not allow that.")


def not_found(request: HttpRequest, exception: Http404) -> HttpResponse:
    said: Any = exception.args[0] if exception.args else None
    return failure(request, 404, "not-found", said if isinstance(said, str) else "There is no page at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    message = "This is a fault in Segscope, not in your data. The server's terminal has the details."
    return failure(request, 500, "internal", message)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = f"The form was not accepted ({reason}) Reload the page and try again; a proxy needs --allowed-host."
    return failure(request, 403, "csrf", message)
