"""Every setting, with its default and its limits. `docs/configuration.md` says what each means."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Layers = Annotated[int, Meta(ge=1, le=128)]
Window = Annotated[int, Meta(ge=1, le=8192)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Weight = Annotated[float, Meta(ge=0, le=1e30)]

MAX_BATCH_FRAMES = 2**24
"""Counts of frames are summed in float32, which is exact up to here."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class DataSection(Section, frozen=True, kw_only=True, tag_field="name"):
    split: Literal["test", "validation"] = "test"


class GaitConfig(DataSection, frozen=True, tag="gait"):
    subjects: Annotated[int, Meta(ge=4, le=1000)] = 12
    recordings: Annotated[int, Meta(ge=1, le=100)] = 4
    seconds: Annotated[float, Meta(ge=1, le=600)] = 60.0


class HugadbConfig(DataSection, frozen=True, tag="hugadb"):
    source: str = ""
    cache: str = ""
    version: Literal["newest", "1", "2"] = "newest"


class LossConfig(Section, frozen=True):
    position: Weight = 1.0
    velocity: Weight = 1.0
    commitment: Weight = 0.25
    codebook: Weight = 1.0
    variation: Weight = 0.1


class RestrictionConfig(Section, frozen=True):
    enabled: bool = True
    subjects: Count = 2
    coverage: Annotated[float, Meta(gt=0, le=1)] = 0.99


class MotionCodeConfig(Section, frozen=True, tag_field="name", tag="motion_code"):
    width: Annotated[int, Meta(ge=2, le=8192)] = 256
    heads: Annotated[int, Meta(ge=1, le=128)] = 4
    encoder_layers: Layers = 6
    decoder_layers: Layers = 6
    encoder_window: Window = 100
    decoder_window: Window = 10
    codes: Annotated[int, Meta(ge=2, le=65_536)] = 512
    codebook_start: Literal["data", "uniform"] = "data"
    revive_after: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 100
    loss: LossConfig = LossConfig()
    restriction: RestrictionConfig = RestrictionConfig()

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"model.width={self.width} must be a multiple of model.heads={self.heads}")


class TrainConfig(Section, frozen=True):
    steps: Count = 10_000
    batch: Count = 8
    frames: Annotated[int, Meta(ge=2)] = 1024
    learning_rate: Positive = 1e-3
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    clip: Positive = 1.0
    dtype: Literal["float32", "bfloat16"] = "float32"
    log_every: Count = 10
    checkpoint_every: Count = 500

    def __post_init__(self) -> None:
        if self.batch * self.frames > MAX_BATCH_FRAMES:
            raise ValueError(f"train.batch × train.frames must be at most {MAX_BATCH_FRAMES:,}")


class ProbeConfig(Section, frozen=True):
    context: Annotated[int, Meta(ge=1, le=100_000)] = 250
    examples: Annotated[int, Meta(ge=100, le=10_000_000)] = 50_000


class Config(Section, frozen=True, kw_only=True):
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    data: GaitConfig | HugadbConfig
    model: MotionCodeConfig = MotionCodeConfig()
    train: TrainConfig = TrainConfig()
    probe: ProbeConfig = ProbeConfig()
