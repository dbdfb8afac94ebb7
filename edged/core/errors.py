"""Expected failures. Each message says where, what, and what to do, and holds no secret."""

import difflib
from collections.abc import Iterable


class EdgedError(Exception):
    """Shown to the user as it is, without a traceback."""


class ConfigError(EdgedError):
    """The configuration cannot be used. The message has one line for each mistake."""


class InputError(EdgedError):
    """A picture, array, label file or request cannot be read, or does not fit the model."""


class TooLarge(InputError):
    """An input is past one of the stated limits."""


class SourceError(EdgedError):
    """A camera or video gives no frames."""


class ModelError(EdgedError):
    """A model cannot be read, loaded or run."""


class ModelUnavailable(ModelError):
    """The model is sound, but its worker or accelerator is away for now."""


class Overloaded(EdgedError):
    """A bounded queue is full. The same request may succeed later."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`; did you mean X?` for the nearest choice, or nothing when none is near."""
    spellings = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f"; did you mean {spellings[nearest[0]]}?" if nearest else ""
