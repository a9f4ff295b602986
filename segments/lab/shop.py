"""Believable records of an imaginary web shop. The same seed gives the same records."""

import json
import random
from collections.abc import Callable, Iterator
from typing import Any

from segments.disk.sandbox import SandboxRun
from segments.engine.options import ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.engine.sandbox import Sandbox
from segments.units import HOUR

_PRODUCTS = (
    ("espresso-beans-1kg", 2490),
    ("hand-grinder", 6900),
    ("pour-over-kettle", 5450),
    ("paper-filters", 590),
    ("milk-jug", 1800),
    ("decaf-250g", 890),
    ("digital-scale", 3900),
    ("travel-mug", 2200),
)
_COUNTRIES = ("DE", "DE", "FR", "GB", "US", "US", "US", "JP", "BR", "IN")
_PAGES = ("/", "/", "/search", "/cart", "/checkout", *(f"/products/{sku}" for sku, _ in _PRODUCTS))
# How busy each hour of the day is, from midnight UTC.
_TRAFFIC = (2, 1, 1, 1, 1, 2, 4, 7, 9, 9, 8, 9, 11, 10, 8, 8, 9, 11, 14, 15, 13, 9, 5, 3)


class Shop:
    """Makes up orders, clicks, profiles and payments."""

    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._order = 1000 * (100 + seed % 900)

    def _customer(self, among: int = 400) -> str:
        # A few regulars do most of the shopping, which makes the partitions uneven.
        return f"customer-{int(among * self._random.random() ** 4):04d}"

    def _record(self, key: str, source: str, value: dict[str, Any]) -> ProducerRecord:
        headers = ((b"source", source.encode()), (b"trace-id", self._random.randbytes(8).hex().encode()))
        return ProducerRecord(key.encode(), json.dumps(value, separators=(",", ":")).encode(), headers)

    def order(self) -> ProducerRecord:
        self._order += 1
        chosen = self._random.sample(_PRODUCTS, self._random.choice((1, 1, 1, 2, 2, 3)))
        items = [(sku, self._random.choice((1, 1, 1, 2, 3)), cents) for sku, cents in chosen]
        value = {
            "order": self._order,
            "items": [{"sku": sku, "quantity": quantity} for sku, quantity, _ in items],
            "total": sum(quantity * cents for _, quantity, cents in items) / 100,
            "currency": "EUR",
            "ship_to": self._random.choice(_COUNTRIES),
        }
        return self._record(self._customer(), "checkout", value)

    def click(self) -> ProducerRecord:
        value = {
            "page": self._random.choice(_PAGES),
            "referrer": self._random.choice(("search", "newsletter", "direct", "direct")),
            "device": self._random.choice(("phone", "phone", "desktop", "tablet")),
            "load_ms": int(self._random.lognormvariate(5.3, 0.5)),
        }
        return self._record(self._customer(), "storefront", value)

    def profile(self) -> ProducerRecord:
        value = {
            "tier": self._random.choice(("bronze", "bronze", "silver", "gold")),
            "points": self._random.randrange(5000),
            "newsletter": self._random.random() < 0.4,
        }
        return self._record(self._customer(60), "loyalty", value)

    def payment(self) -> ProducerRecord:
        value = {
            "amount": self._random.choice(_PRODUCTS)[1] / 100,
            "currency": "EUR",
            "method": self._random.choice(("card", "card", "card", "transfer", "voucher")),
        }
        return self._record(f"order-{self._order - self._random.randrange(300)}", "billing", value)

    def records(self, kind: str, count: int) -> Iterator[ProducerRecord]:
        """Records of one kind. They have no timestamps, so they get the sandbox clock's."""
        return (KINDS[kind](self) for _ in range(count))

    def history(self, kind: str, count: int, start: int, end: int) -> list[ProducerRecord]:
        """Records of one kind from the time `start` to `end`, with quiet nights and busy evenings."""
        times: list[int] = []
        while len(times) < count:
            time = self._random.randrange(start, end)
            if self._random.random() * max(_TRAFFIC) < _TRAFFIC[time // HOUR % 24]:
                times.append(time)
        return [KINDS[kind](self)._replace(timestamp=time) for time in sorted(times)]


KINDS: dict[str, Callable[[Shop], ProducerRecord]] = {
    "orders": Shop.order,
    "clicks": Shop.click,
    "profiles": Shop.profile,
    "payments": Shop.payment,
}


def write_records(
    box: Sandbox, topic: str, options: ProducerOptions, typed: str, kind: str, count: int, partition: int | None
) -> SandboxRun:
    """Write the records that were typed, or else so many of the shop's, which are made as they are sent."""
    own = typed_records(typed)
    records = (each._replace(partition=partition) for each in own or Shop(box.state.clock).records(kind, count))
    return box.produce(topic, records, options, total=len(own) or count)


def typed_lines(text: str) -> list[str]:
    return list(filter(str.strip, text.replace("\r", "").split("\n")))


def typed_records(text: str) -> list[ProducerRecord]:
    """Parse lines of `key:value`, or of a bare value such as JSON. `key:` is a tombstone."""
    records = []
    for line in typed_lines(text):
        raw = line.encode(errors="surrogateescape")
        key, colon, value = raw.partition(b":")
        keyed = colon and not line.lstrip().startswith(("{", "["))
        records.append(ProducerRecord(key, value or None) if keyed else ProducerRecord(None, raw))
    return records
