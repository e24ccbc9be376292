"""The settings that shape preprocessing. Each is a key under `data`."""

from typing import NamedTuple


class Options(NamedTuple):
    clips: bool
    channels: str
    positions: str
    up: str
    rate: float = 0.0
    resample: float = 0.0
    gap: float = 0.0
