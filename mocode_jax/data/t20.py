"""Trajectory20 as a dataset: fresh trajectories for training, and fixed ones for probes."""

import zipfile
import zlib
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mocode_jax.configs.schema import T20Config
from mocode_jax.data.recording import Dataset, Layout, Recording, clip_recording
from mocode_jax.data.t20_curves import curves
from mocode_jax.data.t20_generator import draw_trajectory
from mocode_jax.errors import MocodeError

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


def load_t20(config: T20Config, frames: int) -> Dataset:
    """Scores are on the file `source` if the test split has one, and otherwise on further generated clips."""
    train = _generate("train", 0, config.count, frames)
    if config.source and config.split == "test":
        held_out, scored = _read(config.source, frames), Path(config.source).name
    else:
        held_out = _generate(config.split, 1 + (config.split == "test"), config.count, frames)
        scored = "generated trajectories"
    caveat = f"Scored on {scored}. {CAVEAT}"
    return Dataset(
        train, held_out, tuple(curves()), PUBLISHED, caveat, "generated", partial(fresh_trajectory, frames=frames)
    )


def fresh_trajectory(key: PRNGKeyArray, frames: int) -> Float[Array, "frames 2"]:
    """An example of a random class. Its label goes no further."""
    label_key, key = jax.random.split(key)
    return draw_trajectory(key, (jax.random.uniform(label_key) * CLASSES).astype(int), frames=frames)


@partial(jax.jit, static_argnames="frames")
def labelled_trajectories(seed: int, labels: Int[Array, " clips"], frames: int = 32) -> Float[Array, "clips frames 2"]:
    keys = jax.random.split(jax.random.key(seed), len(labels))
    return jax.lax.map(lambda pair: draw_trajectory(*pair, frames=frames), (keys, labels), batch_size=20)


def _generate(name: str, seed: int, count: int, frames: int) -> list[Recording]:
    labels = np.arange(count) % CLASSES
    return _recordings(name, np.asarray(labelled_trajectories(seed, labels, frames)), labels)


def _read(source: str, frames: int) -> list[Recording]:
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
    return _recordings("clip", x, y)


def _recordings(name: str, x: Float[np.ndarray, "clips frames 2"], y: Int[np.ndarray, " clips"]) -> list[Recording]:
    return [clip_recording(f"{name}_{i:05}", x[i], LAYOUT, rate=1.0, label=int(y[i])) for i in range(len(x))]
