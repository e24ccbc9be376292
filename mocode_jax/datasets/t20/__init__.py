"""Trajectory20 as a dataset: fresh trajectories for training, and fixed ones for probes."""

import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from msgspec import Meta

from mocode_jax.data.dataset import Preparation
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.recording import Layout
from mocode_jax.data.splits import Split
from mocode_jax.datasets.base import Benchmark, Corpus, DataConfig, Request
from mocode_jax.datasets.t20.curves import curves
from mocode_jax.datasets.t20.generator import draw_trajectory
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table
from mocode_jax.settings.fields import DataPath
from mocode_jax.settings.registry import register_dataset

LAYOUT = Layout(bodies=1, joints=1, axes=2)
CLASSES = 20
PUBLISHED = {
    "MCAE": {"accuracy": 69.3},
    "1D-Conv, 1,024 features": {"accuracy": 57.6},
    "LSTM, 2,048 features": {"accuracy": 54.3},
}
CAVEAT = (
    "The published scores come from a weaker probe, trained alongside the model on noisy features. "
    "The authors' MCAE checkpoint scores 70.8 with that probe and 75.7 with the linear probe used here."
)


@register_dataset("t20")
class T20Config(DataConfig, frozen=True):
    clips: ClassVar[bool] = True
    source: DataPath = ""
    count: Annotated[int, Meta(ge=20, le=1_000_000)] = 10_000

    def read(self, request: Request) -> Corpus:
        """Scores are on the file `source` if the test split has one, and otherwise on further generated clips."""
        frames, scored = request.frames, "generated trajectories"
        if self.source and self.split == "test":
            held_out, scored = _read(self.source, frames), Path(self.source).name
        else:
            held_out = _generate(self.split, 1 + (self.split == "test"), self.count, frames)
        splits = (Split(tuple(table.name for table in held_out)),)
        caveat, draw = f"Scored on {scored}. {CAVEAT}", partial(fresh_trajectory, frames=frames)
        benchmark = Benchmark((), tuple(curves()), splits, PUBLISHED, caveat, lambda _: "generated", draw)
        return Corpus(_generate("train", 0, self.count, frames) + held_out, benchmark)

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        return Preparation(clips=ClipPreprocessing.published(LAYOUT))


def fresh_trajectory(key: PRNGKeyArray, frames: int) -> Float[Array, "frames 2"]:
    """An example of a random class. Its label goes no further."""
    label_key, key = jax.random.split(key)
    return draw_trajectory(key, (jax.random.uniform(label_key) * CLASSES).astype(int), frames=frames)


@partial(jax.jit, static_argnames="frames")
def labelled_trajectories(seed: int, labels: Int[Array, " clips"], frames: int = 32) -> Float[Array, "clips frames 2"]:
    keys = jax.random.split(jax.random.key(seed), len(labels))
    return jax.lax.map(lambda pair: draw_trajectory(*pair, frames=frames), (keys, labels), batch_size=20)


def _generate(name: str, seed: int, count: int, frames: int) -> list[Table]:
    labels = np.arange(count) % CLASSES
    return _tables(name, np.asarray(labelled_trajectories(seed, labels, frames)), labels)


def _read(source: str, frames: int) -> list[Table]:
    expected = f"{source} must be a NumPy .npz file with x, [clips, {frames}, 2], and y, a class from 0 to 19 for each"
    try:
        with np.load(source, allow_pickle=False) as file:
            x, y = file["x"].astype(np.float32), file["y"]
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise MocodeError(f"{expected}.") from None
    if x.shape[1:] != (frames, 2) or y.shape != x.shape[:1] or not np.isin(y, range(CLASSES)).all():
        raise MocodeError(f"{expected}. It has x {list(x.shape)} and y {list(y.shape)}.")
    if not np.isfinite(x).all():
        raise MocodeError(f"{source}: clip {np.argwhere(~np.isfinite(x))[0, 0]} is not finite. Remove or mend it.")
    return _tables("clip", x, y)


def _tables(name: str, x: Float[np.ndarray, "clips frames 2"], y: Int[np.ndarray, " clips"]) -> list[Table]:
    classes = list(curves())
    return [Table(f"{name}_{i:05}", x[i], attributes={"label": classes[int(y[i])]}) for i in range(len(x))]
