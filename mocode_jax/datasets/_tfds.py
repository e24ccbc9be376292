"""Preparing a dataset with TFDS on first use. TensorFlow is not needed."""

import contextlib
import io
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from filelock import FileLock

from mocode_jax.datasets.downloads import cache_root
from mocode_jax.errors import MocodeError
from mocode_jax.io.download import Download
from mocode_jax.io.failures import naming

log = logging.getLogger(__name__)


class DownloadBuilder(tfds.core.GeneratorBasedBuilder):
    """A builder of the user's own download, with one split, `full`: protocols are applied on loading."""

    PATTERN: ClassVar[re.Pattern[str]]
    """Matches the names of the dataset's files. Its named groups become integer features."""
    EXAMPLE: ClassVar[str]
    """One such name."""
    ARCHIVES: ClassVar[re.Pattern[str]]
    """Matches the names of the archives that it is distributed in."""

    def __init__(self, *, source: Path | None = None, **options: Any) -> None:
        """`source` may be an archive, which TFDS's `manual_dir` may not. Without it, that is used."""
        super().__init__(**options)
        self._source = source

    def _example(self, content: bytes) -> dict[str, Any]:
        """The features of one file, apart from those in its name."""
        raise NotImplementedError

    def _describe(self, description: str, **features: Any) -> tfds.core.DatasetInfo:
        named = {"name": tfds.features.Text(), **dict.fromkeys(self.PATTERN.groupindex, np.int32)}
        every = tfds.features.FeaturesDict({**named, **features})
        return tfds.core.DatasetInfo(builder=self, description=description, features=every)

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[str, dict[str, Any]]]]:
        return {
            "full": self._generate_examples(
                Download(self._source or Path(dl_manager.manual_dir), self.PATTERN, self.ARCHIVES)
            )
        }

    def _generate_examples(self, source: Download) -> Iterator[tuple[str, dict[str, Any]]]:
        name = None
        for place, content in source.files():
            name = self.PATTERN.fullmatch(place.name)
            assert name
            numbers = {key: int(number) for key, number in name.groupdict().items()}
            try:
                yield name[0], {"name": Path(name[0]).stem, **numbers, **self._example(content)}
            except MocodeError as error:
                raise MocodeError(f"{name[0]} in {source.path}: {error}") from None
        if name is None:
            raise self._nothing_in(source)

    def _nothing_in(self, source: Download) -> MocodeError:
        return MocodeError(
            f"{source.path} holds no file named like {self.EXAMPLE}. "
            "Set data.source to the archive or folder that holds them. Unpack an archive that holds archives."
        )

    @classmethod
    def examples(cls, source: str, cache: str) -> Sequence[dict[str, Any]]:
        """The examples in `source`. Prepared data is filed under a hash of the source, so it is never stale."""
        if not source:
            raise MocodeError(
                f"data.source is not set. {cls.MANUAL_DOWNLOAD_INSTRUCTIONS} "
                "Then add data.source=PATH, giving the archive or its folder."
            )
        files = Download(Path(source), cls.PATTERN, cls.ARCHIVES)
        directory = cache_root(cache) / files.fingerprint()[:32]
        with naming(directory, "created"):
            directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".lock"):  # the jobs of a sweep may all arrive at once
            builder = cls(source=files.path, data_dir=directory, file_format="array_record")
            if not builder.is_prepared():
                log.info("Preparing %s in %s", source, directory)
                tfds.disable_progress_bar()
                download = tfds.download.DownloadConfig(try_download_gcs=False)
                with contextlib.redirect_stdout(io.StringIO()), naming(directory, "prepared"):
                    builder.download_and_prepare(download_config=download)
        return builder.as_data_source(split="full")
