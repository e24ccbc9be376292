"""Fitting the network that a dataset passes through, such as a ViT for video. It is a run like any other."""

from contextlib import nullcontext

import numpy as np
from msgspec.structs import replace

from mocode_jax.config import Config, convert
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets.loading import load_dataset
from mocode_jax.errors import MocodeError
from mocode_jax.training import hosts, loop
from mocode_jax.training.checkpoints import newest_variables
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.workdir import Workdir


def pretrain(config: Config, workdir: Workdir) -> None:
    """Continues, or does nothing, if it has been called before."""
    if not (job := config.data.pretraining(config.train)):
        return
    directory, trained = Workdir(workdir.path / job.name), workdir.trained_on()
    own = replace(
        convert({"seed": config.seed, "data.name": config.data.name}, job.name), data=config.data, train=job.train
    )
    dataset = load_dataset(config.data, config.train.frames, trained.preparation if trained else None)
    directory.check_config(own)
    directory.check_data(stats := dataset_stats(dataset))
    done, begun = hosts.from_writer(np.array([job.is_done(directory.path), directory.trained_on() is not None]))
    if done:
        return
    with directory.claim(own, stats) if hosts.is_writer() else nullcontext():
        method, params = job.open(directory.path, begun=begun, writer=hosts.is_writer())
        if examples := job.examples(dataset, stats):
            trial = loop.Trial(own, directory, lambda fresh: fresh._replace(params=fresh.params | params))
            if failure := loop.run(Experiment(own, lambda _: method, examples), [trial], Devices(own.train.batch))[0]:
                raise MocodeError(f"{directory.path}: {failure} Try a lower learning rate, in another --workdir.")
        if hosts.is_writer():
            job.finish(directory.path, newest_variables(directory)[1].params if examples else params)
            directory.checkpoints.rmtree(missing_ok=True)  # six times the size of the weights
    hosts.wait_for_all()
