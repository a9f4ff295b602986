"""An example of each of Kafka's internal messages."""

from segments.payloads import schemas

EVERY_MESSAGE = [(name, version) for name in schemas._table()["messages"] for version in schemas.versions(name)]
_VALUES = {
    "bool": True,
    "int8": -3,
    "int16": -300,
    "uint16": 65_000,
    "int32": -70_000,
    "uint32": 4_000_000_000,
    "int64": -(1 << 40),
    "float64": -1.5,
    "uuid": "HDV1uSdNSE-h_Zq3IU6xtg",
    "string": "é€",
    "bytes": b"\0\xff",
}


def example(layout):
    """Fields of which none has its default."""
    fields = {}
    for slot in layout.slots:
        value = example(slot.layout) if slot.layout else _VALUES[slot.type]
        fields[slot.name] = (value, value) if slot.array else value
    return fields
