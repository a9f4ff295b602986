"""The containers in an env file, in `docker inspect`, in a Compose file or in Kubernetes' objects.

These texts hold passwords, so no error quotes them.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from segments.errors import FormatError
from segments.format.limits import MIB

MAX_YAML_BYTES = 2 * MIB
# An alias repeats what it names at no cost, so the size of the text does not limit these.
_MAX_ENTRIES = 200_000

_DOCUMENT = re.compile(
    r"""^(?:["']?(?:services|apiVersion)["']? *:| {2,4}image: )|"Env": *\[|\A\s*(?:\[\s*)?\{\s*\"""", re.M
)
# What comes with a text from a ticket or a terminal: a fence, a comment or the prompt.
_AROUND = re.compile(r"^(?:```|//|#|\$ ).*", re.M)
_VARIABLE = re.compile(
    r"""(?:export |declare -x |ENV |-e |--env[ =]|- )? *(["']?)(KAFKA_\w+|CLUSTER_ID|BROKER_ID_COMMAND)"""
    r"(?:[ \t]*(?:=|:\s)(.*))?"
)
_QUOTED = re.compile(r"""(?:"([^"]*)"|'([^']*)')\s*(?:#.*)?""")
_COMPOSE_REFERENCE = re.compile(r"\$[{A-Za-z_]")


class Container(NamedTuple):
    """What a text says of one container."""

    name: str
    image: str
    variables: dict[str, str | None]  # None is a value that is filled in elsewhere
    command: str = ""
    mounts: tuple[tuple[str, str], ...] = ()  # the path in the container, and the host's path or the volume's name
    more_from: str = ""  # the key that brings in variables which the text does not list


def containers_in(text: str) -> Iterator[Container]:
    """Raises `FormatError` for a document that is broken or too large."""
    text = _AROUND.sub("", text).replace("\xa0", " ")
    if documents := _documents(text):
        reader = _Reader()
        for document in documents:
            yield from reader.containers(document)
    elif variables := _env_file(text):
        yield Container("", "", variables)


def _refusal(cause: str, line: int | None = None) -> FormatError:
    return FormatError(cause, line=line, code="invalid-settings")


def _env_file(text: str) -> dict[str, str | None]:
    """One variable on each line, as an env file, a shell or the `environment` of a service writes it."""
    variables: dict[str, str | None] = {}
    with suppress(ValueError, RecursionError):  # docker inspect --format '{{json .Config.Env}}'
        text = "\n".join(map(_text, _list(json.loads(text)))) or text
    for number, line in enumerate(re.split("[\n\0]", text), 1):
        if not (found := _VARIABLE.fullmatch(" ".join(line.lstrip("> \t").removesuffix("\\").split()))):
            continue
        quote, name, written = found.groups()
        value = None if written is None else _unquoted(quote + written.strip())
        if name.endswith(("_NODE_ID", "_BROKER_ID")) and variables.get(name, value) != value:
            raise _refusal(
                f"{name} has a second value. Give one file for each broker, or the whole Compose file", number
            )
        variables[name] = value
    return variables


def _unquoted(written: str) -> str | None:
    if quoted := _QUOTED.fullmatch(written):
        return quoted[2] if quoted[1] is None else _interpolated(quoted[1])
    # A quote that this line does not close, or what `kubectl describe` prints in place of a value.
    if written.startswith(('"', "'", "<", "(")):
        return None
    return _interpolated(written.partition(" #")[0])


def _interpolated(value: str) -> str | None:
    parts = value.split("$$")
    return None if any(_COMPOSE_REFERENCE.search(part) or "$(" in part for part in parts) else "$".join(parts)


class _Loader(yaml.SafeLoader):
    """Keeps every scalar as it is written, and passes over tags such as Compose's `!reset`."""

    merged = 0

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        self.merged += len(node.value)
        if self.merged > _MAX_ENTRIES:
            raise _too_many()

    def construct_plain(self, node: yaml.Node) -> object:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node)
        return self.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


_Loader.yaml_constructors = {
    tag: construct if str(tag).endswith((":null", ":map", ":seq")) else _Loader.construct_plain
    for tag, construct in yaml.SafeLoader.yaml_constructors.items()
}


def _too_many() -> FormatError:
    return _refusal(f"it has over {_MAX_ENTRIES:,} entries. Give only the brokers' part")


def _documents(text: str) -> list[object]:
    if not _DOCUMENT.search(text):
        return []
    is_json = text.lstrip().startswith(("{", "["))
    if not is_json and len(text) > MAX_YAML_BYTES:
        raise _refusal(f"it is over the limit of {MAX_YAML_BYTES:,} bytes for YAML. Give only the brokers' part")
    try:
        return [json.loads(text, parse_int=str, parse_float=str)] if is_json else list(yaml.load_all(text, _Loader))
    except json.JSONDecodeError as error:
        raise _refusal(f"the JSON is broken at column {error.colno}: {error.msg}", error.lineno) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise _refusal("the YAML is broken here. Check the indentation and the quotes", line) from None
    except (yaml.YAMLError, ValueError):
        raise _refusal("it holds a character that YAML does not allow") from None
    except RecursionError:
        raise _refusal("it is nested too deeply") from None


def _map(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    # An escape can give half a character.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


class _Reader:
    """Walks documents of any shape: a part that is not what it should be counts as absent."""

    def __init__(self) -> None:
        self._entries = 0

    def _count(self, entries: int) -> None:
        self._entries += entries
        if self._entries > _MAX_ENTRIES:
            raise _too_many()

    def _each(self, value: object) -> list[Any]:
        """The items of a list, or the pairs of a mapping."""
        items = list(_map(value).items()) or _list(value)
        self._count(1 + len(items))
        return items

    def _read(self, value: object) -> str:
        self._count(len(text := _text(value)) // 100)
        return text

    def containers(self, document: object) -> Iterator[Container]:
        for item in map(_map, self._each(_map(document).get("items")) or _list(document) or [document]):
            if "Config" in item:
                yield self._inspected(item)
            elif "spec" in item:
                yield from self._pod(item)
            else:  # The first version of Compose has its services at the top.
                for name, service in self._each(_map(item.get("services", item))):
                    yield self._service(self._read(name), _map(service))

    def _command(self, *parts: object) -> str:
        return " ".join(self._read(word) for part in parts for word in self._each(_list(part)) or [part]).strip()

    def _variables(self, listed: object) -> dict[str, str | None]:
        pairs = (
            each if isinstance(each, tuple) else (*self._read(each).split("=", 1), None) for each in self._each(listed)
        )
        return {self._read(name): None if value is None else self._read(value) for name, value, *_ in pairs}

    def _inspected(self, item: dict[Any, Any]) -> Container:
        config, mounts = _map(item["Config"]), map(_map, self._each(item.get("Mounts")))
        return Container(
            self._read(item.get("Name")).lstrip("/"),
            self._read(config.get("Image")),
            self._variables(config.get("Env")),
            self._command(config.get("Entrypoint"), config.get("Cmd")),
            tuple((self._read(each.get("Destination")), self._read(each.get("Source"))) for each in mounts),
        )

    def _service(self, name: str, service: dict[Any, Any]) -> Container:
        mounts = []
        for each in self._each(_list(service.get("volumes"))) + self._each(_list(service.get("configs"))):
            source, colon, target = self._read(each).rpartition(":/")
            target = colon[1:] + target.partition(":")[0]
            mounts.append(
                (self._read(_map(each).get("target")) or target, self._read(_map(each).get("source")) or source)
            )
        return Container(
            name,
            self._read(service.get("image")),
            {key: value and _interpolated(value) for key, value in self._variables(service.get("environment")).items()},
            self._command(service.get("entrypoint"), service.get("command")),
            tuple(mounts),
            next((key for key in ("env_file", "extends") if service.get(key)), ""),
        )

    def _pod(self, item: dict[Any, Any]) -> Iterator[Container]:
        """The containers of a pod, or of the template in a StatefulSet or a Deployment."""
        spec = _map(_map(_map(item["spec"]).get("template", item)).get("spec"))
        claims = {
            self._read(each.get("name")): self._read(_map(each.get("persistentVolumeClaim")).get("claimName"))
            or self._read(_map(each.get("hostPath")).get("path"))
            for each in map(_map, self._each(spec.get("volumes")))
        }
        for container in map(_map, self._each(spec.get("containers"))):
            variables: dict[str, str | None] = {}
            for each in map(_map, self._each(container.get("env"))):
                value = self._read(each.get("value"))
                variables[self._read(each.get("name"))] = None if each.get("valueFrom") or "$(" in value else value
            mounts = map(_map, self._each(container.get("volumeMounts")))
            yield Container(
                self._read(_map(item.get("metadata")).get("name")),
                self._read(container.get("image")),
                variables,
                self._command(container.get("command"), container.get("args")),
                tuple(
                    (self._read(each.get("mountPath")), claims.get(self._read(each.get("name")), "")) for each in mounts
                ),
                "envFrom" if container.get("envFrom") else "",
            )
