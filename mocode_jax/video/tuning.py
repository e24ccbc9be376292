"""Tuning the ViT on one fold's training trials. It is a run like any other, in the fold's `vit/`."""

import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, UInt8

from mocode_jax.batch import Batch
from mocode_jax.configs.numbers import Numbers, with_numbers
from mocode_jax.configs.schema import Config, JigsawsConfig, TrainConfig
from mocode_jax.data.jigsaws import trial_of, videos
from mocode_jax.data.recording import Dataset, Recording
from mocode_jax.data.summary import Normalization, summarize
from mocode_jax.errors import MocodeError
from mocode_jax.models.axis import Axis
from mocode_jax.models.method import Metrics, Tree
from mocode_jax.models.vit import Regression, ViT
from mocode_jax.training import hosts, loop
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.devices import Devices
from mocode_jax.training.step import State, first_state, make_optimizer, train_step
from mocode_jax.training.workdir import Workdir
from mocode_jax.video.frames import decode_frames
from mocode_jax.video.preprocessor import Preprocessor, read_preprocessor, write_preprocessor
from mocode_jax.video.weights import WEIGHTS, find_weights, read_vit, write_vit

log = logging.getLogger(__name__)


class Tuning:
    """The loop's `Trainable`: frames drawn at random, with their kinematics as targets."""

    def __init__(
        self,
        config: Config,
        vit: ViT,
        params: Tree,
        images: Sequence[UInt8[np.ndarray, "size size 3"]],
        targets: Float[np.ndarray, "frames outputs"],
    ) -> None:
        self._config, self._params, self._images, self._targets = config, params, images, targets
        self._method = Regression(vit.clone(dtype=jnp.dtype(config.train.dtype)))

    def start(self, seed: int) -> State:
        head = self._method.start(self.batch(seed, 0, slice(1)), jax.random.key(seed))
        return first_state(head._replace(params={**head.params, "vit": self._params}), self._config.train)

    def batch(self, seed: int, step: int, share: slice) -> Batch:
        size = self._config.train.batch
        drawn = np.random.default_rng([seed, step]).integers(len(self._images), size=size)[share]
        images, places = (
            np.stack([self._images[i].reshape(1, -1) for i in drawn]),
            np.arange(size, dtype=np.int32)[share],
        )
        return Batch(images, np.ones(images.shape[:2], bool), np.zeros_like(places), places, self._targets[drawn, None])

    def step(self, state: State, batch: Batch, numbers: Numbers, axis: Axis) -> tuple[State, Metrics]:
        config = with_numbers(self._config, numbers)
        return train_step(self._method, make_optimizer(config.train), jax.random.key(config.seed), state, batch, axis)


def tune(kinematics: Dataset, config: Config, workdir: Workdir) -> None:
    """Leaves the weights in `vit/tuned`, and continues or does nothing if it has been called before."""
    assert isinstance(config.data, JigsawsConfig)
    video, directory = config.data.video, Workdir(workdir.vit)
    train = TrainConfig(
        steps=max(1, video.steps),
        batch=video.batch,
        frames=1,
        learning_rate=video.learning_rate,
        dtype=config.train.dtype,
        log_every=config.train.log_every,
    )
    own, summary = Config(seed=config.seed, data=config.data, train=train), summarize(kinematics)
    directory.check_config(own)
    directory.check_data(summary)
    tuned, begun = (directory.tuned / WEIGHTS).exists(), directory.trained_on() is not None
    if tuned and workdir.trained_on():  # one process may ask alone, to probe the run
        return
    tuned, begun = hosts.from_writer(np.array([tuned, begun]))
    if tuned:
        return
    published = find_weights(video.weights, with_preprocessor=not begun)
    preprocessor = read_preprocessor(directory.path if begun else published)  # a run keeps the one that it began with
    vit, params = read_vit(published, preprocessor)
    with directory.claim(own, summary) if hosts.is_writer() else nullcontext():
        if hosts.is_writer() and not begun:
            write_preprocessor(directory.path, preprocessor)
        if video.steps:
            images, targets = _examples(
                videos(config.data).files(), kinematics.train, summary.inputs, vit.size, preprocessor, video.frames
            )
            log.info("%s: tuning the ViT on %s frames", directory.path, f"{len(images):,}")
            (failure,) = loop.run(
                Tuning(own, vit, params, images, targets), [loop.Trial(own, directory)], Devices(video.batch)
            )
            if failure:
                raise MocodeError(f"{failure} Try a lower data.video.learning_rate, in another --workdir.")
        if hosts.is_writer():
            with open_checkpoints(directory.checkpoints) as checkpoints:
                params = found[1].params["vit"] if (found := checkpoints.variables()) else params
            write_vit(directory.tuned, vit, params, preprocessor)
            directory.checkpoints.rmtree()  # six times the size of the weights
    hosts.wait_for_all()


def _examples(
    files: Iterable[tuple[Path, bytes]],
    trials: Sequence[Recording],
    normalize: Normalization,
    size: int,
    preprocessor: Preprocessor | None,
    most: int,
) -> tuple[list[UInt8[np.ndarray, "size size 3"]], Float[np.ndarray, "frames outputs"]]:
    by_name, stride = {trial.name.lower(): trial for trial in trials}, math.ceil(sum(map(len, trials)) / most)
    pairs = [
        pair
        for place, content in files
        if (trial := by_name.get(trial_of(place)))
        for pair in zip(
            decode_frames(place, content, size, preprocessor, stride), normalize(trial.values[::stride]), strict=False
        )
    ]
    return [image for image, _ in pairs], np.stack([target for _, target in pairs])
