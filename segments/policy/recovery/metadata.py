"""The metadata records that Kafka refuses to replay, since they do not fit the records before them."""

from segments.payloads.internal import Message
from segments.replay.metadata import ClusterImage

# The records that change a broker's registration, with their fields for its id and its epoch.
_BROKER_CHANGES = {
    "BrokerRegistrationChangeRecord": ("brokerId", "brokerEpoch"),
    "UnregisterBrokerRecord": ("brokerId", "brokerEpoch"),
    "FenceBrokerRecord": ("id", "epoch"),
    "UnfenceBrokerRecord": ("id", "epoch"),
}
_TOPIC_CHANGES = {"PartitionRecord", "PartitionChangeRecord", "RemoveTopicRecord"}


def why_refused(image: ClusterImage, message: Message) -> str | None:
    """Why a controller stops at this record, if it does. `image` must hold all the records before it."""
    name, record = message.name, message.fields
    if name in _TOPIC_CHANGES:
        topic = image.topics_by_id.get(record["topicId"])
        if topic is None:
            return f"this {name} is for the topic id {record['topicId']}, which no topic has"
        if name == "PartitionChangeRecord" and record["partitionId"] not in topic.partitions:
            return f"this {name} is for {topic.name}-{record['partitionId']}, which does not exist"
    elif name in _BROKER_CHANGES:
        id, epoch = (record[field] for field in _BROKER_CHANGES[name])
        if id not in image.brokers:
            return f"this {name} is for broker {id}, which is not registered"
        if epoch != image.brokers[id].epoch:
            return f"this {name} is for epoch {epoch} of broker {id}, whose epoch is {image.brokers[id].epoch}"
    return None
