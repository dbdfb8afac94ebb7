"""Chooses one camera's pictures and clips, and names their files in its events."""

import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.frame import Frame
from edged.core.geometry import WHOLE, Box
from edged.core.report import Report
from edged.outputs.media.jobs import BEFORE_S, Clip, Crop, Still
from edged.outputs.media.writer import MediaWriter
from edged.pipeline.classify.kinds import BETTER_VIEW, view_quality
from edged.pipeline.privacy import series_tag
from edged.sources.ring import KEEP_S, PacketRing

JOIN_S = 20.0  # Who comes this soon after a clip began, while its visitor is still there, shares that clip.
UNSURE_INTERVAL_S = 30.0  # Between two doubtful pictures of one model and label.
BETTER_VIEW_SHARE = 0.75  # Of the room for frames. The rest is for objects that have no picture yet.
MAX_FOLDER_NAME = 60  # Characters, which in UTF-8 stay under a file system's limit.


@dataclass
class _Visit:
    name: str  # The path of its files, without their suffix.
    still: Still | None
    clip: Clip | None


class Recorder:
    """Begins and ends a camera's jobs. It does no slow work, so the pipeline calls it. Not thread-safe."""

    def __init__(self, camera: str, writer: MediaWriter, ring: PacketRing, detail: PacketRing) -> None:
        self._camera, self._writer, self._ring, self._detail = camera, writer, ring, detail
        self._visits: dict[int | None, _Visit] = {}
        self._clip: Clip | None = None
        self._unsure_at: dict[str, float] = {}
        self._tag = ""
        self._zero = 0.0  # When the stream's position 0 would have arrived.

    def mark(self, report: Report, config: CameraConfig) -> Report:
        """Saves what this frame calls for, and gives the report with the files named in its events."""
        frame = report.frame
        self._zero = frame.arrived - frame.position_s
        if self._tag != (tag := series_tag(config)):  # No file may go on under another mask.
            self._tag, self._clip = tag, None
            for each in self._visits.values():
                if each.still:
                    each.still.ended = True
                each.name, each.still = self._name(frame.time), None
        self._save_if_unsure(report, config)
        for found in report.prediction.detections if config.save.pictures else ():
            if not (visit := self._visits.get(found.track)):
                continue
            still, quality = visit.still, view_quality(found)
            if not still:  # The writer had no room when it appeared.
                visit.still = self._new_still(visit.name, frame, found.box, quality, config)
            elif quality > BETTER_VIEW * still.quality and self._writer.has_room(frame, BETTER_VIEW_SHARE):
                still.offer(frame, found.box, quality)
        if not report.events:
            return report
        return replace(report, events=tuple(self._mark(event, report, config) for event in report.events))

    def mark_ends(self, events: Sequence[Event]) -> list[Event]:
        """Names the files in events that belong to no frame, as when the camera is lost."""
        return [self._end(event) if event.type == "left" else event for event in events]

    def _mark(self, event: Event, report: Report, config: CameraConfig) -> Event:
        if event.type == "left":
            return self._end(event)
        if event.type == "inferred" and not config.private:
            seen = Still(
                f"{self._name(event.time)}.jpg", report.frame, event.box or report.regions[0], 0, None
            )
            seen.ended = True
            return _naming(event, _Visit("", seen if self._writer.start(seen) else None, None))
        if event.type not in ("appeared", "changed"):
            return event
        # `appeared` is dated to the first sighting, and the picture is of this later frame.
        found = next((each for each in report.prediction.detections if each.track == event.track), None)
        box, quality = (found.box, view_quality(found)) if found else (event.box or WHOLE, 0.0)
        name = self._name(event.time)
        still = self._new_still(name, report.frame, box, quality, config)
        visit = _Visit(name, still, self._join_clip(f"{name}.mp4", event, report.frame, config))
        if event.type == "changed":
            self._close(visit, report.frame.arrived)
        else:
            self._visits[event.track] = visit
        return _naming(event, visit)

    def _name(self, seconds: float) -> str:
        return f"{self._camera}/{_stamp(seconds, '/')}-{self._tag}"

    def _end(self, event: Event) -> Event:
        if not (visit := self._visits.pop(event.track, None)):
            return event
        self._close(visit, self._zero + event.position_s)
        return _naming(event, visit)

    def _new_still(
        self, name: str, frame: Frame, box: Box, quality: float, config: CameraConfig
    ) -> Still | None:
        still = Still(f"{name}.jpg", frame, box, quality, self._detail if config.detail else None)
        return still if config.save.pictures and self._writer.start(still) else None

    def _join_clip(self, path: str, event: Event, frame: Frame, config: CameraConfig) -> Clip | None:
        if not config.save.clips:
            return None
        # An event that took long to settle is dated to a moment that has left the ring.
        began, clip = max(self._zero + event.position_s, frame.arrived - KEEP_S + BEFORE_S), self._clip
        goes_on = clip and clip.visitors and not clip.finished and clip.coding == clip.ring.coding
        if clip and goes_on and began - clip.began < JOIN_S:
            clip.visitors += 1
            return clip
        has_detail = config.detail and not config.mask and self._detail.newest > began
        clip = Clip(path, self._detail if has_detail else self._ring, began)
        self._clip = clip if self._writer.start(clip) else None
        return self._clip

    def _close(self, visit: _Visit, moment: float) -> None:
        if visit.still:
            visit.still.ended = True
        if visit.clip:
            visit.clip.leave(moment)

    def _save_if_unsure(self, report: Report, config: CameraConfig) -> None:
        classes, now = report.prediction.classes, report.frame.arrived
        if not (classes and (unsure := config.save.unsure) and unsure[0] <= classes[0].score <= unsure[1]):
            return
        folder = f"{self._camera}/unsure/{report.model}/{_folder_name(classes[0].label)}"
        self._unsure_at = {key: at for key, at in self._unsure_at.items() if now - at < UNSURE_INTERVAL_S}
        if folder not in self._unsure_at:
            self._unsure_at[folder] = now
            path = f"{folder}/{_stamp(report.frame.time, '_')}-{self._tag}.jpg"
            self._writer.start(Crop(path, report.frame, report.regions[0]))


def _naming(event: Event, visit: _Visit) -> Event:
    still, clip = visit.still, visit.clip
    return replace(
        event,
        picture=still.path if still else None,
        picture_box=still.box if still else None,
        clip=clip.path if clip else None,
    )


def _stamp(seconds: float, between: str) -> str:
    """The local day and time, and a few random digits, since the clock may be set back."""
    return time.strftime(f"%Y-%m-%d{between}%H%M%S-{secrets.token_hex(3)}", time.localtime(seconds))


def _folder_name(label: str) -> str:
    """A label as one folder's name, whatever it holds."""
    return re.sub(r"[/\\\x00-\x1f\ud800-\udfff]|^\.", "_", label)[:MAX_FOLDER_NAME].strip() or "_"
