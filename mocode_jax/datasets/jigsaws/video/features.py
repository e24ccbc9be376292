"""Each frame's features, computed once and kept."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import jax
import msgspec
import numpy as np
from etils import epath
from jaxtyping import Array, Float

from mocode_jax.data.dataset import Dataset, Preparation
from mocode_jax.data.recording import Recording
from mocode_jax.datasets.downloads import cache_root
from mocode_jax.datasets.jigsaws.video.frames import decode_frames, frame_rate
from mocode_jax.datasets.jigsaws.video.preprocessor import read_preprocessor
from mocode_jax.datasets.jigsaws.video.weights import WEIGHTS, read_vit
from mocode_jax.io.storage import read_arrays, read_derived, write_arrays
from mocode_jax.io.table import Table
from mocode_jax.models.base import Tree
from mocode_jax.models.chunks import padded
from mocode_jax.nn.vit import ViT
from mocode_jax.ops.precision import full_precision

log = logging.getLogger(__name__)

FRAMES_PER_CALL = 16


class VitFeatures:
    """They are filed under hashes of the weights, their preprocessor and the video, so they are never stale."""

    def __init__(self, weights: epath.Path, cache: str) -> None:
        self._weights = weights
        self._preprocessor = read_preprocessor(self._weights)
        digest = hashlib.sha256((self._weights / WEIGHTS).read_bytes())
        digest.update(msgspec.json.encode(self._preprocessor) if self._preprocessor else b"")
        self._folder = epath.Path(cache_root(cache) / "video_features" / digest.hexdigest()[:32])

    def __call__(self, place: Path, content: bytes) -> Float[np.ndarray, "time width"]:
        file = self._folder / f"{hashlib.sha256(content).hexdigest()[:32]}.npz"
        if not (stored := read_derived(file, read_arrays)):
            log.info("Computing the features of %s", place.name)
            vit, params = self._network
            frames, parts = decode_frames(place, content, vit.size, self._preprocessor), []
            while images := list(islice(frames, FRAMES_PER_CALL)):
                parts.append(np.asarray(_apply(vit, params, padded(np.stack(images), FRAMES_PER_CALL)))[: len(images)])
            write_arrays(file, **(stored := {"features": np.concatenate(parts)}))
        return stored["features"]

    @cached_property
    def _network(self) -> tuple[ViT, Tree]:
        vit, params = read_vit(self._weights, self._preprocessor)
        return vit, jax.device_put(params)


def with_video(kinematics: Dataset, videos: Iterable[tuple[str, Path, bytes]], features: VitFeatures) -> Dataset:
    """The same trials, with features as their values and the kinematics as their targets."""
    trials, digests = {trial.name.lower(): trial for trial in (*kinematics.train, *kinematics.held_out)}, {}
    for name, place, content in videos:
        if name in trials:
            trials[name] = _paired(trials[name], features(place, content))
            digests[name] = hashlib.sha256(content).digest()
    train, held_out = ([trials[x.name.lower()] for x in part] for part in (kinematics.train, kinematics.held_out))
    filmed = hashlib.sha256(b"".join(digests[trial.name.lower()] for trial in train)).hexdigest()
    identity, own = kinematics.identity + filmed, kinematics.preparation
    preparation = Preparation(targets=own.inputs or own.targets)
    return replace(kinematics, train=train, held_out=held_out, identity=identity, preparation=preparation)


def video_table(path: Path, features: VitFeatures) -> Table:
    values = features(path, content := path.read_bytes())
    return Table(path.stem, values, _names(values), rate=frame_rate(content), file=path)


def _paired(trial: Recording, features: Float[np.ndarray, "frames width"]) -> Recording:
    """The two start together. Video past the kinematics is dropped, and frames without video are missing."""
    if (short := len(trial) - len(features)) > 0:
        log.warning("%s: the video ends %d frames before the kinematics. Those are not scored", trial.name, short)
    values, valid = padded(features[: len(trial)], len(trial)), trial.valid & (np.arange(len(trial)) < len(features))
    return replace(trial, values=values, valid=valid, channels=_names(features), targets=trial.values)


def _names(features: Float[np.ndarray, "frames width"]) -> tuple[str, ...]:
    return tuple(f"feature_{i}" for i in range(features.shape[1]))


@partial(jax.jit, static_argnums=0)
@full_precision
def _apply(vit: ViT, params: Tree, images: Array) -> Array:
    return vit.apply({"params": params}, images)  # type: ignore[return-value]
