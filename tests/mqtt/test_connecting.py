import socket

import paho.mqtt.client as paho
import pytest

from edged.outputs.mqtt.client.identity import client_id
from tests.mqtt.device import event, report
from tests.mqtt.peers import amqtt, password_file
from tests.support.broker import Mosquitto, Subscriber
from tests.support.certificates import Authority, openssl
from tests.support.process import free_port
from tests.support.waiting import wait_for

OPEN = "allow_anonymous true\n"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ours")


@pytest.mark.slow
def test_a_broker_without_mqtt_5_gets_3_1_1(tmp_path, start, doctor):
    with amqtt(tmp_path) as old:
        heard = Subscriber(old.port, "edged/#", protocol=paho.MQTTv311)
        device = start(old.port, predict=True)
        device.events([event()])
        device.publisher.result(report(3))
        assert heard.wait("event")["seq"] == 1
        assert heard.wait("result")["frame"] == 3
        heard.publish("edged/porch/command", {"command": "reload"})
        assert wait_for(lambda: device.commands)[0].name == "reload"
        device.wait_problem("mqtt.predict needs 5")
        assert "accepts MQTT 3.1.1" in doctor(old.port)
        device.close()
        heard.wait("porch/status", lambda status: status == "offline")
        heard.close()


def test_a_login_is_used_and_a_wrong_or_missing_one_is_named(tmp_path, doctor):
    secret = "p@ss #wörd%"
    with Mosquitto(tmp_path / "broker", f"password_file {password_file(tmp_path, porch=secret)}") as broker:
        assert "accepts MQTT 5 as porch" in doctor(broker.port, username="porch", password=secret)
        assert "wants a login" in doctor(broker.port)
        wrong = doctor(broker.port, username="porch", password="not-this-one")
    assert "rejects the login of porch" in wrong
    assert "not-this-one" not in wrong


def test_a_closed_port_and_an_unknown_name_are_told_apart(doctor, monkeypatch):
    assert "refuses the connection" in doctor(free_port())

    def no_such_name(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    assert "cannot find the broker localhost by name" in doctor(1883, host="localhost")


def test_tls_and_its_mistakes(tmp_path, authority, broker, doctor):
    trusting = {"ca": authority.cert}
    with Mosquitto(tmp_path / "tls", OPEN + authority.mosquitto_settings(hosts="IP:127.0.0.1")) as secure:
        assert "accepts MQTT 5 over TLS" in doctor(secure.port, tls=trusting)
        assert "is not trusted" in doctor(secure.port, tls=True)
        assert "is not for the name localhost" in doctor(secure.port, host="localhost", tls=trusting)
        assert "whether it needs mqtt.tls" in doctor(secure.port)
        assert "mqtt.tls.ca: cannot read a certificate" in doctor(secure.port, tls={"ca": authority.key})
    assert "check that it speaks TLS on that port" in doctor(broker.port, tls=trusting)


def test_an_expired_certificate_is_named(tmp_path, authority, doctor):
    with Mosquitto(tmp_path / "tls", OPEN + authority.mosquitto_settings(days=-1)) as secure:
        assert "has expired" in doctor(secure.port, tls={"ca": authority.cert})


def test_client_certificates_and_their_mistakes(tmp_path, authority, start, doctor):
    def tls(cert=None, key=None):
        return {"ca": authority.cert, "cert": cert, "key": key}

    cert, key = authority.issue("porch")
    foreign = Authority(tmp_path / "theirs").issue("porch")
    openssl(
        "pkey", "-in", key, "-aes128", "-passout", "pass:secret", "-out", locked := tmp_path / "locked.key"
    )
    settings = authority.mosquitto_settings() + "require_certificate true\nuse_identity_as_username true"
    with Mosquitto(tmp_path / "tls", settings) as secure:
        device = start(secure.port, tls=tls(cert, key))
        device.publisher.snapshot("door", bytes(3_000_000), None)
        device.events([event()] * 50)
        assert device.wait_idle().cursor.dropped == 0
        # Now and then the broker's reset overtakes its alert, and that try gets a more general message.
        wait_for(lambda: "wants a client certificate" in doctor(secure.port, tls=tls()))
        wait_for(lambda: "rejects the client certificate" in doctor(secure.port, tls=tls(*foreign)))
        assert "is not the key of" in doctor(secure.port, tls=tls(cert, foreign[1]))
        assert "has a passphrase" in doctor(secure.port, tls=tls(cert, locked))
        assert "cannot read a certificate and its key" in doctor(secure.port, tls=tls(cert))


def test_a_probe_leaves_the_daemon_connected(broker, start, doctor):
    heard = broker.subscribe()
    device = start(broker.port, client_id="fixed").wait_idle()
    assert "accepts MQTT 5" in doctor(broker.port, client_id="fixed")
    device.events([event()])
    heard.wait("event")
    assert heard.values("porch/status") == ["online"]


def test_eviction_by_a_twin_is_named(broker, start):
    twins = [start(broker.port, device=name, client_id="same") for name in ("porch", "shed")]
    wait_for(lambda: any("has the same id (same)" in (twin.mqtt.problem or "") for twin in twins))


def board(root, serial=None, addresses=()):
    files = {"etc/machine-id": "the same on every copy of an image\n"}
    if serial:
        files["sys/firmware/devicetree/base/serial-number"] = f"{serial}\0"
    for name, address, kind in addresses:
        files[f"sys/class/net/{name}/address"] = f"{address}\n"
        files[f"sys/class/net/{name}/addr_assign_type"] = "3\n" if kind == "random" else "0\n"
        if kind != "virtual":
            files[f"sys/class/net/{name}/device/uevent"] = ""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_client_ids_differ_between_boards_of_one_image_and_between_devices(tmp_path):
    boards = [
        board(tmp_path / "a", "10000000aaaa0001"),
        board(tmp_path / "b", "10000000aaaa0002"),
        board(tmp_path / "c", "0000000000000000", [("eth0", "dc:a6:32:00:00:01", "real")]),
        board(tmp_path / "d", "0000000000000000", [("eth0", "dc:a6:32:00:00:02", "real")]),
    ]
    ids = {client_id("edged", device, root) for root in boards for device in ("porch", "shed")}
    assert len(ids) == 8
    assert all(len(each) <= 23 and each.isalnum() for each in ids)


def test_the_client_id_ignores_addresses_that_come_and_go(tmp_path):
    own = ("wlan0", "dc:a6:32:00:00:01", "real")
    passing = [("docker0", "02:42:00:00:00:01", "virtual"), ("eth0", "06:00:00:00:00:09", "random")]
    before, after = board(tmp_path / "a", None, [own]), board(tmp_path / "b", None, [own, *passing])
    assert client_id("edged", "porch", before) == client_id("edged", "porch", after)
