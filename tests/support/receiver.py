"""A service on loopback that takes alerts as Apprise's json:// sends them, and can refuse or hang."""

import base64
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_for

SECRET = "s3cret-t0ken"


class Receiver:
    """`answer` is the status that it gives, or None to give none until that changes."""

    def __init__(self, answer=200):
        self.accepted, self.bodies, self.tries, self.answer = [], [], 0, answer
        self.before_answering = lambda: None
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError):
                    receiver._take(self, self.rfile.read(int(self.headers["Content-Length"])))

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.address = f"json://me:{SECRET}@{self.host}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def wait(self, count=1):
        wait_for(lambda: len(self.accepted) >= count, lambda: f"{count} alerts, after {self.tries} tries")
        return self.accepted[count - 1]

    def close(self):
        self.answer = 503
        self._server.shutdown()
        self._server.server_close()

    def _take(self, request, body):
        self.tries += 1
        if (status := self.answer) is None:
            wait_for(lambda: self.answer is not None, timeout=3600)
            return
        status = status(body) if callable(status) else status
        self.bodies.append(body)
        if status == 200 and body.startswith(b"{"):
            alert = json.loads(body)
            pictures = [base64.b64decode(each.pop("base64")) for each in alert["attachments"]]
            self.accepted.append(alert | {"pictures": pictures})
        self.before_answering()
        request.send_response(status)
        request.send_header("Content-Length", "2")
        request.end_headers()
        request.wfile.write(b"{}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
