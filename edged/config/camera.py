"""The `cameras` section."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    PrivateAttr,
    SecretStr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edged.config.hours import OpeningHours, TimeOfDay
from edged.config.network import CameraTlsConfig
from edged.config.save import SaveConfig
from edged.config.source import Source, Trust, parse_source
from edged.config.values import (
    ComposedText,
    Coordinate,
    Fraction,
    Labels,
    Lower,
    Name,
    Number,
    PasswordFile,
    Point,
    Polygon,
    Section,
    lower,
    or_word,
    pair,
    read_password,
)
from edged.core.geometry import Box, is_convex

DEFAULT_THRESHOLD = 0.5
GONE_S = 5.0  # With `gone_s: auto`, for an object that is lost inside the picture.
MAX_SHAPES = 32  # Of each kind: zones, lines, and ignored and masked areas.
MAX_SIDE = 8192
MIN_REGION_SIDE = 0.002
ANY_LABEL = "*"  # In `merge`: every label that no other entry names.
_BY = "[xX×]"  # As in 1280x720.

Metres = Annotated[Number, Field(ge=0.01, le=1000)]
Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]
GroundSize = Annotated[
    tuple[Metres, Metres],
    pair("expected the metres of the zone's first side and its second, as in [20, 6]", _BY),
]
FrameSize = Annotated[tuple[Side, Side], pair("expected a width and a height, as in [1280, 720]", _BY)]


class ZoneConfig(Section):
    """An area in which objects are counted."""

    points: Polygon
    objects: Labels | None = None
    linger_s: Annotated[Number, Field(gt=0, le=7 * 86400)] | None = None
    classify: Name | None = None  # The model that gives its label.
    settle_s: Annotated[Number, Field(ge=0, le=600)] = 2.0
    size_m: GroundSize | None = None  # Of its first side and its second, on the ground.

    @field_validator("size_m", mode="before")
    @classmethod
    def _is_of_a_rectangle(cls, size: Any, info: ValidationInfo) -> Any:
        if (points := info.data.get("points")) and len(points) != 4:
            raise ValueError(f"a size is that of a rectangle, so give the zone 4 points, not {len(points)}")
        if points and not is_convex(points):
            raise ValueError("no rectangle on the ground looks like this zone; give its corners in turn")
        return size


class LineConfig(Section):
    """A line whose crossings are counted."""

    points: tuple[Point, ...]
    objects: Labels | None = None
    way_in: Annotated[Literal["left", "right", "up", "down"], Lower] | None = Field(None, alias="in")
    reset_at: TimeOfDay | None = None

    @field_validator("way_in")
    @classmethod
    def _is_one_of_its_directions(cls, way: str, info: ValidationInfo) -> str:
        if (points := info.data.get("points")) and way not in (
            ways := cls.model_construct(points=points).directions
        ):
            raise ValueError(f"this line is crossed going {ways[0]} or {ways[1]}; name the one that leads in")
        return way

    @field_validator("points")
    @classmethod
    def _has_two_ends(cls, points: tuple[Point, ...]) -> tuple[Point, ...]:
        if len(points) != 2 or points[0] == points[1]:
            raise ValueError("a line is two different points, as in [[0.5, 0], [0.5, 1]]")
        return points

    @property
    def directions(self) -> tuple[Literal["left", "up"], Literal["right", "down"]]:
        """The ways to cross it: towards lower coordinates, and towards higher ones."""
        (x0, y0), (x1, y1) = self.points
        return ("left", "right") if abs(y1 - y0) >= abs(x1 - x0) else ("up", "down")


class TrackingConfig(Section):
    """How long an object must be seen to count, and be missing to have left."""

    confirm_s: Annotated[Number, Field(ge=0, le=60)] = 0.4
    gone_s: Annotated[Annotated[Number, Field(gt=0, le=3600)] | None, or_word("auto")] = None


def _source(value: Any, info: ValidationInfo) -> Source:
    if isinstance(value, Source):
        return value
    if not isinstance(value, str | int):
        raise ValueError("expected one address, device or file")
    username = info.data.get("username")
    password = read_password(info.data.get("password"), info.data.get("password_file"))
    source = parse_source(str(value), (info.context or {}).get("folder", Path.cwd()), bool(username))
    if password is not None and not (username or source.username):
        raise ValueError("this camera has a password and no username; add username:")
    tls = info.data.get("tls") or CameraTlsConfig()
    return replace(
        source,
        trust=Trust(tls.fingerprint, tls.ca),
        username=username or source.username,
        passwords=source.passwords if password is None else (password.get_secret_value(),),
    )


def _detail(value: Any, info: ValidationInfo) -> Source:
    """A second stream of the same camera. With no login of its own, it takes that of the first."""
    detail, main = _source(value, info), info.data.get("source")
    if detail.kind in ("v4l2", "picamera"):
        raise ValueError("a local camera has only one stream; raise its size: instead")
    if main and not detail.username and urlsplit(detail.address).hostname == urlsplit(main.address).hostname:
        return replace(detail, username=main.username, passwords=main.passwords)
    return detail


def _snapshots(value: Any) -> bool | str:
    word = lower(value)
    return str(word) if word in ("undrawn", "on_command") else TypeAdapter(bool).validate_python(value)


class CameraConfig(Section):
    """One camera: where its frames come from, and what to look for in them."""

    username: ComposedText | None = None
    password: SecretStr | None = None
    password_file: PasswordFile | None = None
    tls: CameraTlsConfig | None = None
    source: Annotated[Source, PlainValidator(_source)]  # With the four keys above folded in.
    size: FrameSize | None = None
    rotate: int = 0
    loop: bool = False
    model: Name | None = None  # Always set in a loaded Config.
    fps: Annotated[Annotated[Number, Field(gt=0, le=1000)] | None, or_word("max")] = 5.0
    threshold: dict[ComposedText, Fraction] = {"default": DEFAULT_THRESHOLD}
    min_size: Fraction = 0.0
    tracking: TrackingConfig = Field(default_factory=TrackingConfig)
    merge: dict[ComposedText, Labels] = {}
    objects: Labels | None = None
    ignore: Annotated[tuple[Polygon, ...], Field(max_length=MAX_SHAPES)] = ()
    mask: Annotated[tuple[Polygon, ...], Field(max_length=MAX_SHAPES)] = ()
    zones: Annotated[dict[Name, ZoneConfig], Field(max_length=MAX_SHAPES)] = {}
    lines: Annotated[dict[Name, LineConfig], Field(max_length=MAX_SHAPES)] = {}
    anchor: Annotated[Literal["bottom", "center"], Lower] = "bottom"
    private: bool = False
    snapshots: Annotated[bool | Literal["undrawn", "on_command"], PlainValidator(_snapshots)] = False
    motion: bool = True
    zoom: bool = True
    eco: bool = False
    check_view: bool = True
    region: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = None
    classify: dict[ComposedText, Name] = {}  # From a label to the model that gives each such track's kind.
    save: SaveConfig = Field(default_factory=SaveConfig)
    record_commands: bool = False
    detail: Annotated[Source, PlainValidator(_detail)] | None = None
    hours: OpeningHours | None = None
    _on_command: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _fps_on_command(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Reads `fps: on_command` as the full rate, so that a command never waits long for a frame."""
        keys = given if isinstance(given, dict) else {}
        asked = [key for key, value in keys.items() if (lower(key), lower(value)) == ("fps", "on_command")]
        camera = validate({**keys, asked[0]: "max"} if asked else given)
        camera._on_command |= bool(asked)
        return camera

    @model_validator(mode="after")
    def _tls_is_used(self) -> Self:
        if self.tls and not any(
            re.match("(rtsp|rtmp|http)s:", str(each)) for each in (self.source, self.detail)
        ):
            raise ValueError("tls does nothing for an address in clear; use rtsps://, rtmps:// or https://")
        return self

    @field_validator("snapshots", "save")
    @classmethod
    def _not_if_private(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("private") and (value.anything if isinstance(value, SaveConfig) else value):
            raise ValueError("this camera is private, so no picture of it may leave; remove one of the two")
        return value

    @field_validator("region", mode="before")
    @classmethod
    def _four_edges(cls, region: Any) -> Any:
        match region:
            case [[left, top], [right, bottom]] | [left, top, right, bottom] if not isinstance(left, list):
                return left, top, right, bottom
        raise ValueError("expected a box as [left, top, right, bottom], as in [0, 0, 0.4, 0.5]")

    @field_validator("region")
    @classmethod
    def _has_an_area(cls, region: Box) -> Box:
        if min(region[2] - region[0], region[3] - region[1]) < MIN_REGION_SIDE:
            raise ValueError("the box is empty; give [left, top, right, bottom], not a width and a height")
        return region

    @field_validator("size", mode="before")
    @classmethod
    def _is_local(cls, size: Any, info: ValidationInfo) -> Any:
        if (source := info.data.get("source")) and source.is_network:
            raise ValueError(
                "only a local camera can be asked for a size; set it in the camera's own settings"
            )
        return size

    @field_validator("rotate")
    @classmethod
    def _quarter_turns(cls, degrees: int) -> int:
        if degrees % 90:
            raise ValueError("use 0, 90, 180 or 270 degrees clockwise")
        return degrees % 360

    @field_validator("threshold", mode="before")
    @classmethod
    def _by_label(cls, threshold: Any) -> Any:
        if not isinstance(threshold, dict):  # Checked here, so that a mistake is at the key that was typed.
            return {"default": TypeAdapter(Fraction).validate_python(threshold)}
        by_label = {"default" if lower(label) == "default" else label: v for label, v in threshold.items()}
        return {"default": DEFAULT_THRESHOLD, **by_label}

    @field_validator("min_size")
    @classmethod
    def _leaves_room(cls, share: float) -> float:
        if share == 1:
            raise ValueError("1 is the whole frame, so nothing would count; write 1% as 0.01")
        return share

    @field_validator("merge")
    @classmethod
    def _one_takes_the_rest(cls, merge: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        if len(names := [name for name, members in merge.items() if ANY_LABEL in members]) > 1:
            raise ValueError(f'"*" is every other label, so give it to only one of {" and ".join(names)}')
        return merge

    @field_validator("ignore", "mask", mode="before")
    @classmethod
    def _one_or_several(cls, areas: Any) -> Any:
        match areas:
            case [[str() | int() | float(), *_], *_]:  # The points of one area.
                return [areas]
        return areas

    @field_validator("eco")
    @classmethod
    def _has_motion(cls, eco: bool, info: ValidationInfo) -> bool:
        if eco and info.data.get("motion") is False:
            raise ValueError("eco wakes on motion, so it needs motion: true")
        return eco

    @property
    def on_command(self) -> bool:
        """Whether `fps` is `on_command`, so that only the `infer` command has a frame inferred."""
        return self._on_command

    @property
    def saves_files(self) -> bool:
        """Whether any picture or clip of it is saved."""
        return self.save.anything or (self.record_commands and not self.private)

    @property
    def zone_classifiers(self) -> list[str]:
        """The models that classify its zones."""
        return [zone.classify for zone in self.zones.values() if zone.classify]

    @property
    def zones_only(self) -> bool:
        """Whether it only classifies zones, and runs no model on the whole picture."""
        return self.model in self.zone_classifiers

    @property
    def uses_detail(self) -> bool:
        """Whether anything is saved from a `detail` stream. A clip with a mask cannot be copied from it."""
        return bool(self.detail and (self.save.pictures or (self.save.clips and not self.mask)))

    @property
    def models(self) -> set[str]:
        """Every model that it uses."""
        return {*filter(None, [self.model]), *self.zone_classifiers, *self.classify.values()}

    def remembering_in(self, state_dir: Path) -> Self:
        """The same camera, which keeps the certificates that it has accepted in this folder."""
        sources = {
            key: replace(source, trust=replace(source.trust, state_dir=state_dir))
            for key, source in (("source", self.source), ("detail", self.detail))
            if source and source.is_network
        }
        return self.model_copy(update=sources)

    def threshold_for(self, label: str) -> float:
        """The least score at which this label counts."""
        return self.threshold.get(label, self.threshold["default"])
