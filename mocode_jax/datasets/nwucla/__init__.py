"""NW-UCLA (Wang, Nie, Xia, Wu and Zhu, 2014)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mocode_jax.data.dataset import Preparation
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.recording import KINECT_TORSO, Layout
from mocode_jax.data.splits import Split
from mocode_jax.datasets.base import Benchmark, Corpus, Request
from mocode_jax.datasets.downloads import DownloadConfig, clips_identity, completeness
from mocode_jax.io.table import Table
from mocode_jax.settings.registry import register_dataset

LAYOUT = Layout(bodies=1, joints=20, axes=3, torso=KINECT_TORSO)
CLASSES = (
    "pick up with one hand",
    "pick up with two hands",
    "drop trash",
    "walk around",
    "sit down",
    "stand up",
    "donning",
    "doffing",
    "throw",
    "carry",
)
PUBLISHED = {"MCAE-MP, linear": {"accuracy": 83.6}, "MCAE-MP, 1-NN": {"accuracy": 79.1}}
CAVEAT = (
    "Published scores are on view 3, its copies of training clips included, at the checkpoint that scored best there."
)


@register_dataset("nwucla")
class NwuclaConfig(DownloadConfig, frozen=True):
    clips: ClassVar[bool] = True

    def read(self, request: Request) -> Corpus:
        """The test split holds out view 3. The validation split holds out view 2 and trains on view 1."""
        from mocode_jax.datasets.nwucla.builder import Nwucla  # TFDS is slow to import

        tables = sorted(map(_table, Nwucla.examples(self.source, self.cache)), key=lambda table: table.name.lower())
        splits = Split.where(tables, "view", [3]), Split.where(tables, "view", [2])
        caveat = completeness(self.source, len(tables), 1484) + CAVEAT
        return Corpus(tables, Benchmark((), CLASSES, splits, PUBLISHED, caveat, clips_identity))

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        return Preparation(clips=ClipPreprocessing.published(LAYOUT))


def _table(x: dict[str, Any]) -> Table:
    attributes = {"subject": int(x["subject"]), "view": int(x["view"]), "label": CLASSES[x["label"]]}
    return Table(x["name"].decode(), x["values"], attributes=attributes)
