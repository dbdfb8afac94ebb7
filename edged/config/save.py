"""A camera's `save` section."""

from typing import Annotated, Any

from pydantic import field_validator, model_validator

from edged.config.values import OFF, ON, Fraction, Section, lower, pair

Scores = Annotated[
    tuple[Fraction, Fraction], pair("expected the lowest and the highest score, as in [0.4, 0.7]")
]


class SaveConfig(Section):
    """Which pictures and clips of a camera are kept. `true` stands for pictures and clips."""

    pictures: bool = False
    clips: bool = False
    unsure: Scores | None = None  # The top scores at which a classifier's picture is kept.

    @model_validator(mode="before")
    @classmethod
    def _all_or_none(cls, given: Any) -> Any:
        if not isinstance(given, str | bool):
            return given
        if lower(given) in ON:
            return {"pictures": True, "clips": True}
        return {} if lower(given) in OFF else given

    @field_validator("unsure")
    @classmethod
    def _lowest_first(cls, scores: tuple[float, float]) -> tuple[float, float]:
        return min(scores), max(scores)

    @property
    def anything(self) -> bool:
        """Whether any file is saved."""
        return self.pictures or self.clips or self.unsure is not None
