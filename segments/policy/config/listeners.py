"""Listeners, roles and voters that contradict each other, so that Kafka 3.9 and 4.4 both refuse to start."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from segments.errors import SegscopeError
from segments.format.properties import to_integer, to_list

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_LISTENER = re.compile(r"(.*)://\[?([0-9a-zA-Z%._:-]*)\]?:(-?[0-9]+)")
_ADDRESS = re.compile(r"(?:[0-9a-zA-Z%._-]*://)?\[?([0-9a-zA-Z%._:-]*)\]?:[0-9]+")
_VOTERS, _SERVERS = "controller.quorum.voters", "controller.quorum.bootstrap.servers"
_NAMES, _MAP = "controller.listener.names", "listener.security.protocol.map"
_ADVERTISED, _INTER_BROKER = "advertised.listeners", "inter.broker.listener.name"
_EVERYWHERE = "0.0.0.0"


class _Listener(NamedTuple):
    name: str
    host: str
    port: str


def contradictions(values: Mapping[str, str]) -> Iterator[SegscopeError]:
    """The first fault among the voters, and the first among the listeners.

    A file without `listeners` is taken for an excerpt: what it lacks is not held against it.
    """
    for check in (_check_voters, _check_listeners) if values.get("listeners") else (_check_voters,):
        try:
            check(values)
        except SegscopeError as error:
            yield error


def _check_voters(values: Mapping[str, str]) -> None:
    ids = []
    for voter in to_list(values.get(_VOTERS)):
        id, _, address = voter.partition("@")
        found = _ADDRESS.fullmatch(address)
        _require(found and to_integer(id) is not None, _VOTERS, f"has {voter!r}, which is not like 1@host:9093")
        is_reachable = found and found[1] != _EVERYWHERE
        _require(is_reachable or "process.roles" not in values, _VOTERS, f"has {voter!r}: no node can connect to that")
        ids.append(to_integer(id))
    roles, own = to_list(values.get("process.roles")), to_integer(values.get("node.id") or values.get("broker.id"))
    if ids and own is not None and "controller" in roles:
        _require(own in ids, _VOTERS, f"must name this controller, whose node.id is {own}")
    elif roles:
        _require(own not in ids, _VOTERS, f"names node {own}, which has only the role broker")


def _check_listeners(values: Mapping[str, str]) -> None:
    roles, controllers = to_list(values.get("process.roles")), {name.upper() for name in to_list(values.get(_NAMES))}
    if roles:
        _require(controllers, _NAMES, "must be set on a KRaft node")
        _require(values.get(_VOTERS) or values.get(_SERVERS), _VOTERS, f"or {_SERVERS} must be set on a KRaft node")
        _require(values.get("node.id") or values.get("broker.id"), "node.id", "must be set on a KRaft node")
    listeners = _listeners(values, "listeners")
    key = _ADVERTISED if values.get(_ADVERTISED) else "listeners"
    advertised, own = _listeners(values, key), {each.name for each in listeners}
    for each in listeners:
        sharing = [other.host for other in listeners if other.port == each.port != "0"]
        are_two_families = len(sharing) == 2 and sum(":" in host for host in sharing) == 1
        _require(len(sharing) < 2 or are_two_families, "listeners", f"has the port {each.port} more than once")

    mapped = {pair.partition(":")[0].strip().upper() for pair in to_list(values.get(_MAP))}
    if _MAP not in values:
        is_secured = not (own | controllers).isdisjoint(_PROTOCOLS[1:])
        mapped = {*_PROTOCOLS, *(() if is_secured else controllers)}
    for name in sorted({*own, *(each.name for each in advertised), *(controllers if roles else ())}):
        _require(name in mapped, _MAP, f"must give the listener {name} a protocol, such as {name}:PLAINTEXT")

    if "controller" in roles:
        _require(controllers <= own, "listeners", f"must have each of {_NAMES} on a controller")
    elif roles:
        _require(controllers.isdisjoint(own), "listeners", f"must have none of {_NAMES} without the role controller")
    if roles == ["controller"]:
        _require(own <= controllers, "listeners", f"must have only {_NAMES} without the role broker")
        return
    for_clients = [each for each in advertised if each.name not in controllers]
    for each in for_clients:
        _require(each.name in own, key, f"has {each.name}, which is not among the listeners")
        advice = "" if key == _ADVERTISED else f", and {_ADVERTISED} is not set"
        _require(each.host != _EVERYWHERE, key, f"has {_EVERYWHERE}, which no client can connect to{advice}")
    protocol = "security.inter.broker.protocol"
    _require(not (_INTER_BROKER in values and protocol in values), _INTER_BROKER, f"and {protocol} exclude each other")
    between = values.get(_INTER_BROKER, values.get(protocol, "PLAINTEXT")).upper()
    is_advertised = between in {each.name for each in for_clients}
    _require(is_advertised, _INTER_BROKER, f"must be an advertised listener of the broker, and {between} is none")


def _listeners(values: Mapping[str, str], key: str) -> list[_Listener]:
    listeners: dict[str, _Listener] = {}
    for text in dict.fromkeys(to_list(values.get(key))):
        if not (found := _LISTENER.fullmatch(text)):
            raise _refusal(key, f"has {text!r}, which is not like PLAINTEXT://host:9092")
        listener = _Listener(found[1].upper(), found[2], found[3])
        _require(listeners.setdefault(listener.name, listener) is listener, key, f"has two named {listener.name}")
    return list(listeners.values())


def _require(holds: object, key: str, fault: str) -> None:
    if not holds:
        raise _refusal(key, fault)


def _refusal(key: str, fault: str) -> SegscopeError:
    return SegscopeError("invalid-config", f"{key} {fault}.", field=key)
