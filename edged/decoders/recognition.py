"""What a model is and how to feed it, from its structure alone. A wrong guess is worse than none."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from edged.config.model import ModelConfig
from edged.core.errors import InputError, ModelError
from edged.core.model import ModelInfo
from edged.core.picture_input import PictureInput, Scaling
from edged.core.prediction import Task
from edged.core.quantization import is_quantized
from edged.decoders.blazeface import BlazeFace
from edged.decoders.centres import Centres
from edged.decoders.classify import Classifier
from edged.decoders.custom import Custom
from edged.decoders.custom_vision import CustomVision
from edged.decoders.decoder import Decoder, Evidence, ShapeMismatch
from edged.decoders.fomo import Fomo
from edged.decoders.image import Image
from edged.decoders.input_format import UNIT, choose_scaling, find_picture_input, whole_range
from edged.decoders.labels.files import MAX_LABELS, LabelList
from edged.decoders.labels.order import align, has_background
from edged.decoders.labels.sources import (
    configured_labels,
    exported_size,
    labels_beside,
    packed_labels,
    read_label_file,
    ultralytics_export,
)
from edged.decoders.mediapipe import MediaPipe
from edged.decoders.pose import Pose
from edged.decoders.raw import Raw
from edged.decoders.rtdetr import RtDetr
from edged.decoders.segment import Segmentation
from edged.decoders.ssd import Ssd
from edged.decoders.swift_yolo import SwiftYolo
from edged.decoders.yolo import Yolo
from edged.decoders.yolo_obb import YoloObb
from edged.decoders.yolo_pose import YoloPose
from edged.decoders.yolo_segment import YoloSegment
from edged.decoders.yolox import Yolox

_USUAL = "usual for this decoder"

# The first with no doubt wins, so the more particular come first.
_FAMILIES: dict[str, Callable[[Evidence], Decoder]] = {
    family.name: family
    for family in (
        *(Centres, Ssd, CustomVision, MediaPipe, BlazeFace, Pose, RtDetr),
        *(YoloSegment, YoloPose, YoloObb, Yolox, SwiftYolo, Yolo),
        *(Classifier, Fomo, Segmentation, Image),
    )
}


@dataclass(frozen=True)
class Recipe:
    """How to feed a model and read its outputs, with the reasons."""

    reader: Decoder
    labels: tuple[str, ...]  # By class number. A class that the list skips is named by its number.
    picture: PictureInput | None
    reasons: tuple[str, ...]
    guesses: tuple[str, ...]  # Each names the key that settles it.
    is_scaling_guessed: bool = False

    @property
    def task(self) -> Task:
        """What the model does."""
        return self.reader.task

    @property
    def decoder(self) -> str:
        """The name of its decoder, as the `decoder` key spells it."""
        return self.reader.name


@dataclass
class _Notes:
    reasons: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    is_scaling_guessed: bool = False


def recognise(info: ModelInfo, config: ModelConfig) -> Recipe:
    """Works out a model's recipe from its file. The config's keys overrule what is found."""
    export = ultralytics_export(info)
    own = configured_labels(config) or packed_labels(info, export)
    picture = find_picture_input(info, config.channels == "bgr", exported_size(export))
    notes = _Notes()
    evidence = Evidence(info, picture, own or _labels_beside(info, notes), export)
    decoder = _recognised(evidence, notes) if config.decoder == "auto" else _forced(evidence, config, notes)
    if picture:
        fit = decoder.fit if config.fit == "auto" else config.fit
        notes.reasons.append(f"fit {fit}: {_USUAL if config.fit == 'auto' else 'set by `fit`'}")
        if config.channels == "auto" and picture.channels != "gray" and decoder.bgr:
            notes.reasons.append(f"channels bgr: {_USUAL}")
            picture = replace(picture, channels="bgr")
        picture = replace(picture, fit=fit, normalization=_scaling(evidence, config, decoder, notes))
    if decoder.flaw:
        notes.reasons.append(f"it cannot be used: {decoder.flaw}")
    labels = _names(evidence.labels, decoder, notes, may_be_anothers=own is None)
    return Recipe(
        decoder, labels, picture, tuple(notes.reasons), tuple(notes.guesses), notes.is_scaling_guessed
    )


def _labels_beside(info: ModelInfo, notes: _Notes) -> LabelList | None:
    """Reads the file beside it. Nobody asked for that file, so a fault in it does not stop the model."""
    try:
        return read_label_file(path) if (path := labels_beside(info.path)) else None
    except InputError as error:
        notes.guesses.append(f"{error}. It is not used; mend it, or set `labels`")
        return None


def _recognised(evidence: Evidence, notes: _Notes) -> Decoder:
    doubts = []
    for family in _FAMILIES.values():
        try:
            decoder = family(evidence)
        except ShapeMismatch:
            continue
        if decoder.unlikely:
            continue
        if decoder.doubt is None:
            notes.reasons.append(f"decoder {decoder.name}: {decoder.reason}")
            if decoder.guess:
                notes.guesses.append(
                    f"{decoder.guess}; confirm that with `decoder: {decoder.name}`, or name another"
                )
            return decoder
        doubts.append(f"not {decoder.name}, unless you set `decoder: {decoder.name}`: {decoder.doubt}")
    notes.reasons += [f"decoder raw: {Raw.reason}", *doubts]
    return Raw(evidence)


def _forced(evidence: Evidence, config: ModelConfig, notes: _Notes) -> Decoder:
    notes.reasons.append(f"decoder {config.decoder}: set by `decoder`")
    if config.decoder_file:
        return Custom(evidence, config.decoder)
    plain = _recognised(evidence, _Notes())
    if plain.name not in (config.decoder, "raw") and config.decoder != "raw" and not plain.guess:
        notes.guesses.append(
            f"`decoder` is {config.decoder}, but the model's structure is that of {plain.name}; "
            "if the answers are poor, leave `decoder` out"
        )
    try:
        return _FAMILIES.get(config.decoder, Raw)(evidence)
    except ShapeMismatch as needed:
        info = evidence.info
        takes, gives = (
            ", ".join(str(list(each.shape)) for each in side) for side in (info.inputs, info.outputs)
        )
        raise ModelError(
            f"decoder {config.decoder} needs {needed}, but {info.path.name} takes {takes} and gives {gives}",
            fix="leave `decoder` out, or use raw or a class of your own",
        ) from None


def _scaling(evidence: Evidence, config: ModelConfig, decoder: Decoder, notes: _Notes) -> Scaling:
    info, picture = evidence.info, evidence.needed_picture()
    if config.normalize:
        scaling = Scaling(config.normalize.mean, config.normalize.std)
        if picture.channels == "gray" and len(scaling.mean + scaling.std) > 2:
            raise ModelError(
                f"{info.path.name} takes gray pictures", fix="give `normalize` one mean and one std"
            )
        notes.reasons.append(f"normalize {scaling}: set by `normalize`")
        return scaling
    if isinstance(decoder, Centres) and is_quantized(picture.tensor):  # Whatever its base was trained on.
        notes.reasons.append(f"normalize {whole_range(picture.tensor)}: `edged teach` has trained it so")
        return whole_range(picture.tensor)
    usual = UNIT if evidence.export else decoder.usual_scaling  # Ultralytics trains every task on 0..1.
    choice = choose_scaling(info, picture, usual)
    if choice.guessed and not (choice.scaling == usual and (decoder.one_scaling or evidence.export)):
        notes.is_scaling_guessed = True
        notes.guesses.append(
            f"{choice.why}; confirm or correct that with `normalize` (now {choice.scaling}), "
            "for which `edged eval` finds the best value"
        )
    else:
        notes.reasons.append(f"normalize {choice.scaling}: {choice.why}")
    return choice.scaling


def _names(
    labels: LabelList | None, decoder: Decoder, notes: _Notes, may_be_anothers: bool
) -> tuple[str, ...]:
    if decoder.own_labels or labels is None or decoder.task in ("image", "raw"):
        return decoder.own_labels or decoder.usual_labels
    aligned = align(labels, decoder.classes)
    names = aligned.names
    if aligned.fits:
        notes.reasons.append(f"labels: {len(names)} from {labels.origin}")
    else:
        count = decoder.classes.counts[0]
        may_be_anothers &= not (decoder.classes.background and has_background(labels, decoder.classes))
        outcome = "it is not used" if may_be_anothers else "names may be wrong"
        notes.guesses.append(
            f"{labels.origin} has {len(names)} labels but the model has {count} classes, so {outcome}; "
            "set `labels` to the model's own list"
        )
        if may_be_anothers:
            return decoder.usual_labels
        names = (names + ("",) * min(count - len(names), MAX_LABELS))[: decoder.classes.counts[-1]]
    return tuple(name or str(number) for number, name in enumerate(names))
