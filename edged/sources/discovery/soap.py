"""SOAP messages, as ONVIF and WS-Discovery use them. Anything on the network may send the answers."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

MAX_ANSWER_BYTES = 1024 * 1024
MAX_TEXT_LENGTH = 2048


def envelope(body: str, header: str) -> bytes:
    """A whole message."""
    head = f"<s:Header>{header}</s:Header>" if header else ""
    return (
        '<?xml version="1.0" encoding="UTF-8"?><s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope">'
        f"{head}<s:Body>{body}</s:Body></s:Envelope>"
    ).encode()


def parse(data: bytes) -> Element:
    """The message with plain tag names, since makers mix namespaces up. It is empty if it cannot be read."""
    message = data.decode("utf-8-sig", errors="replace").strip(" \t\r\n\0")
    # Entities could blow a small message up, and SOAP allows none. Zeros would hide them as UTF-16.
    if len(data) > MAX_ANSWER_BYTES or "<!DOCTYPE" in message or "\0" in message:
        return Element("")
    try:
        root = ElementTree.fromstring(message)
    except (ElementTree.ParseError, ValueError):
        return Element("")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def text(element: Element, path: str) -> str:
    """The text at a path anywhere below the element, on one line, or nothing."""
    return " ".join((element.findtext(f".//{path}") or "").split())[:MAX_TEXT_LENGTH]


def number(element: Element, path: str) -> int:
    """The whole number at a path anywhere below the element, or 0."""
    digits = text(element, path).partition(".")[0]
    return int(digits) if digits.isdecimal() and len(digits) < 6 else 0
