"""The `[train]` and `[probe]` tables. `docs/configuration.md` says what each setting means."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from mocode_jax.settings.fields import Auto, Count, DataSize, Positive, Role, Section, Share, Weight

MAX_BATCH_FRAMES = 2**24
"""Counts of frames are summed in float32, which is exact up to here."""
MAX_GROUPS = 100


def _steps(size: DataSize) -> int:
    return max(500, min(5 * size.clips, 20_000)) if size.clips else max(400, min(2 * math.isqrt(size.frames), 4000))


def _frames(size: DataSize) -> int:
    """Forty tokens of about a tenth of a second, or of one frame where frames are longer."""
    return 40 * max(1, round(size.rate / 10))


def _batch(size: DataSize) -> int:
    return max(1, (min(size.clips, 64) if size.clips else 8) // size.devices) * size.devices


class TrainConfig(Section, frozen=True):
    steps: Annotated[Count, Auto(_steps)] = 10_000
    batch: Annotated[Count, Auto(_batch)] = 8
    frames: Annotated[int, Meta(ge=1), Role.DURATION, Auto(_frames)] = 1024
    init: Annotated[str, Role.PATH] = ""
    optimizer: Literal["adam", "adabelief", "lion", "rmsprop", "sgd"] = "adam"
    learning_rate: Annotated[Positive, Role.TRACED] = 1e-3
    weight_decay: Annotated[Weight, Role.STATIC_ZERO] = 0.0
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    schedule: Literal["cosine", "drop", "constant"] = "cosine"
    clip: Weight = 1.0
    dtype: Literal["float32", "bfloat16"] = "float32"
    log_every: Annotated[Count, Role.RESUME] = 10
    checkpoint_every: Annotated[Count, Role.RESUME] = 500

    def __post_init__(self) -> None:
        if self.batch * self.frames > MAX_BATCH_FRAMES:
            raise ValueError(f"train.batch × train.frames must be at most {MAX_BATCH_FRAMES:,}")


class ProbeConfig(Section, frozen=True):
    context: Annotated[int, Meta(ge=1, le=100_000), Role.RESUME | Role.PROBE | Role.DURATION] = 250
    examples: Annotated[int, Meta(ge=100, le=10_000_000), Role.RESUME | Role.PROBE] = 50_000
    balance: Annotated[Share, Role.RESUME | Role.PROBE] = 0.5
    grouping: Annotated[Literal["kmeans", "hmm"], Role.RESUME | Role.PROBE] = "kmeans"
    groups: Annotated[int, Meta(ge=0, le=MAX_GROUPS), Role.RESUME | Role.PROBE] = 0
    seconds: Annotated[float, Meta(gt=0, le=3600), Role.RESUME | Role.PROBE] = 1.0
    folds: Annotated[int, Meta(ge=0, le=10_000), Role.RESUME | Role.PROBE] | None = None
