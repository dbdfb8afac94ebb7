import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.core.errors import InputError
from edged.daemon.commands import REMOTE
from edged.outputs.mqtt.commands import CommandReader, parse_command
from edged.outputs.mqtt.topics import Message
from tests.support.waiting import wait_for

TOPIC = "edged/porch/command"
NAMES = list(REMOTE)


def test_retained_and_malformed_commands_are_ignored_and_logged(broker, start, caplog):
    heard = broker.subscribe()
    heard.publish(TOPIC, {"id": "old", "command": "pause"}, retain=True)
    device = start(broker.port).wait_idle()
    heard.publish(TOPIC, {"id": "new", "command": "pause"}, retain=True)
    heard.publish(TOPIC, "pause")
    heard.publish(TOPIC, {"id": 1, "command": "pause", "camra": "door"})
    heard.publish(TOPIC, {"id": 2, "command": "pause", "camera": "door"})
    heard.publish(TOPIC, {"command": "Resume"})

    wait_for(lambda: len(device.commands) >= 2)
    assert [(each.name, each.subject) for each in device.commands] == [("pause", "door"), ("resume", None)]
    for command in device.commands:
        command.reply({})
    wait_for(lambda: len(heard.values("reply")) == 3)
    assert heard.values("reply")[1:] == [{"id": 2, "ok": True}, {"id": None, "ok": True}]
    assert heard.values("reply")[0] == {
        "id": 1,
        "ok": False,
        "error": "unknown key 'camra'; did you mean camera?",
    }
    assert (caplog.text.count("it is retained"), caplog.text.count("it is malformed")) == (2, 2)


def test_an_id_is_given_back_with_the_very_characters_that_it_came_with():
    assert parse_command('{"id": "cafe\u0301", "command": "pause"}'.encode(), NAMES)[0] == "cafe\u0301"


def test_a_flood_is_cut_off_and_fills_no_log(caplog):
    taken = []
    reader = CommandReader(NAMES, taken.append, print)
    for _ in range(5000):
        reader.read(Message(TOPIC, b'{"command": "snapshot"}'))
    assert 100 <= len(taken) < 1000
    assert len(caplog.records) == 10


@pytest.mark.parametrize(
    "payload",
    [
        b"[" * 4000,
        b'{"command": "pause"}' + b" " * 5000,
        b'{"command": "pause", "id": NaN}',
        b'{"command": "pause", "id": "\\ud800"}',
        b'{"command": "pause", "camera": "../x"}',
        b'{"command": "reload", "path": "/tmp/x.yaml"}',
    ],
    ids=range(6),
)
@pytest.mark.usefixtures("no_collection")
def test_what_is_no_command_is_refused(payload):
    with pytest.raises(InputError):
        parse_command(payload, NAMES)


VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text() | st.sampled_from(NAMES), st.lists, max_leaves=3
)
FIELDS = st.dictionaries(st.sampled_from(["id", "command", "camera", "x"]), VALUES | st.sampled_from(NAMES))


@settings(max_examples=300)
@given(st.binary() | FIELDS.map(lambda fields: json.dumps(fields).encode()))
def test_any_payload_is_refused_or_is_a_command_that_can_be_answered(payload):
    taken, sent = [], []
    CommandReader(NAMES, taken.append, sent.append).read(Message(TOPIC, payload))
    for command in taken:
        assert command.name in NAMES
        command.reply({})
        assert json.loads(sent.pop()) == {"id": json.loads(payload).get("id"), "ok": True}
    assert not any(json.loads(reply)["ok"] for reply in sent)
