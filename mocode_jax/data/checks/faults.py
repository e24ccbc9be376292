"""Refusing a recording that would get codes without meaning."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from mocode_jax.data.checks.keypoints import body_fault
from mocode_jax.data.checks.levels import odd_gyroscopes
from mocode_jax.data.checks.sensors import SensorReference
from mocode_jax.data.preprocessing.bodies import Bodies
from mocode_jax.data.preprocessing.glitches import plausible_range
from mocode_jax.data.preprocessing.parts import Rows
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed

SAMPLE_ROWS, FOLDS = 2000, 4
OUTSIDE, WIDER = 0.35, 15.0
"""A channel is refused if this share of it is outside its limits, or its range is this many times the usual."""


def fit_reference(recordings: Sequence[Recording], preprocessing: Preprocessing) -> SensorReference | None:
    parts = [part for part in preprocessing.parts for _ in part.names(preprocessing.channels)]
    return SensorReference.fit(recordings, [i for i, part in enumerate(parts) if not isinstance(part, Bodies)])


@ThreadpoolController().wrap(limits=1, user_api="blas")  # its idle threads would spin beside the network's
def prepare_checked(
    table: Table, preprocessing: Preprocessing, reference: SensorReference | None
) -> tuple[Recording, str]:
    """The table as a recording, and what is wrong with it if anything is.

    In a faulty one, a channel that is often outside its training range has no glitches there but another range.
    """
    rows, limits = _sample(table, preprocessing), dict(preprocessing.limits)
    outside = preprocessing.glitches(rows) & np.isfinite(rows)
    beyond = [i for i in limits if len(np.unique(rows[outside[:, i], i])) > max(9, len(rows) / 50)]
    for i in beyond:
        low, high = plausible_range(rows[:, i])
        limits[i] = min(low, limits[i][0]), max(high, limits[i][1])
    recording = replace(preprocessing, limits=limits)(table)
    if fault := _body_fault(table, preprocessing) or (reference.fault(recording) if reference else ""):
        return recording, fault
    widened = {i: np.ptp(limits[i]) / np.ptp(preprocessing.limits[i]) for i in beyond}
    if far := [i for i in beyond if outside[:, i].mean() > OUTSIDE or widened[i] > WIDER]:
        if reference and reference.is_still(recording):  # in a posture that training never saw
            return recording, ""
        names, (low, high) = [preprocessing.channels[i] for i in far], preprocessing.limits[far[0]]
        return recording, (
            f"{listed(names)} may be in other units: {outside[:, far[0]].mean():.0%} of {names[0]} lies outside "
            f"{low:.3g} to {high:.3g}, which is several times its range in training"
        )
    return preprocessing(table) if beyond else recording, ""


def check_training(tables: Sequence[Table], recordings: Sequence[Recording], preprocessing: Preprocessing) -> None:
    """Compare each recording with the others, a quarter at a time."""
    faults = {}
    for fold in range(FOLDS):
        others = [recording for i, recording in enumerate(recordings) if i % FOLDS != fold]
        reference = fit_reference(others, preprocessing) if others else None
        if reference and len(others) < 3:  # one or two recordings may simply be of another activity
            reference = replace(reference, levels=[], magnitudes=None, gaussians=None)
        for table, recording in zip(tables[fold::FOLDS], recordings[fold::FOLDS], strict=True):
            fault = _body_fault(table, preprocessing)
            if fault := fault or (reference.fault(recording) if reference else ""):
                faults[str(table)] = fault
    _refuse(faults or {str(tables[i]): fault for i, fault in odd_gyroscopes(recordings).items()})


def check_new(tables: Sequence[Table], train: Sequence[Recording], preprocessing: Preprocessing) -> None:
    """Compare tables with the ranges that `preprocessing` was fitted to, and with the recordings of `train`."""
    reference = fit_reference(train, preprocessing) if train else None
    _refuse({str(table): fault for table in tables if (fault := prepare_checked(table, preprocessing, reference)[1])})


def _refuse(faults: dict[str, str]) -> None:
    if faults:
        lines = [f"{name}: {fault}." for name, fault in sorted(faults.items())[:10]]
        more = [f"{len(faults) - 10} more are unlike the others."] if len(faults) > 10 else []
        advice = "Mend or remove such files, or add data.force=true to take them as they are."
        raise MocodeError("\n".join([*lines, *more, advice]))


def _sample(table: Table, preprocessing: Preprocessing) -> Rows:
    columns = table.columns(preprocessing.channels, preprocessing.used)
    return table.values[:: 1 + len(table) // SAMPLE_ROWS, columns].astype(float)


def _body_fault(table: Table, preprocessing: Preprocessing) -> str:
    for part in preprocessing.parts:
        for one in part.individuals if isinstance(part, Bodies) else ():
            rows = preprocessing.screened(_sample(table, preprocessing))[:, one.body.columns]
            channels = [preprocessing.channels[i] for i in one.body.columns]
            seconds = np.ptp(table.clock(preprocessing.row_rate))
            if fault := body_fault(rows.reshape(len(rows), -1, one.body.axes), channels, one, seconds):
                return fault
    return ""
