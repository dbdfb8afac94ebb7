from types import SimpleNamespace

import pytest

from edged.core.prediction import ClassScore, Prediction
from edged.outputs.mqtt.client import identity
from edged.outputs.mqtt.publisher import needs_new_connection
from tests.mqtt.device import LINE, ZONE, crossing, event, make_config, report
from tests.mqtt.peers import password_file, retained
from tests.support.broker import Mosquitto
from tests.support.waiting import wait_for


def test_each_topic_has_its_qos_and_retain_flag(broker, start):
    heard = broker.subscribe()
    device = start(broker.port)
    publisher = device.publisher
    device.camera_status("door", "online")
    publisher.result(report(7))
    publisher.image("door", b"\xff\xd8image")
    publisher.snapshot("door", b"\xff\xd8snapshot", None)
    publisher.health({"state": "ok"})
    device.events([event()])
    publisher.reply(b'{"id": "a", "ok": true}')
    qos = {"status": 1, "health": 0, "reply": 1}
    qos |= {f"camera/door/{leaf}": 1 for leaf in ("status", "coverage", "view", "state", "event")}
    qos |= {f"camera/door/{leaf}": 0 for leaf in ("result", "image", "snapshot")}
    wait_for(lambda: len({message.topic for message in heard.messages if message.payload}) == len(qos))

    heard.wait("snapshot")
    assert {m.topic.removeprefix("edged/porch/"): m.qos for m in heard.messages if m.payload} == qos
    assert heard.wait("result")["frame"] == 7
    assert heard.wait("reply") == {"id": "a", "ok": True}
    heard.wait("state", lambda state: state["objects"])
    assert retained(broker) == {
        "edged/porch/status": "online",
        "edged/porch/health": {"state": "ok"},
        "edged/porch/camera/door/status": "online",
        "edged/porch/camera/door/view": {"view": "ok", "position_s": 0},
        "edged/porch/camera/door/coverage": {"watching": False, "reason": "offline", "position_s": 0},
        "edged/porch/camera/door/state": {"objects": {"person": 1}, "zones": {}, "lines": {}},
    }


def test_all_that_is_given_before_the_first_connection_arrives_even_if_closed_at_once(broker, start):
    heard = broker.subscribe()
    broker.freeze()
    device = start(broker.port)
    for index in range(300):
        device.publisher.result(report(index))
    device.events([event()])
    broker.thaw()
    device.close()

    heard.wait("porch/status", lambda status: status == "offline")
    assert [result["frame"] for result in heard.values("result")] == list(range(300))
    assert len(heard.values("event")) == 1


def test_close_leaves_the_device_and_its_cameras_offline(broker, start):
    heard = broker.subscribe()
    device = start(broker.port)
    device.camera_status("door", "online")
    device.wait_idle().close()

    heard.wait("porch/status", lambda status: status == "offline")
    left = retained(broker)
    assert left["edged/porch/status"] == left["edged/porch/camera/door/status"] == "offline"
    assert heard.values("porch/status") == ["online", "offline"]


def test_state_is_put_right_before_the_device_is_online_again(broker, start):
    first = start(broker.port)
    first.events([event()])
    first.wait_idle().close()
    heard = broker.subscribe()
    start(broker.port)

    assert heard.wait("event")["reason"] == "interrupted"
    heard.wait("porch/status", lambda status: status == "online")
    order = [message.value for message in heard.messages]
    assert order.index({"objects": {"person": 0}, "zones": {}, "lines": {}}) < order.index("online")


def test_state_follows_an_edit_and_a_reset(broker, start):
    heard = broker.subscribe()
    device = start(broker.port, cameras={"door": {"lines": {"exit": LINE}}})
    device.events([crossing()])
    device.configure(cameras={"door": {"lines": {"exit": LINE}, "zones": {"table": ZONE}}})
    assert heard.wait("state", lambda state: "table" in state["zones"])["lines"]["exit"]["right"] == 1

    device.dispatcher.writer.then(lambda: device.log.reset_counts("door"))
    heard.wait("state", lambda state: state["zones"] and state["lines"]["exit"]["right"] == 0)


def test_a_repeated_camera_status_is_published_once(broker, start):
    heard = broker.subscribe()
    device = start(broker.port).wait_idle()
    for status in ["online"] * 5 + ["paused"]:
        device.camera_status("door", status)
        device.wait_idle()
    heard.wait("door/status", lambda status: status == "paused")
    assert heard.values("door/status") == ["offline", "online", "paused"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_removed_camera_leaves_nothing_on_the_broker(broker, start, restart):
    device = start(broker.port, cameras={"door": {}, "yard": {}})
    device.publisher.snapshot("yard", b"\xff\xd8", None)
    device.wait_idle()
    if restart:
        device.close()
        device = start(broker.port)
    else:
        device.configure()
    device.publisher.snapshot("yard", b"\xff\xd8", None)
    device.wait_idle()
    assert {topic.split("/")[3] for topic in retained(broker) if "/camera/" in topic} == {"door"}


def pictures_on(broker):
    return {topic for topic in retained(broker) if topic.endswith("/snapshot")}


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("keys", [{}, {"snapshots": True}, {"private": True}], ids=str)
def test_retained_pictures_are_cleared_whatever_edged_remembers(broker, start, keys, has_run):
    if has_run:
        start(broker.port, cameras={"door": keys}).wait_idle().close()
    heard, others = broker.subscribe(), "edged/shed/camera/door/snapshot"
    for topic in ("edged/porch/camera/door/snapshot", "edged/porch/camera/forgotten/snapshot", others):
        heard.publish(topic, b"\xff\xd8", retain=True)
    start(broker.port, cameras={"door": keys})
    wait_for(lambda: pictures_on(broker) == {others}, "the pictures to be cleared")


@pytest.mark.parametrize("keys", [{}, {"snapshots": True}], ids=str)
def test_a_retained_picture_is_cleared_by_a_login_that_may_not_read_it(tmp_path, start, keys):
    (acl := tmp_path / "acl").write_text("topic readwrite #\nuser porch\ntopic write edged/porch/#\n")
    users = password_file(tmp_path, porch="secret")
    with Mosquitto(
        tmp_path / "broker", f"allow_anonymous true\npassword_file {users}\nacl_file {acl}"
    ) as broker:
        broker.subscribe().publish("edged/porch/camera/door/snapshot", b"\xff\xd8", retain=True)
        device = start(broker.port, cameras={"door": keys}, username="porch", password="secret")
        wait_for(lambda: not pictures_on(broker), "the picture to be cleared")
        assert device.wait_idle().mqtt.problem is None


def test_a_restart_does_not_blank_the_picture_that_a_subscriber_shows(broker, start):
    start(broker.port, home_assistant=True).wait_idle().close()
    heard = broker.subscribe()
    start(broker.port, home_assistant=True).wait_idle().publisher.snapshot("door", b"\xff\xd8", None)
    heard.wait("snapshot")
    assert heard.values("snapshot") == [b"\xff\xd8"]


@pytest.mark.parametrize(
    ("edit", "is_repeated"),
    [
        ({"door": {"fps": 2}}, True),
        ({"door": {"mask": [[0, 0], [1, 0], [1, 1]]}}, False),
        ({"door": {"private": True}}, False),
        ({"door": {"source": "rtsp://127.0.0.1/other"}, "hall": {"private": True}}, False),
    ],
    ids=["same view", "masked", "private", "private under another name"],
)
def test_the_last_snapshot_is_repeated_only_while_it_may_be_shown(broker, start, edit, is_repeated):
    device, sent = start(broker.port, home_assistant=True).wait_idle(), []
    device.mqtt._snapshot(report())
    device.configure(home_assistant=True, cameras=edit)
    for camera in device.device.cameras.values():
        camera.frame = None
    device.mqtt._repeat_snapshots(SimpleNamespace(snapshot=lambda name, *_: sent.append(name)))
    assert sent == ["door"] * is_repeated


def test_an_edit_drops_the_snapshot_that_waits_for_the_broker(broker, start):
    device = start(broker.port, cameras={"door": {"snapshots": True}}).wait_idle()
    broker.kill()
    device.wait_problem("refuses the connection")
    device.publisher.snapshot("door", b"\xff\xd8", None)
    assert not device.publisher.network.send_queue.empty
    sent = []
    device.configure(cameras={"door": {"snapshots": True, "mask": [[0, 0], [1, 0], [1, 1]]}})
    link = SimpleNamespace(is_busy=False, is_full=False, send=lambda message, *_: not sent.append(message))
    device.publisher.network.send_queue.send(link)
    assert [message for message in sent if message.payload == b"\xff\xd8"] == []


@pytest.mark.parametrize(("results", "frames"), [("all", [0, 1, 2, 3]), ("changes", [0, 2]), ("none", [])])
def test_the_results_key_chooses_what_is_published(broker, start, results, frames):
    heard = broker.subscribe()
    device = start(broker.port, results=results)
    for index, label in enumerate(["open", "open", "shut", "shut"]):
        device.publisher.result(report(index, Prediction("classify", classes=(ClassScore(label, 0, 0.9),))))
        device.publisher.image("door", bytes([255, index]))
    device.wait_idle().close()

    heard.wait("porch/status", lambda status: status == "offline")
    assert [result["frame"] for result in heard.values("result")] == frames
    assert [jpeg[1] for jpeg in heard.values("image")] == frames


@pytest.mark.parametrize(
    ("change", "needed"),
    [
        ({"device": "shed"}, True),
        ({"prefix": "site"}, True),
        ({"username": "a"}, True),
        ({"tls": True}, True),
        ({"websocket": "/mqtt"}, True),
        ({"retain": False}, True),
        ({"results": "none", "predict": True, "commands": False, "home_assistant": True}, False),
        ({"outbox_mb": 1, "cameras": {}}, False),
    ],
)
def test_only_settings_of_the_connection_need_a_new_one(tmp_path, change, needed):
    assert needs_new_connection(make_config(tmp_path, 1), make_config(tmp_path, 1, **change)) is needed


@pytest.mark.parametrize("renamed", [{"device": "shed"}, {"prefix": "site"}])
def test_a_renamed_device_leaves_nothing_under_its_old_name(broker, start, renamed):
    def run(**settings):
        device = start(broker.port, home_assistant=True, **settings)
        device.publisher.health({"state": "ok"})
        device.publisher.snapshot("door", b"\xff\xd8", None)
        wait_for(lambda: device.mqtt.idle and len(retained(broker)) == 7)
        device.close()
        return set(retained(broker))

    first = run(state_dir="state")
    second = run(state_dir="state", **renamed)
    assert len(second) == 7 and not first & second
    assert run(state_dir="state") == first


def test_a_board_cloned_from_another_leaves_that_ones_topics_alone(broker, start, monkeypatch):
    start(broker.port, state_dir="state").wait_idle().close()
    before = retained(broker)
    monkeypatch.setattr(identity, "_board", lambda _root: "another serial number")
    start(broker.port, state_dir="state", device="shed").wait_idle()
    assert retained(broker).items() > before.items()
