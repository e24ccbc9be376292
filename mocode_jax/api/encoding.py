"""From files of recordings to files of codes or labels."""

import io
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mocode_jax.api.outputs import Files, Outputs, Written
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.inference.classifier import read_classifier
from mocode_jax.inference.codes import CodeModel, Encoding
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.loading import load
from mocode_jax.inference.model import Model, likeliest
from mocode_jax.io.arrays import read_stack
from mocode_jax.io.reading import reading
from mocode_jax.io.spreadsheets import as_cell, table_csv
from mocode_jax.io.table import Table, channel_key, listed, tell
from mocode_jax.paths import Place

log = logging.getLogger(__name__)

ARRAYS = {"latents": "latents", "means": "segment_means"}
"""The attribute of an `Encoding` that `<stem>.<key>.npy` holds."""


def encode(
    workdir: Place,
    files: Files,
    out: Place,
    *,
    rate: float | None = None,
    keyframes: bool = False,
    latents: bool = False,
    means: bool = False,
    force: bool = False,
    unfinished: bool = False,
) -> Written:
    """Write `out/<stem>.csv` for each file, and on request `<stem>.latents.npy` and `<stem>.means.npy`.

    `force` takes files with other units or a faulty sensor too, and `unfinished` a run that is still training.
    """
    outputs, model = Outputs(files, out), load_finished(workdir, unfinished)
    if model.config.data.clips:
        return outputs.each(lambda path: _embed_clips(model, path))
    coder, wanted = coding(model), ["latents"] * latents + ["means"] * means

    def results(path: Path) -> Iterator[tuple[str, bytes]]:
        for table, encoding in encodings(coder, path, rate, force):
            more = {"keyframe": encoding.keyframes.astype(np.int8)} if keyframes else {}
            yield f"{table.name}.csv", codes_csv(table, encoding, **more)
            yield from arrays(table, encoding, wanted, outputs)

    return outputs.each(results)


def predict(
    workdir: Place,
    files: Files,
    out: Place,
    *,
    rate: float | None = None,
    force: bool = False,
    unfinished: bool = False,
) -> Written:
    """Write `out/<stem>.csv` for each file, with each row's label by the classifier of the last `probe`."""
    outputs, model = Outputs(files, out), load_finished(workdir, unfinished)
    classifier = read_classifier(model)
    names = np.array([*classifier.classes, ""], object)

    def of_clips(path: Path) -> Iterator[tuple[str, bytes]]:
        tables = _clips(model, path)
        found = model.probabilities(tables, classifier)
        columns = {"label": names[likeliest(found)], "probability": found.max(1).round(4)}
        yield f"{path.stem}.csv", table_csv(clip=[table.name for table in tables], **columns).encode()

    def of_rows(path: Path) -> Iterator[tuple[str, bytes]]:
        assert isinstance(model, FrameModel)
        for table, recording in _recordings(model, path, rate, force):
            found = model.probabilities(recording, classifier)
            labels = text_column(classifier.classes, likeliest(found))
            yield (
                f"{table.name}.csv",
                _rows_csv(model, table, label=labels, probability=pa.array(found.max(1).round(4), from_pandas=True)),
            )

    return outputs.each(of_clips if model.config.data.clips else of_rows)


def load_finished(workdir: Place, unfinished: bool) -> Model:
    if not (model := load(workdir)).finished and not unfinished:
        raise MocodeError(
            f"{model.workdir.path} is unfinished, at step {model.step:,} of {model.config.train.steps:,}, so its codes "
            "would change. Run its training command again, or add --unfinished."
        )
    return model


def coding(model: Model) -> CodeModel:
    if not model.coder:
        raise MocodeError(f"{model.workdir.path} has model.name={model.config.model.name}, which has no codes.")
    return model.coder


def arrays(table: Table, encoding: Encoding, wanted: Sequence[str], outputs: Outputs) -> Iterator[tuple[str, bytes]]:
    """Those of an earlier run are renewed unasked, so that they always match the codes beside them."""
    for ending, attribute in ARRAYS.items():
        if outputs.has(name := f"{table.name}.{ending}.npy") or ending in wanted:
            np.save(buffer := io.BytesIO(), getattr(encoding, attribute))
            yield name, buffer.getvalue()


def encodings(model: CodeModel, path: Path, rate: float | None, force: bool) -> Iterator[tuple[Table, Encoding]]:
    return ((table, Encoding(model, recording)) for table, recording in _recordings(model, path, rate, force))


def _recordings(model: FrameModel, path: Path, rate: float | None, force: bool) -> Iterator[tuple[Table, Recording]]:
    preprocessing = model.stats.preprocessing
    for table in model.read(path, rate):
        recording, notes = model.prepare(table, force=force), []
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
        if glitches := preprocessing.glitched(table):
            notes.append(f"some values of {listed(glitches)} are far outside their range in training")
        if missing := np.sum(~recording.by_row(recording.valid)):
            notes.append(
                f"{missing:,} rows lie in gaps of over {preprocessing.gap:g} s, and get the code -1 and no label"
            )
        tell((table.name, note) for note in notes)
        yield table, recording


def codes_csv(table: Table, encoding: Encoding, **more: Any) -> bytes:
    return _rows_csv(encoding.model, table, code=encoding.codes, **more)


def text_column(names: Sequence[str], indices: np.ndarray) -> pa.Array:
    """Empty where the index is −1."""
    return pa.array([*map(as_cell, names), None]).take(indices % (len(names) + 1))


def _rows_csv(model: Model, table: Table, **more: Any) -> bytes:
    columns = {"frame": np.arange(len(table)), "time": table.clock(model.stats.preprocessing.row_rate).round(6), **more}
    buffer = io.BytesIO()
    buffer.write(f"{','.join(columns)}\n".encode())
    pyarrow.csv.write_csv(pa.table(columns), buffer, pyarrow.csv.WriteOptions(include_header=False))
    return buffer.getvalue()


def _clips(model: Model, path: Path) -> list[Table]:
    with reading(path):
        stack = path.suffix.lower() in (".npy", ".npz") and read_stack(path, 3 + (model.stats.clip_layout.joints > 1))
    return stack or model.read(path)


def _embed_clips(model: Model, path: Path) -> Iterator[tuple[str, bytes]]:
    tables = _clips(model, path)
    features = {f"feature_{i}": column for i, column in enumerate(model.embed(tables).T)}
    yield f"{path.stem}.csv", table_csv(clip=[table.name for table in tables], **features).encode()
