import pytest

from segments.disk.discovery import discover
from segments.disk.replicas import Replicas
from segments.format.snapshot import ProducerEntry
from segments.insight.commands import abort_command
from segments.payloads.internal import Message
from segments.replay.metadata import ClusterImage
from tests.support.plain_logs import commit, write_broker, write_log

OPEN = ProducerEntry(7, 3, 0, 5, 0, 1000, -1, 5)
SECURED = " --command-config client.properties"


def command_for(root, image=None):
    replicas = Replicas(discover([root]).one_cluster())
    replicas.image_of = lambda only=None: image
    return abort_command(replicas, replicas.best("t", 0), OPEN)


def test_a_zookeeper_broker_gets_the_form_that_every_version_takes(tmp_path):
    data = write_broker(tmp_path, {})
    write_log(data / "t-0", commit(0))
    assert command_for(tmp_path).endswith("--partition 0 --producer-id 7 --producer-epoch 3 --coordinator-epoch 0")
    (data / "meta.properties").write_text("version=1\nnode.id=1\n")
    assert command_for(tmp_path).endswith("--partition 0 --start-offset 5")


@pytest.mark.parametrize(
    ("settings", "connection"),
    [
        ({}, "localhost:9092"),
        ({"listeners": "SSL://:9093, PLAINTEXT://0.0.0.0:9094"}, "localhost:9094"),
        ({"listeners": "PLAINTEXT://:1", "advertised.listeners": "SASL_SSL://k:2"}, "k:2" + SECURED),
        ({"listeners": "a://k:1,b://k:2", "listener.security.protocol.map": "a:SSL,b:PLAINTEXT"}, "k:2"),
        ({"listeners": "PLAINTEXT://k:1,SSL://k:2", "controller.listener.names": "PLAINTEXT"}, "k:2" + SECURED),
    ],
)
def test_the_listener_of_server_properties(tmp_path, settings, connection):
    write_log(write_broker(tmp_path, settings) / "t-0", commit(0))
    assert f"--bootstrap-server {connection} abort" in command_for(tmp_path)


@pytest.mark.parametrize(("protocols", "connection"), [((3, 0), "k:1"), ((1, 2), "k:0" + SECURED)])
def test_the_listener_that_the_broker_registered(tmp_path, protocols, connection):
    write_log(write_broker(tmp_path, {}) / "t-0", commit(0))
    points = [{"name": f"L{n}", "host": "k", "port": n, "securityProtocol": each} for n, each in enumerate(protocols)]
    fields = {"brokerId": 1, "brokerEpoch": 0, "rack": None, "fenced": False, "endPoints": points}
    image = ClusterImage()
    image.apply(Message(name="RegisterBrokerRecord", type_id=0, version=0, fields=fields))
    assert f"--bootstrap-server {connection} abort" in command_for(tmp_path, image)
