"""The token, other sites, and moving the server."""

import socket
import time
from collections import defaultdict
from contextlib import suppress
from http.client import IncompleteRead
from itertools import islice
from unittest.mock import MagicMock
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from edged.config.network import HttpConfig
from edged.outputs.web import credentials
from edged.outputs.web.guard import Guard
from edged.outputs.web.server import _make_app
from tests.support.commands import run
from tests.support.daemon import Daemon, conveyor_config
from tests.support.process import free_port, listens
from tests.web.client import Client, serving

TOKEN = "s3cr3t+&=%-token"
ROUTES = [
    *("/", "/metrics", "/page/status", "/page/page.js", "/cameras/belt/snapshot.jpg"),
    *("/events", "/counts.csv"),
    *("/v1/models/parts", "/v1/models/parts/metadata"),
]
PAUSE = "/page/cameras/belt/pause"
PREDICT, ROW = "/v1/models/table:predict", {"instances": [[1, 2, 3]]}


@pytest.fixture(scope="module")
def locked(tmp_path_factory, quiet_broker, clip):
    config = conveyor_config(quiet_broker, clip.path) | {"log_level": "debug"}
    with serving(tmp_path_factory.mktemp("locked"), config, TOKEN) as daemon:
        yield daemon
        assert TOKEN not in daemon.log


@pytest.mark.parametrize("given", [None, "wrong", TOKEN[:-1], "é"])
def test_every_route_needs_the_token(locked, given):
    stranger = Client(locked.http.port, given)
    for route in [*ROUTES, "/cameras/belt/stream.mjpg", "/page/pictures?cameras=belt", "/media/a.jpg", "/x"]:
        assert stranger.ask(f"{route}?token={TOKEN}").status == 401
    assert stranger.ask("/v1/models/parts:predict", b"{}").status == 401
    assert stranger.ask("/healthz").json == {"state": "ok"}


def test_the_token_opens_every_route_under_any_name_and_is_in_no_answer(locked):
    for route in [*ROUTES, "/healthz"]:
        answer = locked.http.ask(route, headers={"Host": "porch.example"})
        assert answer.status == 200
        assert TOKEN.encode() not in answer.body
    assert "belt" in locked.http.ask("/healthz").json["cameras"]


def test_signing_in_sets_a_cookie_that_is_not_the_token_and_cannot_be_prolonged(locked):
    browser = Client(locked.http.port)
    assert browser.ask("/", b"token=wrong").status == 401
    cookie, *flags = browser.ask("/", urlencode({"token": TOKEN})).headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(flags)
    assert TOKEN not in cookie
    assert browser.ask("/metrics", headers={"Cookie": cookie}).status == 200
    assert browser.ask("/metrics", headers={"Cookie": cookie.replace("=", "=9")}).status == 401


def test_a_malformed_request_is_not_logged(locked):
    with locked.http.begin(f"GET / HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\x01\r\n\r\n".encode()) as sock:
        assert b" 400" in sock.recv(12)
    assert TOKEN not in locked.log


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_another_site_can_neither_look_nor_ask(box, headers):
    assert box.http.ask("/cameras/belt/snapshot.jpg", headers=headers).status == 403
    assert box.http.ask(PREDICT, ROW, headers).status == 403
    assert box.http.sign_in().ask(PAUSE, {}, headers).status == 403


@pytest.mark.parametrize("host", ["rebound.example", "127.0.0.1.example"])
def test_a_name_that_was_pointed_at_this_machine_opens_nothing(box, host):
    stranger, headers = Client(box.http.port), {"Host": host, "Sec-Fetch-Site": "same-origin"}
    assert stranger.ask(PREDICT, ROW, headers).status == 401
    assert stranger.ask("/healthz", headers=headers).json == {"state": "ok"}


def test_with_no_token_in_the_config_only_health_metrics_and_predictions_are_open(box):
    """The routes are the server's own, so one that is added later is tried too."""
    stranger, device = Client(box.http.port), MagicMock()
    guard = Guard(HttpConfig(token="a"), box.state_dir)
    app, _ = _make_app(device, device, guard, device)
    tried = set()
    for route in app.router.routes():
        path = route.resource.canonical.replace("{name}", "pause").format_map(defaultdict(lambda: "belt"))
        if route.method != "HEAD" and not path.startswith(("/healthz", "/metrics", "/v1/models/")):
            assert route.handler not in guard._open, path  # The path may not fit the route's pattern.
            with stranger.connect() as connection:
                connection.request(route.method, path)
                assert connection.getresponse().status == 401, path
            tried.add(path)
    assert {"/", "/events", "/cameras/belt/snapshot.jpg", "/media/belt", PAUSE} <= tried
    assert (stranger.ask("/metrics").status, stranger.ask(PREDICT, ROW).status) == (200, 200)
    assert "belt" in stranger.ask("/healthz").json["cameras"]


def test_signing_out_ends_that_sign_in_and_its_streams_and_others_outlast_a_restart(
    tmp_path, quiet_broker, clip
):
    with serving(tmp_path, conveyor_config(quiet_broker, clip.path) | {"log_level": "debug"}) as daemon:
        leaving, staying, token = daemon.http.sign_in(), daemon.http.sign_in(), daemon.http.token
        with leaving.stream("belt") as ended, staying.stream("belt") as going_on:
            next(ended)
            assert leaving.ask("/page/sign-out", b"").status == 303
            with suppress(IncompleteRead, ConnectionResetError):
                assert len(list(islice(ended, 100))) < 100
            assert len(list(islice(going_on, 3))) == 3
        assert leaving.ask("/events").status == 401
        assert run("page", "-c", daemon.path).stdout == f"{daemon.http.url}#token={token}\n"
    assert token not in daemon.log
    assert "no edged runs" in run("page", "-c", daemon.path).stderr
    with Daemon(tmp_path, daemon.config) as daemon:
        daemon.health()
        assert (leaving.ask("/events").status, staying.ask("/events").status) == (401, 200)
        assert run("page", "-c", daemon.path, "--token").stdout == f"{token}\n"
    for name in ("http-token", "sign-ins.json"):
        assert (daemon.state_dir / name).stat().st_mode & 0o777 == 0o600


def test_sign_ins_are_bounded_and_end_with_their_time_or_their_token(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "MAX_SIGN_INS", 2)
    sign_ins = credentials.SignIns(tmp_path, "a")
    cookies = [sign_ins.begin() for _ in range(3)]
    assert [cookie in credentials.SignIns(tmp_path, "a") for cookie in cookies] == [False, True, True]
    assert cookies[2] not in credentials.SignIns(tmp_path, "b")
    assert cookies[2] not in (tmp_path / "sign-ins.json").read_text()
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert cookies[2] not in sign_ins


def test_a_sign_out_holds_on_a_full_disk(tmp_path, monkeypatch):
    sign_ins = credentials.SignIns(tmp_path, "a")
    cookie = sign_ins.begin()
    monkeypatch.setattr(credentials, "write_atomically", MagicMock(side_effect=OSError(28, "No space")))
    sign_ins.end(cookie)
    assert cookie not in sign_ins
    assert cookie not in credentials.SignIns(tmp_path, "a")
    assert sign_ins.begin() in sign_ins


@pytest.mark.parametrize(
    "content", [b"", b"\n", b"a", b"\0" * 33, b"[]", b'{"a": "b"}', b"\xff" * 10**5], ids=len
)
def test_damaged_files_let_nobody_in_and_are_replaced(tmp_path, content):
    for name in ("http-token", "sign-ins.json"):
        (tmp_path / name).write_bytes(content)
    token = credentials.own_token(tmp_path)
    assert len(token) == 32
    assert (tmp_path / "http-token").read_text() == f"{token}\n"
    assert credentials.SignIns(tmp_path, token).begin() in credentials.SignIns(tmp_path, token)


def test_beyond_loopback_nothing_is_open(tmp_path):
    guard = Guard(HttpConfig(listen="0.0.0.0:8080"), tmp_path)
    request = make_mocked_request("GET", "/metrics", {"Host": "localhost"})
    guard.open_on_loopback(web.get("/metrics", request.match_info.handler))
    assert not guard.admits(request)
    guard.configure(HttpConfig())
    assert guard.admits(request)


def test_the_own_site_and_a_link_to_the_page_are_let_in(box):
    assert box.http.ask(PREDICT, ROW, {"Origin": box.http.url.rstrip("/")}).status == 200
    assert Client(box.http.port).ask(PREDICT, ROW, {"Host": "[::1]:9000"}).status == 200
    page = box.http.ask("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert page.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_reloads_change_the_token_move_the_server_and_turn_it_off(tmp_path, quiet_broker, clip):
    with serving(tmp_path, conveyor_config(quiet_broker, clip.path), "old") as daemon:

        def reload(http):
            daemon.write(daemon.config | {"http": http})
            return daemon.reload()

        port, other = daemon.http.port, free_port()
        with daemon.http.stream("belt") as pictures:
            next(pictures)
            assert reload({"listen": port, "token": "new"}) is None
            with suppress(IncompleteRead, ConnectionResetError):
                assert len(list(islice(pictures, 100))) < 100  # The old token's stream ends.
        assert [Client(port, token).ask("/metrics").status for token in ("old", "new")] == [401, 200]

        with socket.create_server(("127.0.0.1", other)):
            assert f"cannot listen on 127.0.0.1:{other}: address already in use" in reload({"listen": other})
        with socket.create_server(("127.0.0.2", port)):
            assert "cannot listen" in reload({"listen": f"127.0.0.2:{port}"})
        assert Client(port).ask("/metrics").status == 401
        assert reload({"listen": other}) is None
        assert (listens(port), Client(other).ask("/metrics").status) == (False, 200)
        assert reload(None) is None
        assert not listens(other)


def test_an_open_stream_does_not_hold_up_the_end(tmp_path, quiet_broker, clip):
    with (
        serving(tmp_path, conveyor_config(quiet_broker, clip.path)) as daemon,
        daemon.http.stream("belt") as pictures,
    ):
        next(pictures)
        assert daemon.stop() == 0
