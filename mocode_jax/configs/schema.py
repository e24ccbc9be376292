"""Every setting, with its default and its limits. `docs/configuration.md` says what each means."""

import re
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Layers = Annotated[int, Meta(ge=1, le=128)]
Window = Annotated[int, Meta(ge=1, le=8192)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Weight = Annotated[float, Meta(ge=0, le=1e30)]
Share = Annotated[float, Meta(ge=0, le=1)]

MAX_BATCH_FRAMES = 2**24
"""Counts of frames are summed in float32, which is exact up to here."""

CONFIDENCE = 0.5
MAX_GROUPS = 100


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class DataSection(Section, frozen=True, kw_only=True, tag_field="name"):
    clips: ClassVar[bool] = False
    """Whether an example is a whole clip, not a crop of a long recording."""
    split: Literal["test", "validation"] = "test"
    labelled: Annotated[float, Meta(gt=0, le=1)] = 1.0


class DownloadSection(DataSection, frozen=True):
    source: str = ""
    cache: str = ""


class GaitConfig(DataSection, frozen=True, tag="gait"):
    subjects: Annotated[int, Meta(ge=4, le=1000)] = 12
    recordings: Annotated[int, Meta(ge=1, le=100)] = 4
    seconds: Annotated[float, Meta(ge=1, le=600)] = 60.0


class HugadbConfig(DownloadSection, frozen=True, tag="hugadb"):
    version: Literal["newest", "1", "2"] = "newest"
    resample: Annotated[float, Meta(ge=0, le=60)] = 0.0


class VideoConfig(Section, frozen=True):
    weights: str = "google/vit-base-patch16-224"
    camera: Literal["1", "2"] = "1"
    frames: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    steps: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 2000
    batch: Count = 32
    learning_rate: Positive = 3e-5


class JigsawsConfig(DownloadSection, frozen=True, tag="jigsaws"):
    task: Literal["suturing", "knot_tying", "needle_passing"] = "suturing"
    inputs: Literal["pose", "motion", "video"] = "pose"
    fold: str = "all"
    video: VideoConfig = VideoConfig()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"all|repetitions|subjects|repetition-[1-9]|subject-[A-Z]", self.fold, re.IGNORECASE):
            raise ValueError("data.fold must be all, repetitions, subjects, or one such as repetition-1 or subject-B")


class T20Config(DataSection, frozen=True, tag="t20"):
    clips: ClassVar[bool] = True
    source: str = ""
    count: Annotated[int, Meta(ge=20, le=1_000_000)] = 10_000


class NwuclaConfig(DownloadSection, frozen=True, tag="nwucla"):
    clips: ClassVar[bool] = True


class NtuConfig(DownloadSection, frozen=True, tag="ntu"):
    clips: ClassVar[bool] = True
    actions: Literal["60", "120"] = "60"
    protocol: Literal["subject", "view", "setup"] = "subject"

    def __post_init__(self) -> None:
        other = "view" if self.actions == "60" else "setup"
        if self.protocol not in ("subject", other):
            raise ValueError(f"with data.actions={self.actions}, data.protocol must be subject or {other}")


class OwnSection(DataSection, frozen=True):
    """A user's own files."""

    source: str = ""
    table: str = ""
    label_column: str = ""
    time_column: str = ""
    channels: str = ""
    positions: Literal["auto", "relative", "absolute"] = "auto"
    up: Literal["auto", "x", "y", "z"] = "auto"
    confidence: Share = CONFIDENCE
    held_out: Annotated[float, Meta(gt=0, le=0.5)] = 0.25


class RecordingsConfig(OwnSection, frozen=True, tag="recordings"):
    labels: str = ""
    rate: Annotated[float, Meta(ge=0, le=1e6)] = 0.0
    resample: Annotated[float, Meta(ge=0, le=1e4)] = 0.0
    gap: Annotated[float, Meta(ge=0, le=60)] = 0.25
    force: bool = False


class ClipsConfig(OwnSection, frozen=True, tag="clips"):
    clips: ClassVar[bool] = True


class LossConfig(Section, frozen=True):
    position: Weight = 1.0
    velocity: Weight = 1.0
    commitment: Weight = 0.25
    codebook: Weight = 1.0
    variation: Weight = 0.1
    code_position: Weight = 0.0


class RestrictionConfig(Section, frozen=True):
    enabled: bool = True
    subjects: Count = 2
    coverage: Annotated[float, Meta(gt=0, le=1)] = 0.99


class ModelSection(Section, frozen=True, tag_field="name"):
    clips: ClassVar[bool] = False
    supervision: ClassVar[Literal["", "frames", "recordings"]] = ""
    """Which labels it is trained on."""


class TransformerSection(ModelSection, frozen=True):
    width: Annotated[int, Meta(ge=2, le=8192)] = 256
    heads: Annotated[int, Meta(ge=1, le=128)] = 4
    encoder_layers: Layers = 6
    decoder_layers: Layers = 6
    encoder_window: Window = 100
    decoder_window: Window = 10

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"model.width={self.width} must be a multiple of model.heads={self.heads}")


class CodeSection(TransformerSection, frozen=True):
    codes: Annotated[int, Meta(ge=2, le=65_536)] = 512
    codebook_start: Literal["data", "uniform"] = "data"
    revive_after: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 100
    by_subject: bool = True


class MotionCodeConfig(CodeSection, frozen=True, tag="motion_code"):
    loss: LossConfig = LossConfig()
    restriction: RestrictionConfig = RestrictionConfig()


class MultiscaleLossConfig(Section, frozen=True):
    features: Weight = 1.0
    position: Weight = 0.02
    similarity: Weight = 0.25
    persistence: Weight = 0.35
    commitment: Weight = 1.0
    codebook: Weight = 1.0
    variation: Weight = 0.3


class DisturbanceConfig(Section, frozen=True):
    gain: Annotated[float, Meta(ge=0, le=5)] = 0.5
    offset: Weight = 0.3


class MultiscaleConfig(CodeSection, frozen=True, tag="multiscale"):
    scale: Window = 8
    settling: Annotated[float, Meta(ge=1, le=1000)] = 1.0
    loss: MultiscaleLossConfig = MultiscaleLossConfig()
    disturbance: DisturbanceConfig = DisturbanceConfig()


class VaeLossConfig(Section, frozen=True):
    position: Weight = 1.0
    velocity: Weight = 1.0
    divergence: Weight = 0.1


class VaeConfig(TransformerSection, frozen=True, tag="vae"):
    loss: VaeLossConfig = VaeLossConfig()


class TcnConfig(ModelSection, frozen=True, tag="tcn"):
    supervision: ClassVar = "frames"
    kernel: Annotated[int, Meta(ge=1, le=255)] = 25


class SkillConfig(ModelSection, frozen=True, tag="skill"):
    supervision: ClassVar = "recordings"


class McaeLossConfig(Section, frozen=True):
    snippet: Weight = 10.0
    segment: Weight = 5.0
    smoothness: Weight = 0.5
    sparsity: Weight = 0.05
    contrast: Weight = 1.0
    track_contrast: Weight = 0.0


class WarpConfig(Section, frozen=True):
    enabled: bool = False
    shear: Share = 0.3
    crop: Share = 0.0
    reverse: Share = 0.0


class McaeConfig(ModelSection, frozen=True, tag="mcae"):
    clips: ClassVar[bool] = True
    snippet_length: Annotated[int, Meta(ge=2, le=256)] = 8
    snippet_capsules: Annotated[int, Meta(ge=1, le=1024)] = 8
    segment_capsules: Annotated[int, Meta(ge=1, le=4096)] = 80
    pose_limit: Positive = 1.5
    segment_encoder: Literal["lstm", "pooled"] = "lstm"
    canonical: bool = False
    noise: Weight = 2.0
    loss: McaeLossConfig = McaeLossConfig()
    warp: WarpConfig = WarpConfig()


class LstmConfig(ModelSection, frozen=True, tag="lstm"):
    clips: ClassVar[bool] = True
    features: Annotated[int, Meta(ge=1, le=65_536)] = 2048


class ConvConfig(ModelSection, frozen=True, tag="conv"):
    clips: ClassVar[bool] = True
    features: Annotated[int, Meta(ge=1, le=65_536)] = 1024


class TrainConfig(Section, frozen=True):
    steps: Count = 10_000
    batch: Count = 8
    frames: Annotated[int, Meta(ge=1)] = 1024
    learning_rate: Positive = 1e-3
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    schedule: Literal["cosine", "drop", "constant"] = "cosine"
    clip: Weight = 1.0
    dtype: Literal["float32", "bfloat16"] = "float32"
    log_every: Count = 10
    checkpoint_every: Count = 500

    def __post_init__(self) -> None:
        if self.batch * self.frames > MAX_BATCH_FRAMES:
            raise ValueError(f"train.batch × train.frames must be at most {MAX_BATCH_FRAMES:,}")


class ProbeConfig(Section, frozen=True):
    context: Annotated[int, Meta(ge=1, le=100_000)] = 250
    examples: Annotated[int, Meta(ge=100, le=10_000_000)] = 50_000
    groups: Annotated[int, Meta(ge=0, le=MAX_GROUPS)] = 0
    seconds: Annotated[float, Meta(gt=0, le=3600)] = 1.0


class Config(Section, frozen=True, kw_only=True):
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    data: (
        GaitConfig
        | HugadbConfig
        | JigsawsConfig
        | T20Config
        | NwuclaConfig
        | NtuConfig
        | RecordingsConfig
        | ClipsConfig
    )
    model: (
        MotionCodeConfig | MultiscaleConfig | VaeConfig | TcnConfig | SkillConfig | McaeConfig | LstmConfig | ConvConfig
    ) = MotionCodeConfig()
    train: TrainConfig = TrainConfig()
    probe: ProbeConfig = ProbeConfig()

    def __post_init__(self) -> None:
        model, data = (section.__struct_config__.tag for section in (self.model, self.data))
        if self.data.clips != self.model.clips:
            holds = "clips" if self.data.clips else "long recordings"
            raise ValueError(f"model.name={model} does not learn from {holds}, which data.name={data} holds")
        if self.train.frames < 2 and getattr(self.data, "inputs", "") != "video":  # a ViT is tuned on single frames
            raise ValueError("train.frames must be at least 2")
        if self.data.clips and self.train.batch < 2:
            raise ValueError("train.batch must be at least 2, because clips are contrasted with one another")
        if isinstance(self.model, McaeConfig) and self.train.frames % self.model.snippet_length:
            length = self.model.snippet_length
            raise ValueError(f"train.frames={self.train.frames} must be a multiple of model.snippet_length={length}")
