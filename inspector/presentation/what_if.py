"""What the Retention and Capacity pages share: the what-if form, and reading a large cluster only once."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from django import forms
from django.http import HttpRequest

from inspector.http.errors import add_error
from inspector.http.respond import wants_json
from inspector.models import Job
from inspector.presentation import answers
from inspector.presentation.forms.fields import text_field
from inspector.services.settings import pasted_texts, settings_for
from segments import units
from segments.disk.inventory import Cluster, Partition
from segments.errors import SegscopeError
from segments.insight.retention.facts import log_facts
from segments.insight.settings.pasted import split_pairs
from segments.insight.settings.sources import Settings
from segments.progress import Progress

Result = TypeVar("Result")
_POLICIES = [("", "As it is"), *((policy, policy) for policy in ("delete", "compact", "compact,delete"))]


class WhatIfForm(forms.Form):
    retention_ms = text_field("retention.ms", "such as 2d, or -1")
    retention_bytes = text_field("retention.bytes", "such as 10GiB")
    cleanup_policy = forms.ChoiceField(label="cleanup.policy", required=False, choices=_POLICIES)
    now = text_field("As at", "now, +3d or a date")
    config = text_field("Any other setting", "min.cleanable.dirty.ratio=0.1")


class WhatIf(NamedTuple):
    """A form with errors changes nothing. `at` is None for the present."""

    form: WhatIfForm
    changes: dict[str, str]
    at: int | None

    @property
    def flags(self) -> list[str]:
        changes = [f"--config={name}={value}" for name, value in self.changes.items()]
        return changes if self.at is None else [*changes, f"--now={self.at}"]

    @property
    def query(self) -> str:
        """The same for a link, to any page that takes a what-if."""
        given = () if self.form.errors else self.form.data.lists()  # type: ignore[attr-defined]
        return urlencode(
            [(name, text) for name, texts in given if name in WhatIfForm.base_fields for text in texts if text]
        )


def read_what_if(request: HttpRequest, cluster: Cluster, form: WhatIfForm) -> WhatIf:
    try:
        if not form.is_valid():
            raise SegscopeError("bad-value", " ".join(str(error) for each in form.errors.values() for error in each))
        changes = _changes(form.cleaned_data, request.GET.getlist("config"))
        Settings(cluster, what_if=changes)
        return WhatIf(form, changes, _time(form.cleaned_data["now"], cluster.now()))
    except SegscopeError as error:
        if wants_json(request):
            raise
        if not form.errors:
            typed_in_its_field = form.data.get((error.field or "").replace(".", "_"))
            add_error(form, error if typed_in_its_field else SegscopeError(error.code, error.message, field="config"))
        return WhatIf(form, {}, None)


def _changes(values: dict[str, Any], others: list[str]) -> dict[str, str]:
    try:
        changes = split_pairs(",".join(others))
    except ValueError as error:
        raise SegscopeError("bad-value", f"{str(error).capitalize()}.", field="config") from None
    for name, parse in (("retention.ms", units.parse_duration), ("retention.bytes", units.parse_size)):
        if text := values[name.replace(".", "_")]:
            changes[name] = text if text == "-1" else str(parse(text, field=name))
    return changes | ({"cleanup.policy": values["cleanup_policy"]} if values["cleanup_policy"] else {})


def _time(text: str, now: int) -> int | None:
    if text.lower() == "now":
        return None
    if text.startswith("+"):
        return now + units.parse_duration(text[1:], field="now")
    return units.parse_time(text, now, field="now") if text else None


def answer_what_if(
    request: HttpRequest,
    cluster: Cluster,
    what_if: WhatIf,
    key: Hashable,
    work: Callable[[Settings, int, Progress], Result],
    topic: str | None = None,
) -> tuple[Result | None, Job | None]:
    """The result of `work`, and the job to wait for or to run again. On a large cluster, reading the files and judging
    them are two jobs, so that trying another setting reads nothing."""

    def read(progress: Progress) -> list[Partition]:
        partitions = [each for each in cluster.partitions if topic in (None, each.topic)]
        for done, partition in enumerate(partitions):
            progress(done, len(partitions), partition.name)
            log_facts(partition)
        return partitions

    state = answers.cache_key(cluster), topic
    kept, reading = answers.answer(request, "Reading the ages of segments", ("ages", state), read)
    if kept is None:
        return None, reading
    as_read = kept[0].log_dir.broker.cluster if kept else cluster  # The facts last as long as its partitions.
    settings, now = settings_for(as_read, what_if.changes), cluster.now() if what_if.at is None else what_if.at
    question = key, state, reading and reading.pk, what_if.changes, what_if.at, hash(pasted_texts(cluster))
    result, judging = answers.answer(request, "Applying Kafka's rules", question, partial(work, settings, now))
    return result, judging if result is None else reading or judging
