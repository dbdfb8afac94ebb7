"""One camera's step from a frame to a report. The daemon and `replay` both take it."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial, reduce

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.core.frame import DecodeMode, Frame, Pixels
from edged.core.geometry import WHOLE
from edged.core.prediction import Prediction
from edged.core.report import Report
from edged.core.tally import Tally
from edged.imaging.motion import thumbnail
from edged.model.model import Model, Prepared
from edged.pipeline.classify.classifiers import Classifiers
from edged.pipeline.gate import Gate, InferencePlan
from edged.pipeline.region import gate_settings, inside, zoom_helps
from edged.pipeline.zoom import fused
from edged.runtime.runner import Outputs
from edged.scene.appearance import Appearance
from edged.scene.scene import Scene


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    """A frame that the gate has let through, with the model's input for each region."""

    frame: Frame
    look: InferencePlan
    inputs: tuple[Prepared, ...]  # One for each region.

    @property
    def gated(self) -> bool:
        """Whether the gate had anything to decide. If not, the next frame need not wait for this one."""
        return self.look.thumbnail is not None


class Camera:
    """Takes one camera's frames through its gate, model and scene. Not thread-safe.

    The step comes in parts, so that a frame can be prepared while another runs.
    """

    def __init__(
        self,
        name: str,
        config: CameraConfig,
        model: Model,
        so_far: Tally,
        classifiers: Mapping[str, Model] | None = None,
    ) -> None:
        """`classifiers` has the models that the camera's `classify` keys name."""
        self.name, self.config, self.model = name, config, model
        self.scene = Scene(name, config, so_far.last_track + 1, so_far.label)
        self.gate = Gate(gate_settings(config), model.task)
        self.classifiers = Classifiers(name, so_far.zone_states)
        self.classifiers.configure(config, classifiers or {})

    @property
    def decode_mode(self) -> DecodeMode:
        """How much of its stream the source needs to decode for now."""
        return DecodeMode.FULL if self.classifiers.busy else self.gate.decode_mode

    def step(self, frame: Frame) -> Report | None:
        """The whole step for one frame, waiting for the model. None if the gate skips the frame."""
        job = self.prepare(frame)
        if job is None:
            return None
        self.gate.accept(job.look)
        return self.finish(job, [future.result() for future in self.submit(job)])

    def prepare(self, frame: Frame) -> PreparedFrame | None:
        """The model's inputs for a frame. None if the gate skips the frame."""
        scene, region, zoom_to = self.scene, self.config.region or WHOLE, self.model.input_size
        if zoom_to and region != WHOLE and not zoom_helps(region, frame.picture.size, zoom_to):
            zoom_to = None
        self.classifiers.watch_zones(frame)
        look = self.gate.consider(frame, scene.tracks, scene.undecided, zoom_to, scene.due_s)
        if look is None:
            if self.gate.unchanged_s == frame.position_s:
                scene.unchanged(frame.position_s, frame.time)
            return None
        if self.config.zones_only:  # The gate serves only to choose the decode mode.
            self.gate.accept(look)
            return None
        inputs = tuple(
            self.model.prepare(frame.picture, box, self.config.ignore) for box in inside(look.regions, region)
        )
        return PreparedFrame(frame, look, inputs)

    def submit(self, job: PreparedFrame) -> list[Future[Outputs]]:
        """Queues one inference for each region."""
        return [self.model.submit(prepared) for prepared in job.inputs]

    def finish(self, job: PreparedFrame, outputs: Sequence[Outputs]) -> Report:
        """Decodes the model's outputs and updates the scene with them."""
        # Frames that are inferred on command lie too far apart to make tracks.
        scene = Scene(self.name, self.config) if self.config.on_command else self.scene
        frame, floor, region = job.frame, scene.floor, self.config.region or WHOLE
        regions = inside(job.look.regions, region)
        crops = tuple(
            WHOLE if box == region else box for box in regions
        )  # The region is all that it can see.
        seen = [self.model.finish(*pair, floor) for pair in zip(job.inputs, outputs, strict=True)]
        appearance = Appearance(frame.picture, partial(_thumbnail, job))
        prediction, events = scene.update(_together(seen), frame.position_s, frame.time, crops, appearance)
        events, tracks, dropped = events if scene is self.scene else (), self.scene.tracks, scene.dropped
        report = Report(self.name, self.model.name, frame, prediction, events, tracks, regions, dropped)
        return self.classifiers.follow_tracks(report)

    def configure(
        self, config: CameraConfig, model: Model, classifiers: Mapping[str, Model] | None = None
    ) -> tuple[Event, ...]:
        """Applies new settings or a new model. Tracks are kept, unless the picture is now another."""
        same_view = _view_settings(config) == _view_settings(self.config)
        closed = () if same_view and model.task == self.model.task else self.scene.interrupt()
        if model is not self.model or not same_view:
            closed += self.scene.clear_label()
            self.scene.recheck_parked()
        self.config, self.model, self.gate = config, model, Gate(gate_settings(config), model.task)
        self.classifiers.configure(config, classifiers or {})
        return self.classifiers.with_kinds(closed + self.scene.configure(config))

    def interrupt(self, lost: bool = False) -> tuple[Event, ...]:
        """Ends all tracks, as at a pause or a shutdown. A camera that is `lost` also loses its label."""
        self.gate = Gate(gate_settings(self.config), self.model.task)
        self.classifiers.configure(self.config, self.classifiers.models)
        return self.classifiers.with_kinds(self.scene.interrupt()) + (
            self.scene.clear_label() if lost else ()
        )


def _view_settings(config: CameraConfig) -> tuple[object, ...]:
    return config.source, config.rotate, config.on_command, config.zones_only


def _thumbnail(job: PreparedFrame) -> Pixels:
    return thumbnail(job.frame.picture) if job.look.thumbnail is None else job.look.thumbnail


def _together(predictions: Sequence[Prediction]) -> Prediction:
    if len(predictions) == 1:
        return predictions[0]
    return replace(
        predictions[0],
        detections=reduce(fused, (prediction.detections for prediction in predictions)),
        inference_ms=sum(prediction.inference_ms for prediction in predictions),
    )
