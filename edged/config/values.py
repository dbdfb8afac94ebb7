"""The kinds of value in the file. Each arrives as the text that was typed."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from edged.config.syntax import ODD_SPACE
from edged.core.errors import InputError, suggestion
from edged.core.text import read_bytes

MAX_NAME_LENGTH = 64
MAX_POLYGON_POINTS = 100
MAX_SECRET_BYTES = 4096
ON, OFF = (True, "true", "yes", "on"), (False, "false", "no", "off")  # The ways to set a switch.


class Section(BaseModel):
    """A mapping with fixed keys, which may be typed in any letter case.

    A key that is None counts as left out, in code as in the file: no limit on `fps` is "max", not None.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        tidy: dict[str, Any] = {}
        seen, keys = set(), [field.alias or name for name, field in cls.model_fields.items()]
        for key, value in given.items():
            key = str(key)  # A program may give any key.
            known = key.lower()
            if known in seen:  # Under a spelling that is no field's, so that it is an error for any type.
                tidy[key if key != known else key.upper()] = "repeated key; remove one"
            elif known not in keys:
                tidy[key] = _Unknown(key, keys)
            else:
                seen.add(known)
                tidy |= {} if value is None else {known: value}
        return tidy


@dataclass(frozen=True)
class _Unknown:
    """The message for an unknown key, in place of its value. Hints are slow, so it is made only if shown."""

    key: str
    fields: Iterable[str]

    def __str__(self) -> str:
        hint = suggestion(self.key, self.fields) or f"; the keys here are {', '.join(self.fields)}"
        return f"unknown key{hint}"


def _name(text: str) -> str:
    if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}", text):
        raise ValueError(
            f"a name is part of MQTT topics, so use at most {MAX_NAME_LENGTH} of "
            f"A-Z, a-z, 0-9, _ and -, as in {fit_name(text)}"
        )
    return text


def fit_name(text: str) -> str:
    """The nearest thing to this text that is allowed as a name."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:MAX_NAME_LENGTH] or "unnamed"


def composed(text: str) -> str:
    """Composes accents and makes spaces plain. It is for names, and never for a secret or a path."""
    return re.sub(ODD_SPACE, " ", unicodedata.normalize("NFC", text))


def lower(value: Any) -> Any:
    """Puts text in lower case, and leaves other values alone."""
    return value.lower() if isinstance(value, str) else value


def decimal_point(value: Any) -> Any:
    """Reads 0,5 as 0.5. It leaves 1,000 alone, which may be a thousand."""
    if isinstance(value, str) and re.fullmatch(r"0,\d+|\d+,\d{1,2}", value):
        return value.replace(",", ".")
    return value


def or_word(word: str) -> BeforeValidator:
    """Lets a key take one word, such as `auto`, in place of a value. The word becomes None."""
    return BeforeValidator(lambda value: None if lower(value) == word else value)


def _switch(value: Any) -> Any:
    if lower(value) in ON:
        return {}
    return None if lower(value) in OFF else value


def as_list(value: Any) -> Any:
    """Takes a single value as a list of one."""
    return value if isinstance(value, list | tuple | None) else [value]


def _label_list(value: Any) -> Any:
    # Label names can hold commas, so `a, b` without brackets stays one name, which the model then lacks.
    if (labels := as_list(value)) is not None and not labels:
        raise ValueError("an empty list would keep nothing; name some labels, or remove the key")
    return labels


def file_name(path: Any) -> Any:
    """Refuses text that cannot name a file."""
    if isinstance(path, str) and not path.strip():
        raise ValueError("expected a file name")
    if isinstance(path, str) and re.match(r"\w+://", path):
        raise ValueError("this is an address; download the file, and give its path")
    return path


def resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Makes a path whole: a relative one starts at the config's folder."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError("there is no such home folder; give the whole path") from None


def _between_0_and_1(what: str) -> Callable[[float], float]:
    def check(value: float) -> float:
        if not 0 <= value <= 1:
            raise ValueError(f"{value:g} is not between 0 and 1; {what}")
        return value

    return check


def pair(expected: str, separator: str | None = None) -> BeforeValidator:
    """Lets a key take a list of two, or text that a pattern splits in two. `expected` is the refusal."""

    def check(value: Any) -> Any:
        if separator and isinstance(value, str):
            value = [part.strip() for part in re.split(separator, value)]
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise ValueError(expected)
        return value

    return BeforeValidator(check)


def _polygon(points: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if not 3 <= len(points) <= MAX_POLYGON_POINTS:
        raise ValueError(f"an area needs 3 to {MAX_POLYGON_POINTS} corner points, and this has {len(points)}")
    x0, y0 = points[0]
    x1, y1 = next((point for point in points if point != points[0]), points[0])
    if all(abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) < 1e-12 for x, y in points):
        raise ValueError("these points lie on one straight line and enclose nothing; move one")
    return points


def raise_for_file(file: Path, problem: str, fix: str | None = None) -> NoReturn:
    """Refuses a key because of the file that it names. The daemon then tries again when that changes."""
    cause = InputError(problem, fix=fix, file=file)
    raise ValueError(str(cause)) from cause


def read_password(password: SecretStr | None, file: Path | None) -> SecretStr | None:
    """The password that is given, or the one in the file."""
    if file is None:
        return password
    if password is not None:
        raise ValueError("give password or password_file, not both")
    try:
        return SecretStr(read_secret(file))
    except InputError as error:
        raise_for_file(file, error.problem, error.fix)


def read_secret(file: Path) -> str:
    """The text of a file exactly as it is, less its line end and any blank lines. It must be in Unicode."""
    data = read_bytes(file, MAX_SECRET_BYTES)
    with suppress(UnicodeError):
        # It tells UTF-8, 16 and 32 apart by their form. A guess by language garbles one password in ten.
        if "\0" not in (secret := data.decode(json.detect_encoding(data))):
            return re.sub(r"[\r\n]\s*\Z", "", secret)
    raise InputError(f"{file} is not text in UTF-8", fix="save it as UTF-8", file=file)


def _readable(path: Path) -> Path:
    try:
        if path.is_fifo():  # Opening one would wait for ever.
            raise_for_file(path, f"{path} is a pipe", "name a file")
        path.open("rb").close()
    except OSError as error:
        raise_for_file(path, f"cannot read {path}: {error.strerror}")
    return path


def _holds_a_password(file: Path) -> Path:
    if not read_password(None, file):
        raise_for_file(file, f"{file} is empty", "put the password in it")
    return file


Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00]*$")]
FilePath = Annotated[Path, BeforeValidator(file_name), AfterValidator(resolve_path)]
ReadableFile = Annotated[FilePath, AfterValidator(_readable)]
PasswordFile = Annotated[FilePath, AfterValidator(_holds_a_password)]
Number = Annotated[float, BeforeValidator(decimal_point)]
Fraction = Annotated[Number, AfterValidator(_between_0_and_1("write 50% as 0.5"))]
Coordinate = Annotated[
    Number, AfterValidator(_between_0_and_1("divide pixels by the frame's width (x) or height (y)"))
]
Point = Annotated[
    tuple[Coordinate, Coordinate],
    pair("a point is two numbers in brackets, with decimal points, as in [0.25, 0.5]"),
]
Polygon = Annotated[tuple[Point, ...], AfterValidator(_polygon)]
ComposedText = Annotated[Text, AfterValidator(composed)]
Labels = Annotated[tuple[ComposedText, ...], BeforeValidator(_label_list)]
Lower = BeforeValidator(lower)
Switch = BeforeValidator(_switch)  # `true` stands for a section with its defaults, and `false` for none.
