"""What one camera sees over time: predictions in, events out. It has no clock and does no I/O."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from edged.config.camera import CameraConfig
from edged.core.events import Event, Track
from edged.core.geometry import WHOLE, Box
from edged.core.prediction import Detection, Prediction
from edged.scene.appearance import Appearance, MotionMask
from edged.scene.candidates import WEAK_SHARE, Candidate, candidates
from edged.scene.debounce import UNKNOWN, LabelDebounce
from edged.scene.labels import dropped_labels, is_listed, kept_classes, kept_segments, merged_label
from edged.scene.parking import FOUND_PARK_S, BeforeEdit, FirstFrame
from edged.scene.timing import PATIENCE_S, SLACK, Moment, Sighting
from edged.scene.track import UNKNOWN_SPEED, TrackState
from edged.scene.track_events import Reason, TrackEvents
from edged.scene.tracker import Tracker


class Scene:
    """Turns one camera's detections into tracks and events. Not thread-safe."""

    def __init__(
        self, camera: str, config: CameraConfig, first_track: int = 1, label: str | None = None
    ) -> None:
        self._camera, self._config, self._next_track = camera, config, first_track
        self._tracker = Tracker()
        self._announced: dict[TrackState, TrackEvents] = {}
        self._debounce = LabelDebounce(camera, None, label)
        self._earlier: FirstFrame | BeforeEdit | None = None  # Tells what was already there.
        self._mask = MotionMask()
        self.tracks: tuple[Track, ...] = ()
        self.dropped: tuple[str, ...] = ()  # The labels that `objects` left out of the latest frame.
        self.speeds: list[float] = []  # Of what moved in the latest frame, in frames a second; 0 if new.
        self.due_s = inf  # When an event falls due that needs a frame inferred, even if nothing moves.

    @property
    def floor(self) -> float:
        """The threshold to decode with."""
        return WEAK_SHARE * min(self._config.threshold.values())

    @property
    def undecided(self) -> bool:
        """Whether another inference is needed soon, even if nothing moves."""
        patience_s = self._config.tracking.confirm_s + PATIENCE_S
        is_contested = self._debounce.rival is not None and self._debounce.contested_s < patience_s
        return is_contested or any(track.undecided for track in self.tracks)

    def update(
        self,
        prediction: Prediction,
        position_s: float,
        time: float,
        regions: Sequence[Box] = (WHOLE,),
        appearance: Appearance | None = None,
        is_visible: bool = True,
    ) -> tuple[Prediction, tuple[Event, ...]]:
        """Takes a frame of which `regions` were inferred, and gives what to publish and the events.

        Without `appearance`, objects are followed by their boxes alone. A label needs `is_visible`.
        """
        moment, config = Moment(position_s, time), self._config
        self.dropped = dropped_labels(prediction.detections, config)
        if prediction.task != "classify":
            self._debounce.rival = None
        if prediction.task in ("detect", "pose"):
            detections, events = self._follow(prediction.detections, moment, regions, appearance)
            return replace(prediction, detections=detections), tuple(events)
        events = self._end_all()  # Any tracks are from a model that has since been replaced.
        if prediction.task == "classify":
            others = prediction.other_classes() if config.merge else ()
            best = [merged_label(top.label, config) for top in prediction.classes[:1]]
            is_known = is_visible and UNKNOWN not in best
            outdone = is_known and not all(is_listed(label, config.objects) for label in best)
            prediction = replace(prediction, classes=kept_classes(prediction.classes, config, others))
            self._debounce.see(prediction.classes if is_known else (), moment, config, outdone)
            if self._debounce.has_held(SLACK * config.tracking.confirm_s):
                events += self._debounce.announce()
        elif prediction.task == "segment":
            prediction = replace(prediction, segments=kept_segments(prediction.segments, config))
        return prediction, tuple(events)

    def unchanged(self, position_s: float, time: float) -> None:
        """Takes a frame that was skipped as showing nothing new. It counts as a sighting for durations."""
        for track, events in self._announced.items():
            track.stay(Moment(position_s, time))
            events.extend(track.latest)

    def configure(self, config: CameraConfig) -> tuple[Event, ...]:
        """Applies new settings. It keeps the tracks, and closes what no longer applies."""
        unmerged = self._config.merge.keys() - config.merge.keys()
        if _detection_settings(config) != _detection_settings(self._config):
            self.detection_changed()
        elif config.objects != self._config.objects:
            self._remember_frame()
        self._config, self._mask = config, MotionMask()  # What now counts may have stood there all along.
        events: list[Event] = []
        for track in list(self._tracker.tracks):
            label = track.label
            renamed = label in unmerged or (
                label not in config.merge and merged_label(label, config) != label
            )
            if renamed or not is_listed(label, config.objects):
                self._tracker.tracks.remove(track)
                events += self._end(track, "interrupted")
        for announced in self._announced.values():
            events += announced.configure(config)
        self._list_tracks()
        return tuple(events)

    def detection_changed(self) -> None:
        """Takes a change of the model, the marks or a setting that decides what is detected.

        A track that is not detected again ends in time as `interrupted`, however unchanged its place is.
        """
        self._remember_frame()
        for track in self._tracker.tracks:
            track.require_redetection()

    def interrupt(self) -> tuple[Event, ...]:
        """Ends all tracks, as when the camera is lost, paused or shut down."""
        self._debounce.rival = None
        return tuple(self._end_all())

    def clear_label(self) -> tuple[Event, ...]:
        """Makes a classifier's label unknown, as when its camera is lost or its model replaced."""
        return tuple(self._debounce.clear())

    def _remember_frame(self) -> None:
        """Keeps the last frame, to tell what an edit reveals from what arrives."""
        if (thumbnail := self._mask.latest) is not None:
            moved = (track.confirmation for track in self._tracker.tracks if track.was_seen_moving)
            arriving = [evidence.sightings[0] for evidence in moved if evidence]
            self._earlier = BeforeEdit(thumbnail, self._config.mask, arriving)

    def _follow(
        self,
        detections: Sequence[Detection],
        moment: Moment,
        regions: Sequence[Box],
        appearance: Appearance | None,
    ) -> tuple[tuple[Detection, ...], list[Event]]:
        thumbnail = appearance.thumbnail if appearance else None
        earlier = self._earlier = self._earlier or FirstFrame(moment.position_s, thumbnail)
        if isinstance(earlier, BeforeEdit) and appearance:
            earlier.fill_masked(moment.position_s, appearance.thumbnail)
        found = candidates(detections, self._config, regions)
        if appearance:
            found = self._described(found, moment, appearance)
        reported = self._tracker.update(found, moment, regions, appearance)
        ended = self._tracker.remove_ended(self._config.tracking)
        events: list[Event] = []
        for track in ended:
            events += self._end(track, "interrupted" if track.awaits_redetection else "gone")
            if appearance and track.number:
                earlier.vacate(track.parking.place, appearance.thumbnail)
        # What moved and was never followed stands for the two sightings that it should have had.
        self.speeds = [UNKNOWN_SPEED for track in ended if track.confirmation and track.was_seen_moving] * 2
        for track in list(self._tracker.tracks):
            if track.latest.moment is not moment:
                continue
            if track.is_moving:
                self.speeds.append(track.motion.speed)
            if not (evidence := track.confirmation):
                events += self._announced[track].follow(track.latest)
                continue
            is_passed = evidence.is_passed(self._config.tracking.confirm_s, track.parking.has_travelled)
            # To carry a visit on takes less evidence than to announce one.
            if (is_passed or track.on_course > 1) and (missed := self._tracker.remove_resumed(track)):
                visit = self._announced[track] = self._announced.pop(missed)
                events += [event for sighting in evidence.sightings for event in visit.follow(sighting)]
                track.number, track.confirmation = missed.number, None
            elif is_passed:
                already_there = earlier.showed(evidence.sightings, appearance)
                if already_there and appearance:
                    track.parking.park_s = FOUND_PARK_S
                events += self._announce(track, evidence.sightings, already_there)
                if all(track is not other for _, other in reported):  # Its picture must show it.
                    reported.append((track.detection, track))
        self._list_tracks()
        self.due_s = min(
            (due_s for each in self._announced.values() for due_s in each.due_s if due_s > moment.position_s),
            default=inf,
        )
        numbered = [replace(found, track=track.number) if track else found for found, track in reported]
        return tuple(sorted(numbered, key=lambda found: -found.score)), events

    def _described(self, found: list[Candidate], moment: Moment, appearance: Appearance) -> list[Candidate]:
        """The candidates, with what the picture shows of each."""
        boxes = [candidate.detection.box for candidate in found]
        activities = self._mask.update(appearance.thumbnail, moment.position_s, boxes)
        histograms = appearance.histograms(boxes) if boxes else ()
        return [
            candidate._replace(histogram=histogram, activity=activity)
            for candidate, histogram, activity in zip(found, histograms, activities, strict=True)
        ]

    def _announce(self, track: TrackState, sightings: Sequence[Sighting], already_there: bool) -> list[Event]:
        number, self._next_track = self._next_track, self._next_track + 1
        track.number, track.confirmation = number, None
        visit = TrackEvents(self._camera, self._config, number, track.label, sightings[0], already_there)
        self._announced[track] = visit
        return visit.begin(sightings)

    def _end(self, track: TrackState, reason: Reason) -> list[Event]:
        return self._announced.pop(track).end(reason) if track in self._announced else []

    def _end_all(self) -> list[Event]:
        events = [event for track in self._tracker.tracks for event in self._end(track, "interrupted")]
        self._tracker.tracks.clear()
        self._mask = MotionMask()
        self.tracks, self.speeds, self.due_s, self._earlier = (), [], inf, None
        return events

    def _list_tracks(self) -> None:
        self.tracks = tuple(
            Track(
                track.number,
                track.label,
                track.latest.score,
                track.latest.box,
                self._is_undecided(track),
                track.motion.speed / track.motion.size,
            )
            for track in self._tracker.tracks
            if not track.confirmation or track.confirmation.strong_frames
        )

    def _is_undecided(self, track: TrackState) -> bool:
        if track.confirmation:
            return track.confirmation.is_urgent(self._config.tracking.confirm_s)
        return track.is_fading or self._announced[track].undecided


def _detection_settings(config: CameraConfig) -> tuple[object, ...]:
    places = config.ignore, config.mask, config.anchor, config.region
    return config.threshold, config.min_size, config.merge, config.zoom, places
