"""The data of a run, loaded the same way every time."""

from mocode_jax.configs.schema import Config, JigsawsConfig
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import Summary, summarize
from mocode_jax.training.workdir import Workdir


def open_data(config: Config, workdir: Workdir, *, scoring: bool = False) -> tuple[Dataset, Summary]:
    """A run that has begun keeps the preprocessing and normalisation that it began with."""
    trained = workdir.trained_on()
    dataset = load_dataset(config, trained.preparation if trained else None, scoring=scoring)
    if isinstance(config.data, JigsawsConfig) and config.data.inputs == "video":
        from mocode_jax.video.features import with_video

        dataset = with_video(dataset, config, workdir)
    summary = summarize(dataset, config.model.supervision)
    workdir.check_data(summary)
    return dataset, trained or summary


def data_of_run(config: Config, workdir: Workdir) -> Dataset:
    return open_data(config, workdir, scoring=True)[0]
