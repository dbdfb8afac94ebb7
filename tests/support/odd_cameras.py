"""Stand-ins for the ways in which cameras answer badly, which MediaMTX never does."""

import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

SDP = "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track1\r\n"


class Server(ThreadingTCPServer):
    """Calls `self.talk(handler)` for each connection on loopback."""

    daemon_threads = True

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.port = self.server_address[1]

    def encrypted(self, certificate):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        return self

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.server.talk(self)


class RefusingRtsp(Server):
    """Answers one method with `status` and these challenges, and those before it as a camera would."""

    def __init__(self, method, status, *challenges):
        super().__init__()
        self.method, self.status, self.challenges = method, status, challenges
        self.requests, self.location = [], None

    @property
    def logins(self):
        return sum("Authorization:" in request for request in self.requests)

    def url(self, path="camera"):
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    def talk(self, client):
        while request := b"".join(iter(lambda: client.rfile.readline().lstrip(b"\r\n"), b"")).decode():
            if "CSeq" not in request:
                return
            self.requests.append(request)
            status, headers, body = 200, [re.search(r"CSeq: \d+", request)[0]], ""
            if request.startswith(self.method):
                status = self.status
                headers += [f"WWW-Authenticate: {challenge}" for challenge in self.challenges]
                headers += [f"Location: {self.location}"] if self.location else []
            elif request.startswith("DESCRIBE"):
                headers, body = [*headers, f"Content-Length: {len(SDP)}"], SDP
            client.wfile.write("\r\n".join([f"RTSP/1.0 {status} Status", *headers, "", body]).encode())


class SlowStart(Server):
    """Takes each connection at once, and passes it on to `port` only after `delay_s`."""

    def __init__(self, port, delay_s, own_port=0):
        super().__init__(own_port)
        self.target, self.delay_s = port, delay_s

    def talk(self, client):
        time.sleep(self.delay_s)
        with socket.create_connection(("127.0.0.1", self.target)) as camera:
            threading.Thread(target=_copy, args=(client.request, camera), daemon=True).start()
            _copy(camera, client.request)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


class TcpCamera(Server):
    """Sends each client the packets, one every `interval_s`, as `rpicam-vid --listen` does."""

    def __init__(self, packets, interval_s):
        super().__init__()
        self.packets, self.interval_s = packets, interval_s

    def talk(self, client):
        for packet in self.packets:
            client.wfile.write(packet)
            time.sleep(self.interval_s)
