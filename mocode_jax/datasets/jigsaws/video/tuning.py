"""Tuning the ViT to predict kinematics from single frames of one fold's training trials."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, UInt8

from mocode_jax.batch import Batch
from mocode_jax.data.clips import clip_batch
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.stats import DatasetStats
from mocode_jax.datasets.jigsaws.video.features import VitFeatures, video_table, with_video
from mocode_jax.datasets.jigsaws.video.frames import decode_frames
from mocode_jax.datasets.jigsaws.video.preprocessor import read_preprocessor, write_preprocessor
from mocode_jax.datasets.jigsaws.video.weights import WEIGHTS, find_weights, read_vit, write_vit
from mocode_jax.io.jigsaws import videos
from mocode_jax.io.table import Table
from mocode_jax.models.base import ClipMethod, Method, Metrics, Tree, Variables
from mocode_jax.models.causal import position_error
from mocode_jax.nn.vit import ViT
from mocode_jax.ops.collectives import Axis
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.datasets.jigsaws import JigsawsConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Regression(ClipMethod):
    """A ViT with a linear head. An example is one frame, with its pixels as channels."""

    vit: ViT

    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        """Zeros. The ViT's published weights then take their place."""
        assert batch.targets is not None
        outputs, images = batch.targets.shape[-1], batch.inputs.reshape(-1, self.vit.size, self.vit.size, 3)
        vit = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.vit.init, key, images)["params"])
        return Variables(
            {"vit": vit, "kernel": jnp.zeros((self.vit.width, outputs)), "bias": jnp.zeros((1, outputs))}, {}
        )

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis
    ) -> tuple[Scalar, tuple[Metrics, None]]:
        predicted = self.apply(variables, batch.inputs, batch.valid) @ variables.params["kernel"]
        return position_error((predicted + variables.params["bias"])[:, None], batch, axis), ({}, None)

    def apply(self, variables: Variables, inputs: Any, valid: Any) -> Float[Array, "batch width"]:
        images = inputs.reshape(-1, self.vit.size, self.vit.size, 3)
        return self.vit.apply({"params": variables.params["vit"]}, images)  # type: ignore[return-value]


class Images(NamedTuple):
    """Frames drawn at random, with their kinematics as targets."""

    images: Sequence[UInt8[np.ndarray, "size size 3"]]
    targets: Float[np.ndarray, "frames outputs"]

    def batch(self, seed: int, step: int, size: int, share: slice = slice(None)) -> Batch:
        drawn = np.random.default_rng([seed, step]).integers(len(self.images), size=size)[share]
        images = np.stack([self.images[i].reshape(1, -1) for i in drawn])
        return clip_batch(images, range(size)[share])._replace(targets=self.targets[drawn, None])


class VitTuning:
    """A `Pretraining`. It leaves the weights in `vit/tuned`."""

    name = "vit"

    def __init__(self, data: "JigsawsConfig", train: TrainConfig) -> None:
        self._video, self._cache = data.video, data.cache
        self._videos = partial(videos, data.source, data.task, data.video.camera)
        sizes = max(1, data.video.steps), data.video.batch, 1
        self.train = TrainConfig(
            *sizes, learning_rate=data.video.learning_rate, dtype=train.dtype, log_every=train.log_every
        )

    def is_done(self, directory: epath.Path) -> bool:
        return (directory / "tuned" / WEIGHTS).exists()

    def open(self, directory: epath.Path, *, begun: bool, writer: bool) -> tuple[Method, Tree]:
        """A tuning keeps the image preprocessor that it began with."""
        published = find_weights(self._video.weights, with_preprocessor=not begun)
        self._preprocessor = read_preprocessor(directory if begun else published)
        self._vit, params = read_vit(published, self._preprocessor)
        if writer and not begun:
            write_preprocessor(directory, self._preprocessor)
        return Regression(self._vit.clone(dtype=jnp.dtype(self.train.dtype))), {"vit": params}

    def examples(self, dataset: Dataset, stats: DatasetStats) -> Images | None:
        if not self._video.steps:
            return None
        trials = {trial.name.lower(): trial for trial in dataset.train}
        stride, pairs = math.ceil(sum(map(len, dataset.train)) / self._video.frames), list[Any]()
        for name, place, content in (video for video in self._videos() if video[0] in trials):
            images = decode_frames(place, content, self._vit.size, self._preprocessor, stride)
            pairs += zip(images, stats.inputs(trials[name].values[::stride]), strict=False)
        log.info("Tuning the ViT on %s frames", f"{len(pairs):,}")
        return Images([image for image, _ in pairs], np.stack([target for _, target in pairs]))

    def finish(self, directory: epath.Path, params: Tree) -> None:
        write_vit(directory / "tuned", self._vit, params["vit"], self._preprocessor)

    def features(self, directory: epath.Path, dataset: Dataset) -> Dataset:
        return with_video(dataset, self._videos(), VitFeatures(directory / "tuned", self._cache))

    def read(self, directory: epath.Path, file: Path) -> list[Table]:
        is_video = file.suffix.lower() in (".avi", ".mp4", ".mov", ".mkv")
        return [video_table(file, VitFeatures(directory / "tuned", self._cache))] if is_video else []
