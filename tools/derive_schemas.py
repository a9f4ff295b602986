"""Derive segments/payloads/schemas.json from a folder of Kafka's jars.

    python tools/derive_schemas.py /opt/kafka/libs > segments/payloads/schemas.json

Only what decoding needs is kept: names, types, versions, tags and defaults. A range of versions is `[first, last]`,
and a field lists only what differs from "in every version, never null, not tagged, zero by default".
"""

import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# The jar, and the folder in it, that define each family of records.
FAMILIES = {
    "group": ("kafka-group-coordinator", "common/message/"),
    "transaction": ("kafka-transaction-coordinator", "common/message/"),
    "share": ("kafka-share-coordinator", "common/message/"),
    "metadata": ("kafka-metadata", "common/metadata/"),
    "remote": ("kafka-storage", "message/"),
}
# Messages without a type id: control records, and the blobs inside a classic group's members.
FROM_CLIENTS = {
    "ConsumerProtocolAssignment",
    "ConsumerProtocolSubscription",
    "EndTxnMarker",
    "KRaftVersionRecord",
    "LeaderChangeMessage",
    "SnapshotFooterRecord",
    "SnapshotHeaderRecord",
    "VotersRecord",
}


def find_jar(libs: Path, artifact: str) -> Path:
    jars = sorted(libs.glob(f"{artifact}-[0-9]*.jar"))
    if len(jars) != 1:
        sys.exit(f"{libs}: expected one {artifact} jar, found {len(jars)}")
    return jars[0]


def read_specs(jar: Path, folder: str) -> list[Json]:
    with zipfile.ZipFile(jar) as archive:
        names = [name for name in archive.namelist() if name.startswith(folder) and name.endswith(".json")]
        texts = [archive.read(name).decode() for name in sorted(names)]
    without_comments = [re.sub(r'("(?:[^"\\]|\\.)*")|//.*', lambda match: match[1] or "", text) for text in texts]
    return [json.loads(text, strict=False) for text in without_comments]


def version_range(text: str, last: int) -> list[int]:
    if text.endswith("+"):
        return [int(text[:-1]), last]
    first, _, end = text.partition("-")
    return [int(first), int(end or first)]


def default_of(spec: Json) -> Json:
    text = spec.get("default")
    if text is None or text == "":
        return {}
    value = text if spec["type"] == "string" and text != "null" else json.loads(str(text).lower())
    return {"default": value} if value or value is None else {}


def derive_field(spec: Json, versions: list[int], shared: dict[str, list[Json]]) -> Json:
    name, element = spec["name"], spec["type"].removeprefix("[]")
    members = spec.get("fields", shared.get(element))
    field: Json = {
        "name": name[0].lower() + name[1:],
        "type": spec["type"].replace(element, "struct") if members is not None else spec["type"],
    }
    present = version_range(spec.get("versions") or spec["taggedVersions"], versions[1])
    if present != versions:
        field["versions"] = present
    if "nullableVersions" in spec:
        field["nullable"] = version_range(spec["nullableVersions"], versions[1])
    if "tag" in spec:
        field["tag"] = int(spec["tag"])
        field["tagged"] = version_range(spec["taggedVersions"], versions[1])
    field |= default_of(spec)
    if members is not None:
        field["fields"] = [derive_field(member, versions, shared) for member in members]
    return field


def derive_message(spec: Json) -> Json:
    versions = version_range(spec["validVersions"], 0)
    shared = {struct["name"]: struct["fields"] for struct in spec.get("commonStructs", [])}
    flexible = spec["flexibleVersions"]
    return {
        "versions": versions,
        "flexible": None if flexible == "none" else version_range(flexible, versions[1])[0],
        "fields": [derive_field(field, versions, shared) for field in spec["fields"]],
    }


def derive(libs: Path) -> str:
    clients = find_jar(libs, "kafka-clients")
    specs = [spec for spec in read_specs(clients, "common/message/") if spec["name"] in FROM_CLIENTS]
    types: dict[str, dict[int, str]] = {}
    for family, (artifact, folder) in FAMILIES.items():
        numbered = [spec for spec in read_specs(find_jar(libs, artifact), folder) if "apiKey" in spec]
        specs += numbered
        # A coordinator's key and value share an id and a stem: OffsetCommitKey, OffsetCommitValue.
        types[family] = dict(sorted({s["apiKey"]: re.sub("(Key|Value)$", "", s["name"]) for s in numbered}.items()))
    messages = {spec["name"]: derive_message(spec) for spec in sorted(specs, key=lambda spec: spec["name"])}

    def lines(table: Json) -> str:
        return ",\n".join(f'"{name}":{json.dumps(entry, separators=(",", ":"))}' for name, entry in table.items())

    release = clients.stem.removeprefix("kafka-clients-")
    return f'{{"kafka":"{release}",\n"types":{{\n{lines(types)}\n}},\n"messages":{{\n{lines(messages)}\n}}}}\n'


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.write(derive(Path(sys.argv[1])))
