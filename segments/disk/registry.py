"""The schemas at hand: those in a cluster's `_schemas` topic, and one from a file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from segments.disk.files import parse_file
from segments.disk.inventory import Cluster
from segments.errors import FormatError
from segments.format.records import iter_records
from segments.format.text import decode_text
from segments.payloads.given import given_schema
from segments.payloads.registry import SCHEMAS_TOPIC, Registry


def schema_registry(cluster: Cluster, schema_file: Path | None = None, message: str = "") -> Registry:
    """The schemas at hand. `_schemas` is read when a payload first needs it; a bad `schema_file` raises at once."""
    given = None
    if schema_file:
        parse = partial(given_schema, message=message, find_import=partial(_imported, schema_file))
        given = parse_file(schema_file, parse, follow=True)
    return Registry(lambda: _values(cluster), given)


def _imported(schema_file: Path, name: str) -> str | None:
    """The nearest `.proto` file of that name. An import starts at a project's root, which may be a folder above."""
    if name.endswith(".proto") and not Path(name).anchor and ".." not in Path(name).parts:
        for folder in Path(os.path.abspath(schema_file)).parents:
            if os.path.isfile(folder / name):
                return parse_file(folder / name, decode_text, follow=True)
    return None


def _values(cluster: Cluster) -> Iterator[bytes]:
    """The values of `_schemas` from every replica, so that another makes up for one's damage or lag."""
    for partition in cluster.partitions:
        if partition.topic == SCHEMAS_TOPIC and not partition.stage:
            for batch in (item for segment in partition.segments for item in segment.good_batches()):
                with suppress(FormatError):
                    yield from (record.value for record in iter_records(batch) if record.value)
