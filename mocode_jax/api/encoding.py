"""From files of recordings to files of codes."""

import io
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mocode_jax.api.loading import Place, load
from mocode_jax.configs.loading import absolute_path
from mocode_jax.configs.schema import GROUP_SECONDS
from mocode_jax.data.files.annotations import annotation_kind
from mocode_jax.data.files.arrays import read_stack
from mocode_jax.data.files.reading import find_files, reading, tell
from mocode_jax.data.table import Table, channel_key, listed
from mocode_jax.errors import MocodeError
from mocode_jax.spreadsheets import table_csv
from mocode_jax.trained.clips import ClipModel
from mocode_jax.trained.codes import CodeModel, Encoding
from mocode_jax.trained.model import Model
from mocode_jax.training.storage import write_whole

log = logging.getLogger(__name__)

Files = Place | Sequence[Place]


def encode(
    workdir: Place,
    files: Files,
    out: Place,
    *,
    rate: float | None = None,
    keyframes: bool = False,
    latents: bool = False,
    means: bool = False,
) -> list[Path]:
    """Write `out/<stem>.csv` for each file, and on request `<stem>.latents.npy` and `<stem>.means.npy`."""
    outputs, model = _Outputs(files, out), load(workdir)
    if isinstance(model, ClipModel):
        return outputs.each(lambda path: _embed_clips(model, path))
    coder = _coding(model)

    def results(path: Path) -> Iterator[tuple[str, bytes]]:
        for table, encoding in _encodings(coder, path, rate):
            more = {"keyframe": encoding.keyframes.astype(np.int8)} if keyframes else {}
            yield f"{table.name}.csv", _codes_csv(table, encoding, **more)
            for ending, attribute in [("latents", "latents")] * latents + [("means", "segment_means")] * means:
                np.save(buffer := io.BytesIO(), getattr(encoding, attribute))
                yield f"{table.name}.{ending}.npy", buffer.getvalue()

    return outputs.each(results)


def segment(
    workdir: Place, files: Files, out: Place, groups: int, *, seconds: float = GROUP_SECONDS, rate: float | None = None
) -> list[Path]:
    """Write `out/<stem>.csv` for each file, with each row's activity among `groups`."""
    outputs, model = _Outputs(files, out), _coding(load(workdir))
    grouping = model.grouping(groups, seconds)

    def results(path: Path) -> Iterator[tuple[str, bytes]]:
        for table, encoding in _encodings(model, path, rate):
            yield f"{table.name}.csv", _codes_csv(table, encoding, group=encoding.groups(grouping))

    return outputs.each(results)


class _Outputs:
    """The only files that are ever replaced are earlier results of these commands."""

    def __init__(self, files: Files, out: Place) -> None:
        given = [absolute_path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
        found = (path for place in given for path in find_files(place) if path == place or not annotation_kind(path))
        self._inputs, self._out = list({path.resolve(): path for path in found}.values()), absolute_path(out)
        self._resolved, self._written = {path.resolve() for path in self._inputs}, dict[str, Path]()
        if self._out.is_file():
            raise MocodeError(f"{self._out} is a file. Give a folder as --out.")
        if not self._inputs:
            raise MocodeError("There is no recording to encode. Give files, or a folder that holds some.")
        planned: dict[str, Path] = {}
        for path in self._inputs:
            self._check(f"{path.stem}.csv", path, planned)

    def each(self, results: Callable[[Path], Iterator[tuple[str, bytes]]]) -> list[Path]:
        """A bad file does not hold up the others. All are named at the end."""
        written, problems = [], []
        for path in self._inputs:
            try:
                for name, content in results(path):
                    self._check(name, path, self._written)
                    _check_columns(self._out / name, content)
                    write_whole(self._out / name, content)
                    written.append(self._out / name)
            except MocodeError as error:
                problems.append(str(error))
        if problems:
            done = f"\n{len(written)} files were written to {self._out}." if written else ""
            raise MocodeError("\n".join(problems) + done)
        return written

    def _check(self, name: str, source: Path, taken: dict[str, Path]) -> None:
        target = self._out / name
        if (other := taken.setdefault(name.casefold(), source)) != source:
            raise MocodeError(
                f"{other} and {source} would both be written to {target}. Encode them into different folders."
            )
        if target.resolve() in self._resolved:
            raise MocodeError(f"Writing {target} would overwrite an input. Choose another --out.")
        if target.suffix == ".csv" and target.exists() and annotation_kind(target) != "codes":
            raise MocodeError(f"{target} exists and is not a file of codes. Choose another --out.")


def _check_columns(target: Path, content: bytes) -> None:
    """An earlier result may hold groups, or columns that its owner added."""
    if target.suffix == ".csv" and target.exists():
        with target.open("rb") as file:
            old, new = (set(line.strip().split(b",")) for line in (file.readline(), content[: content.index(b"\n")]))
        if lost := sorted(column.decode(errors="replace") for column in old - new - {b"keyframe"}):
            raise MocodeError(f"Writing {target} would lose its column {listed(lost)}. Choose another --out.")


def _coding(model: Model) -> CodeModel:
    if not isinstance(model, CodeModel):
        raise MocodeError(f"{model.workdir.path} is not a MotionCode run, so it has no codes.")
    return model


def _encodings(model: CodeModel, path: Path, rate: float | None) -> Iterator[tuple[Table, Encoding]]:
    preprocessing = model.summary.preprocessing
    for table in model.read(path, rate):
        encoding, notes = model.encode(table, details=True), []
        if table.times is None and not table.rate:
            notes.append(
                f"it states no rate, and is taken to have the training data's {preprocessing.row_rate:g} Hz (--rate)"
            )
        known = set(map(channel_key, preprocessing.channels))
        if spare := [name for name in table.channels or () if channel_key(name) not in known][
            : len(table.names) - len(preprocessing.used)
        ]:
            notes.append(f"not channels of the model: {listed(spare)}")
        columns = table.used_columns(preprocessing.channels, preprocessing.used)
        if empty := [table.names[i] for i in columns if np.isnan(table.values[:, i]).all()]:
            notes.append(f"never present, so held at their training mean: {listed(empty)}")
        if missing := np.sum(encoding.codes < 0):
            notes.append(f"{missing:,} rows lie in gaps of over {preprocessing.gap:g} s, and get the code -1")
        tell((table.name, note) for note in notes)
        yield table, encoding


def _codes_csv(table: Table, encoding: Encoding, **more: np.ndarray) -> bytes:
    times = table.clock(encoding.model.summary.preprocessing.row_rate)
    columns = {"frame": np.arange(len(table)), "time": times.round(6), "code": encoding.codes, **more}
    buffer = io.BytesIO()
    buffer.write(f"{','.join(columns)}\n".encode())
    pyarrow.csv.write_csv(pa.table(columns), buffer, pyarrow.csv.WriteOptions(include_header=False))
    return buffer.getvalue()


def _embed_clips(model: ClipModel, path: Path) -> Iterator[tuple[str, bytes]]:
    layout = model.summary.layout
    assert layout
    with reading(path):
        stack = path.suffix.lower() in (".npy", ".npz") and read_stack(path, 3 + (layout.joints > 1))
    tables = stack or model.read(path)
    features = {f"feature_{i}": column for i, column in enumerate(model.embed(tables).T)}
    yield f"{path.stem}.csv", table_csv(clip=[table.name for table in tables], **features).encode()
