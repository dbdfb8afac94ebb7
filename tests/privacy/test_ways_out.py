"""Every way in which a picture can leave, tried with default settings, with `private` and with `mask`.

A new output, route or command fails the first test until it is listed here, and so tried.
"""

import base64
import json
import re
from contextlib import closing, suppress

import cv2
import pytest

from edged.cli.main import COMMANDS
from edged.config.network import HttpConfig
from edged.core.errors import EdgedError
from edged.daemon.commands import REMOTE, TABLE
from edged.daemon.control import ask
from edged.outputs.web.server import Server
from scripts.conveyor.scene import MODEL
from tests.mqtt.device import make_config
from tests.mqtt.peers import retained
from tests.privacy.scene import ALL, NOTHING, WALL, WINDOW, Neighbourhood, files_in, open_to_others, shown
from tests.support import needs
from tests.support.commands import run
from tests.support.daemon import Daemon, conveyor_config
from tests.support.process import free_port
from tests.support.receiver import Receiver
from tests.support.waiting import wait_for
from tests.support.wiring import Wiring
from tests.web.client import Client, serving

OUTPUTS = {"alerts", "hook", "media", "mqtt", "web"}

# Each route with the requests that try it. {key} is a saved file, or a frame of the Teach view.
PICTURE_ROUTES = {
    "GET /cameras/{camera}/snapshot.jpg": [
        "/cameras/belt/snapshot.jpg",
        "/cameras/belt/snapshot.jpg?draw=false",
    ],
    "GET /cameras/{camera}/stream.mjpg": [
        "/cameras/belt/stream.mjpg",
        "/cameras/belt/stream.mjpg?draw=false",
    ],
    "GET /page/pictures": ["/page/pictures?cameras=belt"],
    "GET /media/{path}": ["/media/{picture}", "/media/{clip}", "/media/{inferred}"],
    "GET /page/teach/{camera}/frames/{frame}": ["/page/teach/belt/frames/{frame}"],
}
OTHER_ROUTES = {
    *("GET /", "POST /", "POST /page/sign-out", "GET /page/status", "GET /healthz", "GET /metrics"),
    *("GET /events", "GET /counts.csv", "POST /page/cameras/{camera}/{name}"),
    *(
        "GET /page/choices",
        "POST /page/save",
        "GET /page/teach/{camera}",
        "POST /page/teach/{camera}/{action}",
    ),
    *("POST /page/teach/{camera}/frames/{frame}/{action}", "GET /page/marks", "POST /page/marks/{id}/{name}"),
}
NO_CAMERAS_ROUTES = (
    r"\w+ /v1/models/.*|GET /page/[\w-]+\.(js|css|svg|html)"  # A caller's own data, and files.
)

DAEMONS_PICTURE_COMMANDS = ["snapshot", "picture", "objects", "test_alert"]
DAEMONS_OTHER_COMMANDS = ["infer", "reset_counts", "reload", "accept_view", "health", "history", "page"]
DAEMONS_OTHER_COMMANDS += ["save", "marks", "mark", "unmark", "pause", "resume"]

# The arguments of each command of `edged` that takes the config. OUT is a new name in an empty folder.
PICTURE_COMMANDS = {
    "collect": ["belt OUT --count 1", "belt.top OUT --count 1", "belt OUT --count 1 --moving"],
    "alerts": ["test belt"],
    "pause": [""],  # Here, so that no more files are saved while the rest is tried.
    "replay": ["VIDEO --save OUT.mp4"],
    "backup": ["OUT.tar"],
}
OTHER_COMMANDS = {
    **dict.fromkeys(("check", "reload", "doctor", "page", "accept-view", "events", "counts", "resume"), ""),
    "mark": "--list",
    "set": "log_level info",
}
# These read only the files that they are given, or show what the ways above have sent, or make a config.
NO_CAMERAS_COMMANDS = {"run", "watch", "restore", "init", "cameras", "score", "infer", "inspect", "eval"}
NO_CAMERAS_COMMANDS |= {"compare", "bench", "optimize", "models", "teach"}

SAVED = ("picture", "clip", "inferred")
HOOK = """
def handle(event, state):
    with open(__file__ + ".seen", "a") as seen:
        print(event, state, file=seen)
"""


def test_every_output_route_and_command_is_listed(tmp_path):
    with closing(Wiring(make_config(tmp_path, 1))) as wiring:
        server = Server(HttpConfig.model_validate({"listen": str(free_port())}), wiring.device, None)
        app = server._runner.app
        server.close()
    routes = {
        f"{each.method} {each.resource.canonical}".replace("HEAD", "GET") for each in app.router.routes()
    }
    packages = (needs.ROOT / "edged/outputs").glob("*/__init__.py")

    assert {package.parent.name for package in packages} == OUTPUTS
    assert {each for each in routes if not re.fullmatch(NO_CAMERAS_ROUTES, each)} == {
        *PICTURE_ROUTES,
        *OTHER_ROUTES,
    }
    assert set(TABLE) == {*DAEMONS_PICTURE_COMMANDS, *DAEMONS_OTHER_COMMANDS}
    assert set(COMMANDS) == {*PICTURE_COMMANDS, *OTHER_COMMANDS, *NO_CAMERAS_COMMANDS}


@pytest.mark.parametrize("kind", [".jpg", ".png"])
@pytest.mark.parametrize("extra", range(4))
def test_a_picture_is_found_in_base64_and_letters_that_come_by_chance_are_none(kind, extra):
    picture = cv2.imencode(kind, Neighbourhood().picture(0))[1].tobytes() + bytes(extra)
    by_chance = b'{"edges": "AB/9j/Gf3Bftyp' + b"A" * (200 + extra) + b'"}'
    assert shown(by_chance) == NOTHING
    assert shown(by_chance + base64.b64encode(picture)) == ALL


def fetch(client, path):
    """The answer's body. Of a stream, it is the first pictures."""
    with client.connect() as connection:
        connection.request("GET", path, headers=client.headers)
        answer = connection.getresponse()
        return answer.read(60_000 if "stream" in path or "pictures?" in path else None)


def answer_to(daemon, command):
    with suppress(EdgedError):
        return ask(daemon.path, f"{command} belt")
    return None


def make_files(daemon, heard):
    """Has every kind of file saved that the config allows, and gives their names."""
    names = dict.fromkeys((*SAVED, "frame"), "none.jpg")
    names |= heard.wait("event", lambda event: event["type"] == "left")
    wait_for(lambda: answer_to(daemon, "infer"), "an inference")  # It is refused while the machine is slow.
    if "record_commands" in daemon.config["cameras"]["belt"]:
        inferred = heard.wait("event", lambda event: event["type"] == "inferred" and "error" not in event)
        names["inferred"] = inferred.get("picture")
    for frame in daemon.http.ask("/page/teach/belt/take", b"").json.get("frames", ()):
        names["frame"] = frame["name"]
    return names


def over_http(client, names):
    paths = [path.format_map(names) for paths in PICTURE_ROUTES.values() for path in paths]
    others = [route[4:].replace("{camera}", "belt") for route in OTHER_ROUTES if route.startswith("GET")]
    found = {path: shown(fetch(client, path)) for path in paths}
    assert shown(*(fetch(client, path) for path in others)) == NOTHING
    return found


def by_the_daemons_commands(daemon, heard, names):
    answers = []
    for name in names:
        if name in REMOTE:
            heard.publish(f"edged/{daemon.config['device']}/command", {"id": name, "command": name})
            answers.append(heard.wait("reply", lambda reply, name=name: reply["id"] == name))
        answers.append(answer_to(daemon, name))
    return shown(json.dumps(answers).encode())


def by_a_command(daemon, video, folder, name, arguments):
    folder.mkdir()
    arguments = arguments.replace("OUT", str(folder / "out")).replace("VIDEO", str(video))
    result = run(name, *arguments.split(), "-c", daemon.path)
    assert result.exit_code == 0 or "private" in result.stderr or name == "doctor", result.output
    assert open_to_others(folder) == [folder]
    return shown(result.stdout_bytes, *files_in(folder))


ASKING = {"snapshots": True, "save": True, "record_commands": True}
SETTINGS = {
    # What each kind of way shows: one that the owner asks at the time, and one that the config must ask for.
    "default": ({}, ALL, NOTHING),
    "all on": (ASKING, ALL, ALL),
    "mask": (ASKING | {"mask": WINDOW}, WALL, WALL),
    "private": ({"private": True, "record_commands": True}, NOTHING, NOTHING),
}


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "to_the_owner", "unasked"), SETTINGS.values(), ids=SETTINGS)
def test_every_way_shows_what_it_may_and_no_more(
    tmp_path, broker, video, large_video, recording, keys, to_the_owner, unasked
):
    zones = {"top": {"points": [[0, 0], [1, 0], [1, 0.5], [0, 0.5]]}}
    config = conveyor_config(broker, video, detail=str(large_video), zones=zones, **keys)
    config["on_event"] = f"{tmp_path / 'hook.py'}:handle"
    (tmp_path / "hook.py").write_text(HOOK)
    (tmp_path / "state").mkdir()
    heard, phone = broker.subscribe(), Receiver()
    alert = {"when": {"type": "crossed"}, "send": phone.address} | ({"picture": True} if keys else {})
    with phone, serving(tmp_path, config | {"alerts": {"belt": alert}}) as daemon:
        names = make_files(daemon, heard)
        if "save" in keys:
            wait_for(lambda: all(shown(fetch(daemon.http, f"/media/{names[key]}")) for key in SAVED))

        assert not any(over_http(Client(daemon.http.port), names).values())  # Without the token.
        found = over_http(daemon.http, names)
        assert found == {path: unasked if path.startswith("/media") else to_the_owner for path in found}
        assert open_to_others(daemon.state_dir / "teach") == []
        daemon.http.ask("/page/teach/belt/clear", b"")

        assert by_the_daemons_commands(daemon, heard, DAEMONS_PICTURE_COMMANDS) == to_the_owner
        exceptions = {"backup": unasked, "alerts": NOTHING, "pause": NOTHING}
        for name, tries in PICTURE_COMMANDS.items():
            for number, arguments in enumerate(tries):
                found = by_a_command(daemon, recording, tmp_path / f"{name}{number}", name, arguments)
                assert found == exceptions.get(name, to_the_owner), arguments
        for name, arguments in OTHER_COMMANDS.items():
            assert by_a_command(daemon, recording, tmp_path / name, name, arguments) == NOTHING
        assert by_the_daemons_commands(daemon, heard, DAEMONS_OTHER_COMMANDS) == NOTHING
        wait_for(lambda: len({each["message"].startswith("This is a test") for each in phone.accepted}) == 2)
        assert [each for each in phone.bodies if shown(each) != unasked] == []
        assert open_to_others(daemon.state_dir) == [daemon.state_dir]
        assert daemon.stop() == 0

    arguments = PICTURE_COMMANDS["collect"][0]  # With no daemon, it opens the camera itself.
    assert by_a_command(daemon, recording, tmp_path / "alone", "collect", arguments) == to_the_owner
    topics = {each.topic.rpartition("/")[2] for each in heard.messages if shown(each.payload)}
    assert topics == ({"snapshot"} if unasked else set())
    assert shown(*(each.payload for each in heard.messages)) == unasked
    assert not [topic for topic, value in retained(broker).items() if isinstance(value, bytes)]
    assert shown(*files_in(daemon.state_dir)) == unasked
    assert shown((tmp_path / "hook.py.seen").read_bytes(), daemon.log.encode()) == NOTHING
    assert open_to_others(tmp_path / "hook.py.seen") == []


MODELS = {
    "segment": lambda: needs.shared("data/models/deeplabv3.tflite"),
    "image": lambda: needs.ROOT / "tests/data/made/image_to_image.tflite",
}


@pytest.mark.slow
@pytest.mark.parametrize("task", MODELS)
def test_the_image_topic(tmp_path, broker, video, task):
    config, heard = conveyor_config(broker, video), broker.subscribe()
    config["models"]["parts"]["path"] = str(MODELS[task]())
    camera = {"source": str(video), "loop": True, "fps": 1}
    settings = {"default": {}, "on": {"snapshots": True}, "mask": {"snapshots": True, "mask": WINDOW}}
    config["cameras"] = {
        name: camera | keys for name, keys in (settings | {"private": {"private": True}}).items()
    }
    with Daemon(tmp_path, config):
        found = [shown(heard.wait(f"{name}/image")) for name in settings]
        wait_for(lambda: len(heard.values("private/result")) > 1, "the private camera's results")
    # An image model's picture is its result. This one makes a negative, in which the two colours swap.
    assert found == ([ALL, ALL, ALL - WALL] if task == "image" else [NOTHING, ALL, WALL])
    assert heard.values("private/image") == []


def test_a_drawing_of_infer_is_its_owners_alone(tmp_path, recording):
    assert run("infer", MODEL, recording, "--save", tmp_path / "drawn/deeper").exit_code == 0
    assert (shown(*files_in(tmp_path / "drawn")), open_to_others(tmp_path / "drawn")) == (ALL, [])
