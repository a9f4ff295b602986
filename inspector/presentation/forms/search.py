"""The Search page's form: its fields are `segscope read`'s flags."""

import base64
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from inspector.http.errors import first_error
from inspector.options import options
from inspector.presentation.command_line import flags, repeated
from inspector.presentation.forms.fields import choice, text_field
from inspector.services import inventories, store
from segments.disk.inventory import Cluster, Partition
from segments.disk.registry import schema_registry
from segments.errors import SegscopeError
from segments.format.text import decode_text
from segments.insight.records import query as search_query
from segments.insight.records.fields import Columns, Condition
from segments.insight.records.matches import ResumePoint
from segments.insight.records.query import ISOLATION_LEVELS, KEY_ENCODINGS, RecordQuery
from segments.insight.records.replicas import ChosenReplicas, choose_folder
from segments.insight.records.scope import choose_scope, included_topics
from segments.payloads.encodings import ENCODINGS, UTF_8, parse_encoding
from segments.payloads.given import GivenSchema, file_name, given_schema, is_descriptor_set
from segments.payloads.registry import Registry
from segments.units import parse_time, parse_until, plural

Parsed = TypeVar("Parsed")
CONTENT_FIELDS = ("key", "contains", "header", "regex", "where", "column")
_TIMES = "2h, 2026-03-01T09:30Z or epoch ms"
_MAX_SCHEMA_CHARS = 4 << 20


class SearchRequest(NamedTuple):
    topic: str  # empty for a search of several
    chosen: ChosenReplicas
    query: RecordQuery
    resume: ResumePoint | None
    flags: list[str]  # the same on the command line
    registry: Registry
    schema: str  # as pasted
    folder: Partition | None  # one that was set aside, and is searched in place of the topic
    columns: Columns | None
    message_type: str

    @property
    def subject(self) -> str:
        return self.topic or plural(len({each.topic for each in self.chosen.partitions}), "topic")

    def resume_text(self, point: ResumePoint) -> str:
        log = "" if self.topic and not point.copy else f":{point.topic}/{point.copy}"
        return f"{point.partition}:{point.offset}{log}"

    @property
    def command_flags(self) -> list[str]:
        encoding = None if self.query.encoding == UTF_8 else self.query.encoding
        schema = self.schema and file_name(self.schema)
        return [*self.flags, *flags(encoding=encoding, schema=schema, message_type=self.message_type)]


class SearchForm(forms.Form):
    topic = text_field("Topic", list="search-topics")
    include = text_field("Or a pattern of topics", "orders.*", "A regular expression for whole names")
    all_topics = forms.BooleanField(label="All topics", required=False)
    all_copies = forms.BooleanField(label="Every replica and leftover file", required=False)
    regex = text_field("Regular expression", "card-[0-9]{4}", "In the key, the value or a header", strip=False)
    ignore_case = forms.BooleanField(label="Ignore case", required=False)
    where = text_field("Where", "value.amount > `100` && value.status == 'paid'", "JMESPath, on the decoded record")
    column = forms.CharField(
        label="Columns",
        required=False,
        help_text="For the table and the CSV. One JMESPath a line, with or without NAME= in front.",
        widget=forms.Textarea({"rows": 4, "spellcheck": "false", "placeholder": "key\namount=value.amount"}),
    )
    contains = text_field("Contains", "any text", "In the key, the value or a header", strip=False)
    key = text_field("Key", "any", "Exactly this key: its history", strip=False)
    key_encoding = choice("Key written as", KEY_ENCODINGS, required=False)
    header = text_field("Header", "name or name=value")
    partition = forms.IntegerField(required=False, min_value=0, widget=forms.TextInput({"placeholder": "all"}))
    offset = text_field("From offset", "log start")
    since = text_field("Since", "any time", _TIMES)
    until = text_field("Until", "any time", "In UTC. A date includes that day")
    isolation_level = choice("Isolation level", ISOLATION_LEVELS, required=False)
    encoding = choice(
        "Encoding of the text",
        {name: f"{name} ({script})" if script else name for name, script in ENCODINGS.items()},
        required=False,
    )
    below_log_start = forms.BooleanField(label="Below the log start too", required=False)
    schema = forms.CharField(
        label="Schema for the values",
        required=False,
        help_text="Paste an .avsc or .proto file. Schemas in the _schemas topic are found without it.",
        widget=forms.Textarea({"rows": 4, "spellcheck": "false"}),
    )
    schema_file = forms.FileField(label="Or its file", required=False, help_text="Also a Protobuf descriptor set")
    message_type = text_field("Protobuf message", "as the record says", "Such as shop.Order")

    def __init__(self, asked: QueryDict | None, upload: UploadedFile | None = None) -> None:
        """`schema_id` stands for a schema that `address_query` has stored. An `upload` replaces the pasted one."""
        data = None if asked is None else asked.copy()
        if data and data.get("schema_id"):
            data["schema"] = store.load(f"schema:{data['schema_id']}") or ""
        self._upload_size = (upload.size or 0) if upload else 0
        if data and upload and self._upload_size <= _MAX_SCHEMA_CHARS:
            content = upload.read()
            data["schema"] = (
                base64.encodebytes(content).decode() if is_descriptor_set(content) else decode_text(content)
            )
        if data:
            data["column"] = "\n".join(data.getlist("column"))
            with suppress(SegscopeError):  # The field reports it.
                data["encoding"] = parse_encoding(data.get("encoding"))
        super().__init__(data)

    def address_query(self) -> dict[str, str]:
        """The query of the address that holds this search. A schema is stored, as it may be too long for an address."""
        names = ("cluster", "log_dir", "folder", *self.fields)
        query = {name: self.data[name] for name in names if self.data.get(name)}
        for name, field in self.fields.items():
            if query.get(name) == field.initial:
                query.pop(name, None)
        if schema := query.pop("schema", "").strip():
            query["schema_id"] = hashlib.sha256(schema.encode()).hexdigest()[:16]
            store.save(f"schema:{query['schema_id']}", schema)
        return query

    def parse(self, cluster: Cluster) -> Callable[[], SearchRequest]:
        """Check what was typed, and return the slow step that chooses the replicas. Both raise `SegscopeError`."""
        if not self.is_valid():
            raise first_error(self)
        given = self.cleaned_data

        def parsed(name: str, parse: Callable[[str], Parsed]) -> Parsed | None:
            return parse(given[name]) if given[name] else None

        if options().hide_payloads and (name := next((name for name in CONTENT_FIELDS if given[name]), None)):
            message = "This server hides keys, values and headers, and a search by them would give them away."
            raise SegscopeError("forbidden", message, field=name)
        # The widest choice counts, so that a search can be widened without emptying a field.
        given["include"] = "" if given["all_topics"] else given["include"]
        given["topic"] = "" if given["all_topics"] or given["include"] else given["topic"]
        topics = _topics(given, cluster)
        if self.data.get("schema_id") and not given["schema"]:
            raise SegscopeError("bad-value", "Paste the schema again. This server does not have it.", field="schema")
        if self._upload_size > _MAX_SCHEMA_CHARS:
            raise SegscopeError("over-limit", f"A schema has at most {_MAX_SCHEMA_CHARS:,} bytes.", field="schema_file")
        if given["message_type"] and not given["schema"]:
            raise SegscopeError("bad-value", "Give the schema that has this message too.", field="message_type")
        now, key_form, encoding = cluster.now(), given["key_encoding"] or KEY_ENCODINGS[0], given["encoding"] or UTF_8
        header = parsed("header", lambda text: search_query.parse_header(text, encoding))
        registry = schema_registry(cluster)
        registry.given = parsed("schema", lambda text: _schema(text, given["message_type"]))
        query = RecordQuery(
            offset=parsed("offset", search_query.parse_offset),
            since=parsed("since", lambda text: parse_time(text, now, field="since")),
            until=parsed("until", lambda text: parse_until(text, now)),
            key=parsed("key", lambda text: search_query.parse_key(text, key_form, encoding)),
            headers=(header,) if header else (),
            contains=search_query.typed_bytes(given["contains"], encoding, "contains"),
            committed=given["isolation_level"] == "read_committed",
            below_log_start=given["below_log_start"],
            show_secrets=options().show_secrets,
            encoding=encoding,
            where=parsed("where", lambda text: Condition(text, registry, encoding)),
            all_copies=given["all_copies"],
        )
        query = query.with_text(given["regex"], given["ignore_case"]).checked()
        columns = parsed("column", lambda text: Columns(_lines(text), registry, encoding))
        folder = self._folder(given)
        resume, words = _resume(self.data.get("resume", ""), given["topic"]), _flags(given, key_form)
        return lambda: SearchRequest(
            given["topic"],
            choose_folder(folder, query) if folder else choose_scope(cluster, topics, given["partition"], query),
            query,
            resume,
            words,
            registry,
            given["schema"],
            folder,
            columns,
            given["message_type"],
        )

    def _folder(self, given: dict[str, Any]) -> Partition | None:
        """The folder that the address names, for as long as the form still asks for its topic and partition."""
        if not self.data.get("folder") or given["all_copies"]:
            return None
        folder = inventories.partition(self.data.get("log_dir", ""), self.data["folder"])
        return folder if folder.topic == given["topic"] and given["partition"] in (None, folder.index) else None


def _topics(given: dict[str, Any], cluster: Cluster) -> list[str]:
    if given["all_topics"]:
        return list(cluster.topics)
    if given["include"]:
        return included_topics(cluster.topics, given["include"])
    if not given["topic"]:
        raise SegscopeError("bad-value", "Choose a topic, a pattern or all topics.", field="topic")
    return [given["topic"]]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _schema(text: str, message_type: str) -> GivenSchema:
    if len(text) > _MAX_SCHEMA_CHARS:
        raise SegscopeError("over-limit", f"A schema has at most {_MAX_SCHEMA_CHARS:,} characters.", field="schema")
    try:
        return given_schema(text.removeprefix("\ufeff").encode(), message_type)
    except SegscopeError as error:
        field = "message_type" if error.code == "unknown-message" else "schema"
        raise SegscopeError("bad-value", f"{error.message[:1].upper()}{error.message[1:]}.", field=field) from None


def _resume(text: str, topic: str) -> ResumePoint | None:
    match = re.fullmatch(r"([0-9]{1,10}):([0-9]{1,19})(?::([^/]*)/(.*))?", text, re.DOTALL)
    if text and not match:
        raise SegscopeError("bad-value", f"resume is a partition and an offset, such as 2:1500, not {text!r}.")
    return ResumePoint(int(match[1]), int(match[2]), match[3] or topic, match[4] or "") if match else None


def _flags(given: dict[str, Any], key_form: str) -> list[str]:
    key_flag = "key" if key_form == "text" else f"key_{key_form}"
    return flags(
        **{name: given[name] for name in ("include", "all_topics", "all_copies")},
        **{name: given[name] for name in ("topic", "partition", "offset", "since", "until")},
        **{key_flag: given["key"]},
        contains=given["contains"],
        **{name: given[name] for name in ("header", "regex", "ignore_case", "where")},
        isolation_level=given["isolation_level"] if given["isolation_level"] == "read_committed" else None,
        below_log_start=given["below_log_start"],
    ) + repeated("column", _lines(given["column"]))
