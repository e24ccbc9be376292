"""Comparing the cohorts among a run's recordings."""

import dataclasses

from mocode_jax.api.derived_files import DerivedFiles
from mocode_jax.api.encoding import coding, load_finished
from mocode_jax.datasets.loading import source_tables
from mocode_jax.ethograms.cohorts import Comparison, cohorts_of, compare_cohorts
from mocode_jax.ethograms.ethogram import Ethogram
from mocode_jax.ethograms.tables import frame_csv
from mocode_jax.inference.codes import Encoding
from mocode_jax.inference.loading import overridden
from mocode_jax.inference.named_groups import Count, groups_in_use
from mocode_jax.io.storage import location
from mocode_jax.paths import Place
from mocode_jax.reports.figure_files import svg
from mocode_jax.reports.group_figures import cohorts_figure
from mocode_jax.reports.loading import with_probed_labels
from mocode_jax.settings.files import Overrides

DRAWN = ("usage", "duration")


def compare(
    workdir: Place,
    out: Place,
    by: str,
    groups: Count | None = None,
    *,
    seconds: float | None = None,
    overrides: Overrides = None,
    force: bool = False,
    unfinished: bool = False,
) -> Comparison:
    """Test usage, duration and transitions between the cohorts that the column `by` of `data.table` gives.

    It writes `comparison.csv`, each animal's values as `animals.csv`, and figures. The recordings are those that
    `data.source` now holds, and the groups by default those of the last `segment`, `report` or `compare`.
    """
    model, derived = coding(load_finished(workdir, unfinished)), DerivedFiles(location(out))
    derived.check(["comparison.csv", "animals.csv", *(f"{measure}.svg" for measure in DRAWN)])
    config = overridden(model.workdir, with_probed_labels(model.workdir, overrides))
    model, force = dataclasses.replace(model, config=config), force or not config.data.checked
    tables = source_tables(config.data, config.train.frames, model.stats.preparation)
    cohorts_of(tables, by)  # a wrong column shows before the work
    named, ethograms = groups_in_use(model, groups, seconds), []
    for table in tables:
        found = Encoding(model, model.prepare(table, force=force)).groups(named)
        ethograms.append(Ethogram.of(table, found, model.stats.preprocessing))
    comparison = compare_cohorts(ethograms, named.names, by)
    figures = {f"{measure}.svg": svg(cohorts_figure(comparison, measure)) for measure in DRAWN}
    results = {"comparison.csv": comparison.tests, "animals.csv": comparison.animals}
    derived.write({**{name: frame_csv(x, digits=6) for name, x in results.items()}, **figures})
    return comparison
