"""From files of recordings to groups, and to tables of their bouts."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from mocode_jax.api.derived_files import DerivedFiles
from mocode_jax.api.encoding import arrays, codes_csv, coding, encodings, load_finished, text_column
from mocode_jax.api.outputs import Files, Outputs, Written
from mocode_jax.datasets.custom import spelled_alike
from mocode_jax.errors import MocodeError
from mocode_jax.ethograms.annotation_files import boris_project, elan_file
from mocode_jax.ethograms.ethogram import Ethogram, against_labels
from mocode_jax.ethograms.tables import FILES, tables
from mocode_jax.inference.codes import CodeModel
from mocode_jax.inference.named_groups import Count, groups_in_use
from mocode_jax.io.annotations import annotation_kind
from mocode_jax.io.facts import with_attributes
from mocode_jax.io.reading import TEXT, find_files
from mocode_jax.io.table import tell
from mocode_jax.io.videos import VideoFolder
from mocode_jax.paths import Place, absolute_path
from mocode_jax.segmentation.agreement import cluster_scores

log = logging.getLogger(__name__)

PROJECT = "bouts.boris"


def segment(
    workdir: Place,
    files: Files,
    out: Place,
    groups: Count,
    *,
    seconds: float | None = None,
    table: Place | None = None,
    boris: bool = False,
    elan: bool = False,
    videos: Place | None = None,
    rate: float | None = None,
    force: bool = False,
    unfinished: bool = False,
) -> Written:
    """Write `out/<stem>.csv` for each file, with each row's group, and return those. `out/tables/` sums them up.

    Args:
        groups: Their number, or "auto".
        seconds: Their time scale.
        table: Facts about the recordings, to join to the tables. By default the run's `data.table`.
        boris, elan: Also write `out/bouts.boris`, or `out/elan/<stem>.eaf`.
        videos: A folder with the videos that those two are to open.
    """
    outputs, model = Outputs(files, out), coding(load_finished(workdir, unfinished))
    derived, folder = DerivedFiles(outputs.folder), VideoFolder(videos) if videos else None
    derived.check([f"tables/{name}" for name in FILES] + [PROJECT] * boris)
    listings = find_files(absolute_path(table), TEXT) if table else outputs.tables or _tables_of_run(model)
    with_attributes([], listings, strict=False)  # their faults show before the work
    named, ethograms = groups_in_use(model, groups, seconds, as_last=False), list[Ethogram]()
    names = [named.names[group] for group in named.merged]

    def results(path: Path) -> Iterator[tuple[str, bytes]]:
        for own, encoding in encodings(model, path, rate, force):
            found = encoding.groups(named)
            more = {"group_name": text_column(names, found)} if any(named.given) else {}
            yield f"{own.name}.csv", codes_csv(own, encoding, group=found, **more)
            ethograms.append(Ethogram.of(own, found, model.stats.preprocessing))
            yield from arrays(own, encoding, (), outputs)

    def summarize() -> None:
        joined = _with_facts(ethograms, listings)
        contents: dict[str, str | bytes | None] = {f"tables/{k}": x for k, x in tables(joined, named.names)}
        own = folder.of([x.source for x in joined]) if folder else [None] * len(joined)
        if boris:
            contents[PROJECT] = boris_project(joined, named.names, own)
        if elan:
            contents |= {f"elan/{x.name}.eaf": elan_file(x, named.names, v) for x, v in zip(joined, own, strict=True)}
        derived.write(contents)
        log.info("The bouts, usage and transitions of these %d are in %s", len(joined), outputs.folder / "tables")
        if (counts := against_labels(joined, [*named.names])[1]).any():
            log.info("Against their labels: NMI %(nmi).1f%%, purity %(purity).1f%%", cluster_scores(counts))

    try:
        written = outputs.each(results)
    except MocodeError:
        if ethograms:  # a bad file does not hold up the others' tables
            summarize()
        raise
    summarize()
    return written


def _tables_of_run(model: CodeModel) -> list[Path]:
    """Those that still exist."""
    table, source = (getattr(model.config.data, key, "") for key in ("table", "source"))
    if table and not Path(table).exists():
        log.warning("%s is gone, so the tables lack its columns. Give data.table=FILE", table)
    elif table:
        return find_files(Path(table), TEXT)
    elif source and model.config.data.custom:
        return [x for x in sorted(Path(source).glob("*")) if x.name[0] != "." and annotation_kind(x) == "table"]
    return []


def _with_facts(ethograms: Sequence[Ethogram], listings: Sequence[Path]) -> list[Ethogram]:
    before = [ethogram.source for ethogram in ethograms]
    after = spelled_alike(with_attributes(before, listings, strict=False))
    if any(table.metadata for table in after) or (listings and not any(table.attributes for table in after)):
        tell((table.name, f"nothing is said of it in {listings[0].name}") for table in after if not table.metadata)
    return [ethogram._replace(source=table) for ethogram, table in zip(ethograms, after, strict=True)]
