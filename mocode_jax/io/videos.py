"""The videos that recordings were tracked in. Decoding them takes the extra `video`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed, tell, word_key
from mocode_jax.paths import Place, absolute_path

ENDINGS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
_TRACKED = re.compile(r"(?:.*\.\d{3}_)?(.+?)(dlc.*|deepcut.*|_filtered|\.(analysis|predictions|mp4|avi|mov).*)?")
"""What DeepLabCut and SLEAP make of a video's name."""


class Video(NamedTuple):
    path: Path
    seconds: float
    rate: float
    size: tuple[int, int]

    @classmethod
    def open(cls, path: Path) -> "Video":
        with _decoding(path) as (container, stream):
            rate = float(stream.average_rate or stream.guessed_rate)
            seconds = stream.frames / rate if stream.frames else (container.duration or 0) / 1e6
            return cls(path, seconds, rate, (stream.cctx.width, stream.cctx.height))

    def frames(self, times: Sequence[float]) -> Iterator[Image.Image]:
        """The frame at each of `times`, which ascend and count from the first frame. They stop where it ends."""
        with _decoding(self.path) as (container, stream):
            first, waiting = stream.start_time or 0, list(reversed(times))
            container.seek(first + int(times[0] / stream.time_base), stream=stream)
            for frame in container.decode(stream):
                while waiting and waiting[-1] < float((frame.pts - first) * stream.time_base) + 0.5 / self.rate:
                    waiting.pop()
                    yield frame.to_image()
                if not waiting:
                    return


class VideoFolder:
    def __init__(self, folder: Place) -> None:
        if not find_spec("av"):
            raise MocodeError("Videos need PyAV. Install mocode-jax[video].")
        self._folder, self._files = absolute_path(folder), dict[str, list[Path]]()
        for path in [self._folder] if self._folder.is_file() else sorted(self._folder.rglob("*")):
            if path.suffix.lower() in ENDINGS and not path.name.startswith("."):
                self._files.setdefault(word_key(path.stem), []).append(path)
        if not self._files:
            raise MocodeError(f"{self._folder} holds no video ({', '.join(ENDINGS)}). Give the folder that does.")

    def of(self, tables: Sequence[Table]) -> list[Video | None]:
        """`day1.mp4` belongs to `day1.csv`, and to what a tracker calls its output, such as `day1DLC_resnet50.csv`."""
        found = [self._find(table) for table in tables]
        if not any(found):
            raise MocodeError(
                f"No video in {self._folder} is named like a recording ({listed([t.name for t in tables], 3)}). "
                "Rename them."
            )
        tell((t.name, f"no video in {self._folder.name}") for t, x in zip(tables, found, strict=True) if not x)
        return [Video.open(path) if path else None for path in found]

    def _find(self, table: Table) -> Path | None:
        stem = word_key(table.file.stem if table.file else table.name)
        keys = word_key(table.name), stem, _TRACKED.fullmatch(stem)[1]  # type: ignore[index]
        paths = next((self._files[key] for key in keys if key in self._files), [])
        if len({path.parent for path in paths}) > 1:
            if not (near := [x for x in paths if table.file and x.parent.name == table.file.parent.name]):
                raise MocodeError(f"The video of {table.name} could be any of {listed(paths, 3)}. Keep one.")
            paths = near
        return min(paths, key=lambda path: ENDINGS.index(path.suffix.lower()), default=None)


@contextmanager
def _decoding(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        # As a file object and with no protocol, so that a playlist in disguise opens nothing else.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            yield container, container.streams.video[0]
    except (av.FFmpegError, IndexError, TypeError) as error:
        raise MocodeError(f"{path} cannot be decoded as video ({error}). Copy it again, or remove it.") from None
