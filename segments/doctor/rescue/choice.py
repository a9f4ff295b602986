"""Which folders make up each topic, where several topics have had the same name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from segments import units
from segments.doctor.rescue.history import FullImage, History
from segments.doctor.rescue.need import is_forgotten, would_know
from segments.doctor.rescue.nodes import derived_id
from segments.doctor.rescue.replica import Replica
from segments.doctor.rescue.result import RescueRequest
from segments.errors import SegscopeError, did_you_mean
from segments.format.names import MAX_FOLDER_NAME
from segments.payloads.internal import FAMILIES
from segments.policy.config.checks import is_legal_topic_name


class Generation(NamedTuple):
    """The folders of one topic. Those of a ZooKeeper cluster before Kafka 2.8 have no id."""

    name: str
    id: str
    replicas: list[Replica]

    @property
    def size(self) -> int:
        return sum(replica.size for replica in self.replicas)

    @property
    def is_served(self) -> bool:
        """Whether a folder in service has had records."""
        return any(replica.end_offset and not replica.folder.stage for replica in self.replicas)

    @property
    def is_doomed(self) -> bool:
        return all(replica.folder.stage == "delete" for replica in self.replicas)

    def __str__(self) -> str:
        return f"id {self.id}, {units.size(self.size)}"


class Chooser:
    """Picks the topics to rescue. `image` is the metadata that they go into."""

    def __init__(
        self,
        request: RescueRequest,
        replicas: Iterable[Replica],
        image: FullImage,
        base: History | None,
        cluster_id: str,
    ) -> None:
        self.request = request
        self.image = image
        self.base = base
        self.warnings: list[str] = []
        self.by_name = _generations(list(replicas), image, cluster_id)

    def all_topics(self, except_named: Collection[str]) -> list[Generation]:
        """Every topic that was in service when the metadata was lost."""
        chosen = []
        for name in sorted(self.by_name.keys() - set(except_named)):
            generations = self.by_name[name]
            candidates = [each for each in generations if self._was_in_service(each)]
            served = [each for each in candidates if each.is_served]
            # A folder in service is the newer topic. It gives way only to one that the metadata is known to have lost.
            rivals = [each for each in candidates if not served or each in served or self._was_lost(each)]
            lost = [each for each in rivals if each.size and self._was_lost(each)]
            if best := max(lost or rivals, key=_rank, default=None):
                self._take_name(best, [each for each in served if each is not best])
                chosen.append(best)
            for each in generations:
                self._warn_if_left(name, each, best)
        return chosen

    def asked_for(self, wanted: str) -> Generation:
        """The topic with this name or id, which has folders that were set aside."""
        every = [each for generations in self.by_name.values() for each in generations]
        # A broker that stopped before it heard of the deletion still has the folders under their own names.
        aside = [each for each in every if each.id not in self.image.topics_by_id or any(map(_is_aside, each.replicas))]
        found = [each for each in aside if wanted in (each.name, each.id)]
        found = [each for each in found if each.id not in self.image.topics_by_id] or found
        found = [each for each in found if each.size] or found[:1]
        if not found:
            hint = did_you_mean(wanted, {each.name for each in aside})
            there = " The topic is in service." if wanted in self.image.topics else ""
            message = f"No -delete or -stray folder of topic {wanted!r} is under the given paths.{there}{hint}"
            raise SegscopeError("unknown-topic", message, field="topic")
        if found[1:]:
            message = f"Several topics were called {wanted}: {'; '.join(map(str, found))}. Give --topic one of the ids."
            raise SegscopeError("several-topics", message, field="topic")
        topic, holder = found[0], self.image.topics.get(found[0].name)
        if holder and holder.id != topic.id:
            newer = next((each for each in self.by_name[topic.name] if each.id == holder.id), None)
            self._take_name(topic, [newer or Generation(holder.name, holder.id, [])])
        return topic

    def _was_in_service(self, topic: Generation) -> bool:
        if topic.id in self.image.topics_by_id:
            return True
        if topic.id in self.image.removed_topics:
            return False
        return self._was_lost(topic) or any(each.folder.stage in ("", "stray") for each in topic.replicas)

    def _was_lost(self, topic: Generation) -> bool:
        """Whether it was set aside because the metadata was lost."""
        if self.base is None:  # nobody deletes one of Kafka's own topics
            return topic.name in FAMILIES and any(each.folder.stage == "stray" for each in topic.replicas)
        is_in_reach = any(would_know(self.base, each) for each in topic.replicas)
        return is_in_reach and all(is_forgotten(self.base, each) for each in topic.replicas)

    def _take_name(self, topic: Generation, holders: Sequence[Generation]) -> None:
        for holder in holders:
            taken = f"The name {topic.name} has been taken again by another topic ({holder})."
            if not (self.request.replace or (topic.name in FAMILIES and not self.request.topics)):
                message = (
                    f"{taken} Keep the nodes stopped, because a start erases -delete folders. To bring back the "
                    f"earlier topic ({topic}), add --replace: the newer one's folders are then kept as -stray."
                )
                raise SegscopeError("name-taken", message, field="replace")
            self.warnings.append(f"{taken} What was written to that one is kept in -stray folders, and is not served.")

    def _warn_if_left(self, name: str, topic: Generation, chosen: Generation | None) -> None:
        if topic is not chosen and topic.size and not topic.is_served:
            fate = "The next start erases its -delete folders" if topic.is_doomed else "Its folders are kept as -stray"
            self.warnings.append(
                f"An earlier topic {name} ({topic}) is not brought back. {fate}. If you want it, run the rescue again "
                f"with --topic={topic.id} before you start Kafka."
            )


def _rank(topic: Generation) -> tuple[bool, int, bool]:
    """Between topics without a record, the one in service stays, and with it its id and its settings."""
    return not topic.is_doomed, topic.size, not all(map(_is_aside, topic.replicas))


def _is_aside(replica: Replica) -> bool:
    return replica.folder.stage in ("delete", "stray")


def _generations(replicas: Sequence[Replica], image: FullImage, cluster_id: str) -> dict[str, list[Generation]]:
    names = _full_names(replicas, image)
    groups: dict[str, dict[str | None, list[Replica]]] = defaultdict(lambda: defaultdict(list))
    for replica in replicas:
        is_cut = replica.folder.stage and len(replica.folder.name) >= MAX_FOLDER_NAME
        name = names.get(replica.topic_id or "", replica.folder.topic) if is_cut else replica.folder.topic
        groups[name][replica.topic_id].append(replica)
    found: dict[str, list[Generation]] = {}
    for name, by_id in groups.items():
        without_id = by_id.pop(None, [])
        found[name] = [Generation(name, id, members) for id, members in by_id.items() if id]
        if without_id:
            _place_without_id(name, without_id, found[name], image, cluster_id)
    return found


def _place_without_id(
    name: str, replicas: list[Replica], generations: list[Generation], image: FullImage, cluster_id: str
) -> None:
    """A folder that has lost its id belongs with the others of its name. A -delete folder may be any topic's."""
    doomed = [each for each in replicas if each.folder.stage == "delete"]
    if rest := [each for each in replicas if each not in doomed]:
        id = image.topics[name].id if name in image.topics else None
        in_service = [each for each in generations if any(not replica.folder.stage for replica in each.replicas)]
        id = id or max(in_service or generations, key=lambda each: each.size, default=Generation("", "", [])).id
        if home := next((each for each in generations if each.id == id), None):
            home.replicas.extend(rest)
        else:
            generations.append(Generation(name, id or derived_id(cluster_id, name), rest))
    if doomed:
        generations.append(Generation(name, derived_id(cluster_id, name, "deleted"), doomed))


def _full_names(replicas: Sequence[Replica], image: FullImage) -> Mapping[str, str]:
    """The name of each topic id."""
    by_length = sorted(replicas, key=lambda replica: len(replica.folder.topic))
    names = {replica.topic_id: replica.folder.topic for replica in by_length if replica.topic_id}
    return names | image.removed_topics | {id: topic.name for id, topic in image.topics_by_id.items()}


def require_servable(topics: Sequence[Generation], image: FullImage) -> None:
    """Refuse folders that no metadata could describe."""
    names = {id: topic.name for id, topic in image.topics_by_id.items()}
    if len({topic.name for topic in topics}) < len(topics):
        raise SegscopeError("usage", "Two of the topics that --topic asks for have the same name.", field="topic")
    for topic in topics:
        path = topic.replicas[0].folder.path
        if not is_legal_topic_name(topic.name):
            raise SegscopeError("bad-folder", f"{path}: no topic can have this name. Move it out of the log dir.")
        if (other := names.setdefault(topic.id, topic.name)) != topic.name:
            message = f"{path}: has the id of topic {other}. If one of them is a copy, move it out of the log dir."
            raise SegscopeError("bad-folder", message)
