"""The `history` section."""

from typing import Annotated

from pydantic import Field

from edged.config.values import Number, Section

DEFAULT_EVENTS_MB = 200.0


class HistoryConfig(Section):
    """How long past events are kept, and how much of the disk they may take."""

    keep_days: Annotated[Number, Field(gt=0, le=3650)] = 30.0
    keep_mb: Annotated[Number, Field(ge=1, le=1_000_000)] | None = None

    @property
    def events_mb(self) -> float:
        """How much of the disk the events may take."""
        return self.keep_mb or DEFAULT_EVENTS_MB
