"""Large, many and slow requests, and what they cost the others."""

import asyncio
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from aiohttp import web

from edged.config.network import HttpConfig
from edged.core import watchdog
from edged.outputs.web import connections, server
from edged.outputs.web.camera_routes import MAX_VIEWERS
from edged.serving.budget import MAX_HELD_BYTES, MAX_WORK_BYTES
from edged.serving.service import MAX_HTTP_REQUESTS
from tests.support.process import free_port
from tests.support.waiting import wait_for
from tests.web.client import decoded, encoded

MIB = 2**20
TABLE, ROW = "/v1/models/table:predict", {"instances": [[1, 2, 3]]}
WATCH = "GET /cameras/belt/stream.mjpg HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n"


def upload(length):
    return f"POST {TABLE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def test_a_body_past_the_limit_is_refused_before_it_is_sent(box):
    with box.http.begin(upload(16 * MIB + 1)) as sock:
        assert sock.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_body_is_refused_at_the_limit_and_a_compressed_one_at_once(box):
    assert box.http.ask(TABLE, iter([b" " * MIB] * 17)).status == 413
    assert box.http.ask(TABLE, b"x", {"Content-Encoding": "gzip"}).status == 415


def test_stalled_uploads_leave_room_for_small_requests_and_give_theirs_back(box):
    large = b" " * 12 * MIB + b'{"instances": [[1, 2, 3]]}'
    with ExitStack() as stalled:

        def one_more_fills_it():
            stalled.enter_context(box.http.begin(upload(16 * MIB) + b" " * 13 * MIB))
            return box.http.ask(TABLE, large).status == 429

        wait_for(one_more_fills_it)
        assert box.http.ask(TABLE, ROW).status == 200
    wait_for(lambda: box.http.ask(TABLE, large).status == 200)


def test_idle_connections_cannot_lock_others_out(box):
    with ExitStack() as stack:
        idle = [
            stack.enter_context(box.http.begin(b"GET / HT")) for _ in range(connections.MAX_CONNECTIONS + 20)
        ]
        assert box.http.ask(TABLE, ROW).status == 200
        with suppress(ConnectionResetError):
            assert idle[0].recv(1) == b""


def test_a_connection_that_says_nothing_is_hung_up_on(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_S", 0.01)

    async def stay_silent():
        everyone, loop = set(), asyncio.get_running_loop()
        server = await loop.create_server(
            lambda: connections.Connection(web.Server(None), everyone), "127.0.0.1"
        )
        async with server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            assert (await reader.read(), everyone) == (b"", set())
            writer.close()

    asyncio.run(stay_silent())


def test_the_watchdog_sees_a_stuck_loop_and_not_an_idle_one(monkeypatch, tmp_path):
    monkeypatch.setattr(server, "MAX_CALLBACK_S", 0)
    go_on, port = threading.Event(), free_port()
    device = SimpleNamespace(health=lambda: go_on.wait(60) and {"state": "ok"})
    device.config = SimpleNamespace(state_dir=tmp_path)
    with closing(server.Server(HttpConfig(listen=f"127.0.0.1:{port}"), device, None)):
        wait_for(lambda: "http" not in watchdog.stalled())
        with socket.create_connection(("127.0.0.1", port)) as caller:
            caller.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            wait_for(lambda: "http" in watchdog.stalled())
            go_on.set()
            assert b" 200 " in caller.recv(100)
        wait_for(lambda: "http" not in watchdog.stalled())


def test_overload_is_refused_while_the_others_still_wait(box):
    with ThreadPoolExecutor(MAX_HTTP_REQUESTS + 6) as pool:
        with ExitStack() as frozen:
            for worker in box.workers():
                worker.suspend()
                frozen.callback(worker.resume)
            asked = [pool.submit(box.http.ask, TABLE, ROW) for _ in range(MAX_HTTP_REQUESTS + 6)]
            refused = [future.result() for future in islice(as_completed(asked), 6)]
        assert {(answer.status, answer.headers["Retry-After"]) for answer in refused} == {(429, "1")}
        assert [future.result().status for future in asked].count(200) == MAX_HTTP_REQUESTS


@pytest.mark.slow
def test_of_eight_large_calls_at_once_those_that_fit_are_answered(box):
    # Four of these bodies would fill the memory, and leave none for any one's array and answer.
    body = json.dumps({"instances": np.full((1, 256, 256, 3), 0.25).tolist()}).encode().ljust(10 * MIB - 1024)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: box.http.ask("/v1/models/invert:predict", body), range(8)))
    assert {answer.status for answer in answers} <= {200, 429}
    answered = [answer.json for answer in answers if answer.status == 200]
    assert answered
    assert all(np.allclose(each["predictions"], 0.75) for each in answered)


@pytest.mark.slow
def test_costly_requests_together_stay_within_the_budget(box):
    requests = [
        (TABLE, b'{"inputs": [' + b"[]," * 500_000 + b"[]]}"),
        (TABLE, b'{"inputs": [' + b"{}," * 5_000_000 + b"{}]}"),
        (TABLE, b'{"inputs": [' + b"0.1," * 1_400_000 + b"1]}"),
        (TABLE, b'{"inputs": ["' + b"a" * MIB + b'"' + b',"b"' * 100_000 + b"]}"),
        ("/v1/models/parts:infer", encoded(np.zeros((3000, 4000, 3), np.uint8), "PNG", compress_level=1)),
        ("/v1/models/parts:infer", encoded(np.zeros((6000, 8000, 3), np.uint8))),
    ]
    status = Path(f"/proc/{box.process.pid}/status")
    status.with_name("clear_refs").write_text("5")  # Starts the high-water mark afresh.
    before = psutil.Process(box.process.pid).memory_info().rss
    with ThreadPoolExecutor(12) as pool:
        statuses = {answer.status for answer in pool.map(lambda each: box.http.ask(*each), requests * 2)}
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])
    assert {200, 400} <= statuses <= {200, 400, 413, 429}
    assert peak - before < MAX_HELD_BYTES + MAX_WORK_BYTES + 32 * MIB  # And imports, stacks and buffers.


def test_viewers_share_pictures_and_stalled_ones_hold_up_nobody(box):
    def drawn_and_received():
        return box.http.metric("edged_http_pictures_drawn_total"), box.http.metric(
            "edged_camera_frames_total"
        )

    with ExitStack() as stack:
        before = drawn_and_received()
        for _ in range(MAX_VIEWERS - 1):
            stack.enter_context(box.http.begin(WATCH.format(box.http.token).encode()))
        pictures = list(islice(stack.enter_context(box.http.stream("belt")), 45))
        drawn, received = np.subtract(drawn_and_received(), before)
        assert box.http.ask("/cameras/belt/stream.mjpg").status == 429
    assert decoded(pictures[-1]).shape == (360, 640, 3)
    assert 45 <= drawn <= received + 5
    wait_for(lambda: box.http.metric("edged_http_viewers") == 0)
    idle = drawn_and_received()
    wait_for(lambda: drawn_and_received()[1] > idle[1] + 5)
    assert drawn_and_received()[0] == idle[0]
