"""The two searches: for all cameras plugged in or nearby, and for the streams of one host."""

import errno
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from urllib.parse import urlsplit

from edged.config.camera import CameraConfig
from edged.config.source import Source, Trust
from edged.core.errors import SourceError
from edged.sources.discovery.found import FoundCamera, FoundStream, smallest_first
from edged.sources.discovery.multicast import Announcement, discover
from edged.sources.discovery.onvif import DEVICE_PATH, OnvifCamera, bracketed
from edged.sources.network import describe, look_up
from edged.sources.picamera import DEFAULT_SIZE, MAX_FPS, list_sensors, output_size
from edged.sources.probe import Probed, probe
from edged.sources.stream import TIMEOUT_S, LoginRefused, NoSuchStream, SlowAnswer
from edged.sources.tls import UnknownCertificate
from edged.sources.usb import MJPEG, Device, explain_device, preferred_mode, query_device

ONVIF_PORTS = (80, 8000, 8080, 2020, 8899, 888)
RTSP_PORTS = (554, 8554, 88)
MAX_PROBED = 8
_AT_ONCE = 16

# The RTSP paths of the common makers: the main stream, and the smaller ones.
PATHS = {
    "Hikvision, Annke": ("/Streaming/Channels/101", "/Streaming/Channels/102"),
    "Dahua, Amcrest, Imou": ("/cam/realmonitor?channel=1&subtype=0", "/cam/realmonitor?channel=1&subtype=1"),
    "Reolink": ("/h264Preview_01_main", "/h264Preview_01_sub"),
    "TP-Link": ("/stream1", "/stream2"),
    "Axis": ("/axis-media/media.amp", "/axis-media/media.amp?resolution=640x360"),
    "Foscam": ("/videoMain", "/videoSub"),
    "Uniview": ("/media/video1", "/media/video2"),
    "Hanwha": ("/profile2/media.smp", "/profile3/media.smp"),
    "Vivotek": ("/live.sdp", "/live2.sdp"),
    "Eufy": ("/live0",),
    "Wyze": ("/live",),
    "Thingino": ("/ch0", "/ch1"),
    "HiSilicon boards": ("/11", "/12"),
    "ESP32-CAM": ("/mjpeg/1",),
    "others": ("/",),
}

DEVICES = Path("/dev")


def find_cameras() -> Iterator[FoundCamera]:
    """The local cameras, and then the ONVIF cameras that answer. Nothing is sent a login."""
    yield from _usb_cameras()
    try:
        yield from _pi_cameras()
    except SourceError as error:
        yield FoundCamera("picamera", "picamera", problem=str(error))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(_ask_without_login, discover())


def _ask_without_login(announced: Announcement) -> FoundCamera:
    server = urlsplit(announced.service).netloc.removesuffix(":80")
    streams: tuple[FoundStream, ...] = ()
    problem = None
    try:
        streams = smallest_first(OnvifCamera(announced.service).streams())
    except LoginRefused:
        problem = f"it needs a login; run: edged cameras {server} --username NAME"
    except SourceError as error:
        problem = str(error)
    if not streams and not problem:
        problem = f"it lists no stream; run: edged cameras {server}"
    return FoundCamera("onvif", server, announced.name, streams, problem)


def find_streams(
    host: str, port: int | None, username: str | None, password: str, trust: Trust
) -> FoundCamera:
    """Asks one host by ONVIF, and then tries the usual RTSP paths. It stops at the first refused login."""
    host = bracketed(host)
    look_up(f"//{host}")
    address = f"{host}:{port}" if port else host
    login = Source("rtsp", "", username, (password,), trust)
    services = [f"http://{host}:{each}{DEVICE_PATH}" for each in ([port] if port else ONVIF_PORTS)]
    cameras = [OnvifCamera(service, username, password, trust) for service in services]
    with ThreadPoolExecutor(_AT_ONCE) as pool:  # A firewall makes each closed port take its timeout.
        camera = next(compress(cameras, pool.map(OnvifCamera.read_clock, cameras)), None)
        if camera and (found := _by_onvif(camera, address)):
            return replace(found, streams=smallest_first(_sized(found.streams, login)))
        ports = (port,) if port and not camera else RTSP_PORTS
        servers = [f"{host}:{each}" for each in ports]
        server = next(compress(servers, pool.map(_speaks_rtsp, servers)), None)
    if server is None:
        by_onvif = "lists no stream by ONVIF" if camera else "does not answer ONVIF"
        raise SourceError(
            f"it {by_onvif}, and does not answer RTSP on port {' or '.join(map(str, ports))}; "
            "check the address, and switch RTSP on in the camera"
        )
    return FoundCamera("rtsp", address, streams=smallest_first(_try_paths(server, login)))


def _by_onvif(camera: OnvifCamera, address: str) -> FoundCamera | None:
    try:
        streams = smallest_first(camera.streams())
    except (LoginRefused, UnknownCertificate):
        raise
    except SourceError:
        return None
    if not streams:
        return None
    with suppress(SourceError):  # An account that may watch need not be allowed to read the name.
        return FoundCamera("onvif", address, camera.name(), streams)
    return FoundCamera("onvif", address, "", streams)


def _probe(address: str, login: Source) -> Probed:
    """Opens a stream with the login. An impostor must not get that by offering only plain RTSP."""
    if login.trust.fingerprints and not address.startswith("rtsps"):
        raise SourceError(
            "edged knows this camera by a certificate, so no login was sent over plain RTSP",
            fix="switch ONVIF on in the camera, or find the path in its manual",
        )
    return probe(CameraConfig(source=replace(login, address=address)))


def _sized(streams: Sequence[FoundStream], login: Source) -> Iterator[FoundStream]:
    """Opens those whose size the camera has not told. One failure ends that, lest the camera lock."""
    tries_left = MAX_PROBED
    for stream in streams:
        if stream.size is None and tries_left:
            try:
                probed = _probe(stream.source, login)
                stream, tries_left = replace(stream, codec=probed.codec, size=probed.size), tries_left - 1
            except SourceError:
                tries_left = 0
        yield stream


def _speaks_rtsp(server: str) -> bool:
    try:
        return describe(f"rtsp://{server}/", TIMEOUT_S).status is not None
    except OSError:
        return False


def _try_paths(server: str, login: Source) -> list[FoundStream]:
    """The streams of the first maker whose paths give a picture. It stops at the first refused login."""
    failure: SourceError | None = None
    for paths in PATHS.values():
        found: dict[object, FoundStream] = {}  # Some cameras give the same stream at every path.
        for path in paths:
            address = f"rtsp://{server}{path}"
            try:
                probed = _probe(address, login)
            except NoSuchStream:
                continue
            except (LoginRefused, SlowAnswer):
                if not found:
                    raise
                break
            except SourceError as error:  # It may only be this camera's way to say 404.
                failure = failure or error
                continue
            found.setdefault(probed, FoundStream(address, probed.codec, probed.size))
        if found:
            return list(found.values())
    raise failure or SourceError(
        "it speaks RTSP, but none of the usual paths has a stream; "
        "switch ONVIF on in the camera, or find the path in its manual"
    )


def _usb_cameras() -> Iterator[FoundCamera]:
    """The V4L2 nodes that give pictures, by a name that survives replugging where they have one."""
    lasting = {link.resolve(): link for link in DEVICES.glob("v4l/by-id/*")}
    is_denied = False
    for node in sorted(DEVICES.glob("video*"), key=lambda node: (len(node.name), node.name)):
        source = str(lasting.get(node, node))
        try:
            device = query_device(str(node))
        except OSError as error:
            if error.errno == errno.EACCES and not is_denied:  # Once, since a Pi has a dozen nodes.
                is_denied = True
                yield FoundCamera("usb", source, problem=explain_device(error.errno))
            continue
        if device.is_camera:
            yield FoundCamera("usb", source, device.name, _sizes(source, device))


def _sizes(source: str, device: Device) -> tuple[FoundStream, ...]:
    streams = []
    for size in dict.fromkeys(mode.size for mode in device.modes):
        mode = preferred_mode(device, size)
        assert mode
        codec = "mjpeg" if mode.fourcc in MJPEG else mode.fourcc.lower()
        streams.append(FoundStream(source, codec, size, float(mode.rates[-1]) if mode.rates else None))
    return smallest_first(streams or [FoundStream(source, size=device.size)])


def _pi_cameras() -> Iterator[FoundCamera]:
    """The cameras on a Pi's ribbon cables, at the size that edged uses by default."""
    for sensor in list_sensors():
        source = f"picamera:{sensor.number}" if sensor.number else "picamera"
        mode = sensor.whole_view(DEFAULT_SIZE[0], MAX_FPS)
        size = output_size(DEFAULT_SIZE[0], mode.crop) if mode else None
        stream = FoundStream(source, "yuv420", size, min(mode.fps, MAX_FPS) if mode else None)
        yield FoundCamera("picamera", source, sensor.name, (stream,))
