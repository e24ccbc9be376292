"""Settings that only the data can decide: lengths in seconds, and sizes left to `auto`."""

import math
import re
from typing import Any, NamedTuple

IN_SECONDS = (
    "model.encoder_window",
    "model.decoder_window",
    "model.kernel",
    "model.scale",
    "train.frames",
    "probe.context",
)
AUTOMATIC = ("model.codes", "train.steps", "train.batch")
_SECONDS = re.compile(r"(\d+\.?\d*|\.\d+) ?s", re.IGNORECASE)


def is_deferred(key: str, value: Any) -> bool:
    return (key in IN_SECONDS and bool(_SECONDS.fullmatch(str(value)))) or (
        key in AUTOMATIC and str(value).lower() == "auto"
    )


class Extent(NamedTuple):
    """How much training data there is."""

    rate: float
    frames: int
    clips: int
    """0 for long recordings."""
    devices: int = 1

    def settle(self, key: str, value: str) -> int:
        if key in IN_SECONDS:
            return max(2, round(float(value[:-1]) * self.rate))
        if key == "model.codes":
            return _within(2 ** round(2 + math.log2(self.frames) / 2), 32, 512)
        if key == "train.batch":
            wanted = min(self.clips, 64) if self.clips else 8
            return max(1, wanted // self.devices) * self.devices
        return _within(5 * self.clips, 500, 20_000) if self.clips else _within(2 * math.isqrt(self.frames), 400, 4000)


def _within(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))
