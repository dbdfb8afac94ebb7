import socket
import threading

import pytest

from tests.support.waiting import wait_for


class Systemd:
    """The receiving end of sd_notify. The real one is in tests/device."""

    def __init__(self):
        self.socket, self.said = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), []
        self.socket.bind("")
        self.env = {"NOTIFY_SOCKET": f"@{self.socket.getsockname()[1:].decode()}", "WATCHDOG_USEC": "400000"}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        while message := self.socket.recv(4096):
            self.said.append(message.decode())

    def wait(self, text):
        return wait_for(
            lambda: [said for said in self.said if text in said], lambda: f"{text} in {self.said}"
        )[0]


@pytest.fixture
def systemd():
    listener = Systemd()
    yield listener
    listener.socket.shutdown(socket.SHUT_RD)
