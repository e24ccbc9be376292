"""A user's own files, as long recordings or as clips."""

from typing import Annotated, Any

from mocode_jax.data import format_1
from mocode_jax.data.twins import without_unfiltered
from mocode_jax.datasets.base import Corpus, Request
from mocode_jax.datasets.custom import CustomClipsConfig, CustomRecordingsConfig
from mocode_jax.settings.fields import DataPath, Role
from mocode_jax.settings.registry import register_dataset


@register_dataset("recordings")
class RecordingsConfig(CustomRecordingsConfig, frozen=True):
    source: DataPath = ""
    labels: Annotated[DataPath, Role.LABELS] = ""
    table: Annotated[DataPath, Role.LABELS] = ""

    def read(self, request: Request) -> Corpus:
        return _read(self, request)


@register_dataset("clips")
class ClipsConfig(CustomClipsConfig, frozen=True):
    source: DataPath = ""
    table: Annotated[DataPath, Role.LABELS] = ""

    def read(self, request: Request) -> Corpus:
        return _read(self, request)


def _read(config: Any, request: Request) -> Corpus:
    from mocode_jax.datasets.folder.reading import read_source  # pandas is slow to import

    if request.fitted and not request.fitted.members:
        return Corpus(read_source(config, request.hints, skipped=format_1.never_read))
    known = {member.name for member in request.fitted.members} if request.fitted else ()
    tables = read_source(config, request.hints, strict=not known or request.purpose == "train")
    return Corpus(without_unfiltered(tables, known))
