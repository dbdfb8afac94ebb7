"""A real RTSP server, MediaMTX, that FFmpeg feeds with a video in real time."""

import json

from tests.support import needs
from tests.support.process import Process, free_port


class RtspServer(Process):
    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        port, config = free_port(), folder / "mediamtx.yml"
        defaults = {
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": ["tcp"],
            "paths": {"all_others": {}},
        }
        config.write_text(json.dumps(defaults | settings))
        super().__init__([needs.program("mediamtx"), config], folder / "log", port)
        self._publishers = []

    def url(self, path="camera"):
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    def publish(self, video, path="camera", loop=True, transport="tcp", url=None):
        """Starts the stream, and gives the process that sends it."""
        command = [needs.program("ffmpeg"), "-v", "error", "-re", "-stream_loop", -1 if loop else 0]
        command += [
            "-i",
            video,
            "-c",
            "copy",
            "-f",
            "rtsp",
            "-rtsp_transport",
            transport,
            url or self.url(path),
        ]
        self._publishers.append(Process(command, self.log_path.with_name("ffmpeg.log")).start())
        return self._publishers[-1]

    def __exit__(self, *_):
        for publisher in self._publishers:
            publisher.kill()
        self.kill()
