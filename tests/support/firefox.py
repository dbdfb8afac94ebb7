"""Debian's Firefox, which Playwright cannot drive, through its own Marionette protocol."""

import json
import socket
from contextlib import contextmanager

from tests.support import needs
from tests.support.process import Process, free_port, listens
from tests.support.waiting import wait_for

# With no name resolved, it reaches only the addresses that a test gives it.
OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
}


@contextmanager
def firefox(folder):
    """A function that sends a WebDriver command, and returns its result."""
    port = free_port()
    folder.mkdir()
    preferences = OFFLINE | {"marionette.port": port}
    (folder / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    )
    command = [needs.program("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", folder]
    with Process(command, folder / "firefox.log", env={"HOME": str(folder)}) as browser:
        wait_for(lambda: listens(port), "Firefox", timeout=180)
        with socket.create_connection(("127.0.0.1", port), 180) as link, link.makefile("rb") as answers:

            def receive():
                return json.loads(answers.read(int(b"".join(iter(lambda: answers.read(1) or b":", b":")))))

            def send(name, **parameters):
                message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
                link.sendall(b"%d:%b" % (len(message), message))
                _, _, error, result = receive()
                assert not error, error
                return result

            receive()  # Its greeting.
            send("NewSession")
            yield send
        browser.stop()
