"""Preparing a dataset with TFDS on first use. TensorFlow is not needed."""

import contextlib
import io
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from filelock import FileLock

from mocode_jax.data.source import Source
from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)


class SourceBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    """A builder of the user's own download, with one split, `full`: protocols are applied on loading."""

    PATTERN: ClassVar[Any]
    """Matches the names of the dataset's files."""
    EXAMPLE: ClassVar[str]
    """One such name."""

    def _example(self, name: str, content: bytes) -> dict[str, Any]:
        raise NotImplementedError

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[str, dict[str, Any]]]]:
        return {"full": self._generate_examples(Source(Path(dl_manager.manual_dir), self.PATTERN))}

    def _generate_examples(self, source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
        name = None
        for name, content in source.files():
            try:
                yield name, self._example(name, content)
            except MocodeError as error:
                raise MocodeError(f"{name} in {source.path}: {error}") from None
        if name is None:
            raise MocodeError(
                f"{source.path} holds no file named like {self.EXAMPLE}. "
                "Set data.source to the downloaded archive, or to the folder that it unpacks to."
            )


def prepare(builder_class: type[SourceBuilder], source: str, cache: str) -> Sequence[dict[str, Any]]:
    """The examples in `source`. Prepared data is filed under a hash of the source, so it is never stale."""
    if not source:
        raise MocodeError(
            f"data.source is not set. {builder_class.MANUAL_DOWNLOAD_INSTRUCTIONS} "
            "Then add data.source=PATH, giving the archive or its folder."
        )
    files = Source(Path(source), builder_class.PATTERN)
    root = Path(cache or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser() / "mocode_jax"
    directory = root / files.fingerprint()[:32]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):  # the jobs of a sweep may all arrive at once
        builder = builder_class(data_dir=directory, file_format="array_record")
        if not builder.is_prepared():
            log.info("Preparing %s in %s", source, directory)
            tfds.disable_progress_bar()
            download = tfds.download.DownloadConfig(manual_dir=source, try_download_gcs=False)
            with contextlib.redirect_stdout(io.StringIO()):
                builder.download_and_prepare(download_config=download)
    return builder.as_data_source(split="full")
