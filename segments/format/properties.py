"""Java properties files: `server.properties` and `meta.properties`."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from segments.errors import FormatError
from segments.format.text import UTF_16, UTF_32, decode_text, encoding_of

_BLANK = " \t\f"
_PAIR = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_MEANT = "\\:=#!\"' "  # what people and Java escape on purpose


class Property(NamedTuple):
    """One setting of a properties file, with its line."""

    key: str
    value: str
    written: str  # the value before its backslashes were taken out
    line: int


class PropertiesNote(NamedTuple):
    """Where the file may not mean what its author meant."""

    code: str  # duplicate-key, eaten-backslash, quoted-value, odd-key or encoding
    key: str
    line: int
    message: str


class Properties(NamedTuple):
    """A parsed properties file, with notes on what a broker would read differently."""

    entries: dict[str, Property]  # the last setting of a key wins
    notes: list[PropertiesNote]

    @property
    def values(self) -> dict[str, str]:
        return {key: entry.value for key, entry in self.entries.items()}

    @property
    def values_for_a_broker(self) -> dict[str, str]:
        """The values, without those that the file's encoding hides from Java. An `encoding` note says why."""
        hidden = {note.key for note in self.notes if note.code == "encoding"}
        return {key: value for key, value in self.values.items() if not hidden & {key, ""}}

    def get(self, key: str) -> str | None:
        return self.entries[key].value if key in self.entries else None


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        line = line.lstrip(_BLANK)
        if not line or line[0] in "#!":
            continue
        parts = []
        while (len(line) - len(line.rstrip("\\"))) % 2:
            parts.append(line[:-1])
            line = next(lines, (0, ""))[1].lstrip(_BLANK)
        yield number, "".join(parts) + line


def _unescape(text: str, line: int) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[1] == "u":
            raise FormatError("'\\u' needs four hex digits; in a path, write '/' or '\\\\' for '\\'", line=line)
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _CONTROLS.get(match[1], match[1])

    # The round trip joins surrogate pairs.
    return _ESCAPE.sub(replace, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_properties(data: bytes) -> Properties:
    """Parse by Java's rules, with values trimmed as Kafka trims them."""
    entries: dict[str, Property] = {}
    notes = []
    if (encoding := encoding_of(data)) in (UTF_16, UTF_32):
        name = encoding.upper().replace("_", "-")
        message = f"the file is saved as {name}, which a broker cannot read; save it as UTF-8"
        notes.append(PropertiesNote("encoding", "", 1, message))
    for line, text in _logical_lines(decode_text(data)):
        match = _PAIR.fullmatch(text)
        assert match  # every part of the pattern is optional
        key = _unescape(match[1], line)
        entry = Property(key, _unescape(match[2], line).strip(), match[2].strip(), line)
        notes.extend(PropertiesNote(code, key, line, message) for code, message in _doubts(entry, entries.get(key)))
        entries[key] = entry
    if data.startswith(BOM_UTF8) and (first := next((each for each in entries.values() if each.line == 1), None)):
        message = f"a byte order mark (BOM) hides {first.key} from a broker; save the file as UTF-8 without one"
        notes.insert(0, PropertiesNote("encoding", first.key, 1, message))
    return Properties(entries, notes)


def _doubts(entry: Property, earlier: Property | None) -> Iterator[tuple[str, str]]:
    # Values stay out of the messages unless they are paths: these files hold passwords.
    is_path = entry.key.endswith((".dir", ".dirs"))
    if earlier:
        outcome = "to the same value" if earlier.value == entry.value else f"and line {entry.line} wins"
        yield "duplicate-key", f"{entry.key} is set twice, on lines {earlier.line} and {entry.line}, {outcome}"
    if any(len(escaped) == 1 and escaped not in _MEANT for escaped in _ESCAPE.findall(entry.written)):
        result = f", so it reads {entry.written} as {entry.value!r}" if is_path else ""
        yield "eaten-backslash", f"Java eats a single backslash in {entry.key}{result}; write '/' or '\\\\'"
    if re.fullmatch(r"""(["']).*\1""", entry.value):
        yield "quoted-value", f"Kafka takes the quotes around the value of {entry.key} for part of it; leave them out"
    if "\0" in entry.key.strip("\0"):
        advice = "if the file is UTF-16, save it as UTF-8"
        yield "odd-key", f"the key on line {entry.line} holds zero bytes, so Kafka ignores it; {advice}"
    elif odd := next((character for character in entry.key if not character.isascii()), None):
        yield "odd-key", f"the key on line {entry.line} holds the character U+{ord(odd):04X}, so Kafka ignores it"


def to_list(text: str | None) -> list[str]:
    """The items of a value that is a list, without the empty ones."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def to_integer(text: str | None) -> int | None:
    """A property's value as a whole number, or None if it is absent or is no number."""
    return int(text) if text and re.fullmatch(r"[+-]?[0-9]{1,19}", text) else None


def unicode_escaped(text: str, characters: str) -> str:
    """The text with Java's UTF-16 escapes in place of the characters that match the pattern."""

    def escape(match: re.Match[str]) -> str:
        units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).upper().split()
        return "".join(f"\\u{unit}" for unit in units)

    return re.sub(characters, escape, text)


def encode_properties(values: Mapping[str, str]) -> bytes:
    def escape(text: str, special: str) -> str:
        text = "".join(f"\\{character}" if character in special else character for character in text)
        return unicode_escaped(text, "[^ -~]")

    lines = (escape(key, "\\=: #!") + "=" + escape(value, "\\") + "\n" for key, value in values.items())
    return "".join(lines).encode()


def encode_meta_properties(cluster_id: str, node_id: int, directory_id: str) -> bytes:
    """The `meta.properties` of a KRaft node's log dir."""
    values = {"cluster.id": cluster_id, "directory.id": directory_id, "node.id": str(node_id), "version": "1"}
    return encode_properties(values)
