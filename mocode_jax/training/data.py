"""The data of a run, loaded the same way every time."""

from mocode_jax.configs.schema import Config, JigsawsConfig
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.recording import Dataset, Purpose
from mocode_jax.data.summary import Summary, summarize, with_checks
from mocode_jax.training.workdir import Workdir


def open_data(config: Config, workdir: Workdir, purpose: Purpose = "train") -> tuple[Dataset, Summary]:
    """A run that has begun keeps the preprocessing and normalisation that it began with."""
    trained = workdir.trained_on()
    dataset = load_dataset(config, trained.preparation if trained else None, purpose)
    if isinstance(config.data, JigsawsConfig) and config.data.inputs == "video":
        from mocode_jax.video.features import with_video

        dataset = with_video(dataset, config, workdir)
    summary = summarize(dataset, config.model.supervision)
    workdir.check_data(summary)
    return dataset, trained or with_checks(summary, dataset.train)


def data_of_run(config: Config, workdir: Workdir, purpose: Purpose = "score") -> Dataset:
    return open_data(config, workdir, purpose)[0]
