"""What a reader is told, beside the file itself."""

from typing import NamedTuple

CONFIDENCE = 0.5


class Hints(NamedTuple):
    """What the user, or a trained model, says of a file."""

    rate: float | None = None
    channels: tuple[str, ...] = ()
    """Columns that are channels whatever their names suggest. `*` stands for anything."""
    label_column: str = ""
    confidence: float = CONFIDENCE
    time_column: str = ""
    """Its name; or where there is no header, its number from 1."""
    width: int = 0
    """How many channels a model has."""
    placeholders: bool = True
    """Whether a point that jumps to (0, 0) is lost."""
