"""Each frame's features, computed once and kept."""

import hashlib
import logging
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import jax
import msgspec
import numpy as np
from etils import epath
from jaxtyping import Array, Float

from mocode_jax.configs.schema import Config, JigsawsConfig
from mocode_jax.data.jigsaws import trial_of, videos
from mocode_jax.data.prepared import cache_root
from mocode_jax.data.recording import Dataset, Recording
from mocode_jax.data.summary import Preparation
from mocode_jax.data.table import Table
from mocode_jax.models.chunks import padded
from mocode_jax.models.method import Tree
from mocode_jax.models.vit import ViT
from mocode_jax.ops.precision import full_precision
from mocode_jax.training.storage import read_arrays, read_derived, write_arrays
from mocode_jax.training.workdir import Workdir
from mocode_jax.video.frames import decode_frames, frame_rate
from mocode_jax.video.preprocessor import read_preprocessor
from mocode_jax.video.tuning import tune
from mocode_jax.video.weights import WEIGHTS, read_vit

log = logging.getLogger(__name__)

FRAMES_PER_CALL = 16


class Features:
    """They are filed under hashes of the weights, their preprocessor and the video, so they are never stale."""

    def __init__(self, workdir: Workdir, cache: str) -> None:
        self._weights = Workdir(workdir.vit).tuned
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
                parts.append(
                    np.asarray(_apply(vit, params, padded(np.stack(images), 0, FRAMES_PER_CALL)))[: len(images)]
                )
            write_arrays(file, **(stored := {"features": np.concatenate(parts)}))
        return stored["features"]

    @cached_property
    def _network(self) -> tuple[ViT, Tree]:
        vit, params = read_vit(self._weights, self._preprocessor)
        return vit, jax.device_put(params)


def with_video(kinematics: Dataset, config: Config, workdir: Workdir) -> Dataset:
    """The same trials, with features as their values and the kinematics as their targets."""
    assert isinstance(config.data, JigsawsConfig)
    assert kinematics.preparation
    tune(kinematics, config, workdir)
    trials = {trial.name.lower(): trial for trial in (*kinematics.train, *kinematics.held_out)}
    features, digests = Features(workdir, config.data.cache), {}
    for place, content in videos(config.data).files():
        if (name := trial_of(place)) in trials:
            trials[name], digests[name] = (
                _paired(trials[name], features(place, content)),
                hashlib.sha256(content).digest(),
            )
    train, held_out = (
        [trials[trial.name.lower()] for trial in part] for part in (kinematics.train, kinematics.held_out)
    )
    identity = (
        kinematics.identity + hashlib.sha256(b"".join(digests[trial.name.lower()] for trial in train)).hexdigest()
    )
    preparation = Preparation(targets=kinematics.preparation.inputs)
    return replace(kinematics, train=train, held_out=held_out, identity=identity, preparation=preparation)


def video_table(path: Path, workdir: Workdir) -> Table:
    content = path.read_bytes()
    features = Features(workdir, getattr(workdir.config().data, "cache", ""))(path, content)
    return Table(path.stem, features, _names(features), rate=frame_rate(content), file=path)


def _paired(trial: Recording, features: Float[np.ndarray, "frames width"]) -> Recording:
    """The two start together. Video past the kinematics is dropped, and frames without video are missing."""
    if (short := len(trial) - len(features)) > 0:
        log.warning("%s: the video ends %d frames before the kinematics. Those are not scored", trial.name, short)
    values, valid = padded(features[: len(trial)], 0, len(trial)), trial.valid & (np.arange(len(trial)) < len(features))
    return replace(trial, values=values, valid=valid, channels=_names(features), targets=trial.values)


def _names(features: Float[np.ndarray, "frames width"]) -> tuple[str, ...]:
    return tuple(f"feature_{i}" for i in range(features.shape[1]))


@partial(jax.jit, static_argnums=0)
@full_precision
def _apply(vit: ViT, params: Tree, images: Array) -> Array:
    return vit.apply({"params": params}, images)  # type: ignore[return-value]
