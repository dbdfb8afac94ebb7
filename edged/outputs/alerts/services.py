"""The calls to Apprise. They run in a child process, since it takes 40 MiB that would never be given back."""

import fcntl
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from http.client import responses
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import SecretStr

from edged.core.child import Child, ChildFailed
from edged.core.files import make_private_folder, private_opener
from edged.core.payloads import Json

ANSWER_S = 15.0  # Giving up on a slow service that then delivers would send the alert twice.
MAX_SEND_S = 60
MAX_RECEIPTS = 5000  # The file is cut back to these when it has twice as many.


class Notification(NamedTuple):
    """What is sent of an alert."""

    id: str
    title: str
    body: str
    picture: Path | None

    @classmethod
    def of(cls, device: str, alert: Json, picture: Path | None, remark: str = "") -> Self:
        """Makes it of an alert's payload."""
        return cls(alert["id"], f"{alert['alert']} on {device}", alert["message"] + remark, picture)


class Answer(NamedTuple):
    """How a delivery went. Its words are edged's own, since Apprise's may quote the address."""

    is_sent: bool
    words: str
    status: int | None = None


_ACCEPTED = Answer(True, "it accepted the alert")


def place_of(address: SecretStr, addresses: Sequence[SecretStr]) -> str:
    """Names an address without giving it away."""
    scheme = re.match(r"([a-zA-Z0-9]{2,20})://", address.get_secret_value())
    return f"send[{addresses.index(address)}]" + (f" ({scheme[1]})" if scheme else "")


def unusable(addresses: Sequence[SecretStr]) -> list[SecretStr]:
    """The addresses that Apprise does not accept. Nothing is sent."""
    with suppress(ChildFailed):  # That must not keep edged from starting, and a delivery would tell.
        return Child("reading the alerts' addresses", partial(_unusable, addresses)).result()
    return []


def send(address: SecretStr, notification: Notification, receipts: Path | None = None) -> Answer:
    """Sends to one address, unless the file of its `receipts` has this alert."""
    work = partial(_send, address, notification)
    try:
        once = partial(_once, work, notification.id, receipts) if receipts else work
        return Child("sending", once, MAX_SEND_S).result()
    except ChildFailed as error:
        return Answer(False, error.problem)


def read_receipts(receipts: Path) -> list[str]:
    """The ids of the alerts that an address was last sent."""
    with suppress(OSError):
        return receipts.read_text("ascii", "ignore").split()
    return []


def _unusable(addresses: Sequence[SecretStr]) -> list[SecretStr]:
    from apprise import Apprise

    return [address for address in addresses if not Apprise.instantiate(address.get_secret_value())]


def _once(work: Callable[[], Answer], alert_id: str, receipts: Path) -> Answer:
    """The child outlives a daemon that is killed, so it is the one to note that the service has the alert."""
    answer = None
    with suppress(OSError):  # A failing disk must not hold up the alert that tells of it.
        make_private_folder(receipts.parent)
        with open(receipts, "a+b", buffering=0, opener=private_opener) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            sent = read_receipts(receipts)
            if (answer := _ACCEPTED if alert_id in sent else work()).is_sent:
                if len(sent) >= 2 * MAX_RECEIPTS:
                    file.truncate(0)
                    file.write("\n".join(sent[-MAX_RECEIPTS:]).encode())
                file.write(f"\n{alert_id}".encode())
                os.fsync(file)
    return answer or work()


def _send(address: SecretStr, notification: Notification) -> Answer:
    os.nice(5)
    from apprise import Apprise, NotifyFormat
    from apprise.attachment.memory import AttachMemory

    if not (service := Apprise.instantiate(address.get_secret_value())):
        return Answer(False, "Apprise does not accept this address")
    service.socket_read_timeout = max(service.socket_read_timeout, ANSWER_S)
    picture = None
    if notification.picture and service.attachment_support:
        with suppress(OSError):  # As bytes, since Apprise would read a path as an address.
            jpeg, name = notification.picture.read_bytes(), notification.picture.name
            picture = AttachMemory(jpeg, name, "image/jpeg")  # type: ignore[no-untyped-call]
    # Chat services look for mentions even in plain text. A zero-width space ends one.
    body = re.sub(r"(@|<!)", "\\1\u200b", notification.body)
    result = Apprise(service).notify(body, notification.title, body_format=NotifyFormat.TEXT, attach=picture)
    logs = " ".join(entry.message for entry in result.logs())
    if result:
        return _ACCEPTED
    if found := re.search(r"\b(?:error|status|code)[=: ]+([345]\d\d)\b", logs, re.IGNORECASE):
        return Answer(
            False, f"it answered {found[1]} {responses.get(int(found[1]), '')}".strip(), int(found[1])
        )
    is_unreachable = re.search("connection|socket|timed out", logs, re.IGNORECASE)
    return Answer(
        False, "it cannot be reached, or gave no answer" if is_unreachable else "it refused the alert"
    )
