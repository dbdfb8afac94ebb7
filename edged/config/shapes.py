"""The page's Save: a request to change one camera's shapes in the config file, and nothing else in it.

As a program, this is edged-save@.service, which writes the file for a service that may not. It trusts nothing
in a request. No text but a name or a direction reaches the file, so no variable, tag or anchor can.
"""

import hashlib
import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from edged.config.camera import MAX_SHAPES, Metres
from edged.config.document import parse
from edged.config.editing import REMOVED, Key, Renamed
from edged.config.loader import MAX_CONFIG_BYTES, ConfigFile, dotted, keyword_error, mistakes_of, parse_config
from edged.config.rewriting import Change, applied, locked, write
from edged.config.values import Coordinate, Name, Point, Polygon
from edged.core.errors import EdgedError
from edged.core.text import decode_text, read_bytes

MAX_CHANGES = 12 * MAX_SHAPES

_Areas = Annotated[tuple[Polygon, ...], Field(max_length=MAX_SHAPES)] | None
_NewName = Annotated[Name, AfterValidator(Renamed)] | None
# The keys below a camera, less the name of the zone or line, and what each may be given. None removes it.
_ALLOWED: dict[Key, Any] = {
    ("region",): tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None,
    ("ignore",): _Areas,
    ("mask",): _Areas,
    ("zones", "*"): _NewName,
    ("zones", "*", "points"): Polygon,
    ("zones", "*", "size_m"): tuple[Metres, Metres] | None,
    ("lines", "*"): _NewName,
    ("lines", "*", "points"): tuple[Point, Point],
    ("lines", "*", "in"): Literal["left", "right", "up", "down"] | None,
}


class _Request(BaseModel, extra="forbid"):
    sha256: str  # Of the file that the changes were drawn on.
    camera: Name
    changes: Annotated[list[tuple[tuple[Name, ...], Any]], Field(max_length=MAX_CHANGES)]


def preview(path: Path, request: bytes) -> ConfigFile:
    """The config as the request would leave it. Raises EdgedError."""
    return parse_config(_changed(read_bytes(path, MAX_CONFIG_BYTES), request, path), path)


def save(path: Path, request: bytes) -> None:
    """Makes the request's changes in the file, all or none. Raises EdgedError."""
    with locked(path) as old:
        write(path, old, _changed(old, request, path))


def _changed(old: bytes, body: bytes, path: Path) -> bytes:
    try:
        request = _Request.model_validate_json(body)
    except ValidationError:
        raise EdgedError(f"this is no request to save at most {MAX_CHANGES} changes of shapes") from None
    changes = [_allowed(request.camera, key, value) for key, value in request.changes]
    if hashlib.sha256(old).hexdigest() != request.sha256:
        fix = "save again once edged has applied that edit, or mend it if it is rejected"
        raise EdgedError(f"{path} was edited meanwhile, and is not overwritten", fix=fix)
    top = parse(decode_text(old, str(path)), fill_variables=False).data
    if not any(key.lower() == "cameras" and request.camera in below for key, below in top.items()):
        raise EdgedError(f"{path} has no camera named {request.camera}")
    new, shared = applied(changes, old, path)
    if shared:
        problem = f"{dotted(shared[0])} would change too, since it shares a YAML anchor"
        raise EdgedError(problem, fix="give it keys of its own, or change both with `edged set`")
    return new


def _allowed(camera: str, below: Key, value: Any) -> Change:
    key = ("cameras", camera, *below)
    kind = _ALLOWED.get(tuple("*" if depth == 1 else name for depth, name in enumerate(below)))
    if kind is None:
        raise EdgedError(f"{dotted(key)} cannot be saved from the page", fix="use `edged set`")
    try:
        return key, _as_text(TypeAdapter(kind).validate_python(value))
    except ValidationError as error:
        raise keyword_error((key, reason) for _, reason in mistakes_of(error)[:1]) from None


def _as_text(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_text(each) for each in value]
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return REMOVED if value is None else value


if __name__ == "__main__":
    try:
        save(Path(sys.argv[1]), sys.stdin.buffer.read(MAX_CONFIG_BYTES))
        print(json.dumps({}))
    except EdgedError as refusal:
        print(json.dumps({"refused": str(refusal)}))
