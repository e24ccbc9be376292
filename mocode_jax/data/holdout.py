"""Choosing which of a user's recordings are held out."""

from collections import Counter
from collections.abc import Sequence

from mocode_jax.data.splits import Split, natural_order
from mocode_jax.data.twins import families
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed


def choose_split(tables: Sequence[Table], share: float, *, divisible: bool) -> Split:
    """Whole subjects if there are several; else whole recordings of every kind; else the end of each recording.

    Where only some recordings have labels, it is from those that some are held out.
    """
    scored = [table for table in tables if table.classes] or list(tables)
    known = any("subject" in table.attributes for table in tables)
    if known and (unknown := [table.name for table in tables if "subject" not in table.attributes]):
        raise MocodeError(
            f"Other recordings have a subject, but not {listed(unknown)}, so one person could be both trained on and "
            "scored. Give each its subject, in data.table or in a column."
        )
    if len(subjects := sorted({table.attributes.get("subject", "") for table in scored}, key=natural_order)) > 1:
        return of_subjects(tables, _subjects(tables, subjects, share))
    why = "only one subject has labels" if known else "no subjects are given"
    family = dict(zip(tables, families(tables).tolist(), strict=True))
    scored.sort(key=lambda table: (sorted(table.classes), natural_order(table.name)))
    distinct = list(dict.fromkeys(family[table] for table in scored))
    count = max(1, round(share * len(distinct)))
    chosen = {distinct[int((i + 0.5) * len(distinct) / count)] for i in range(count)}
    kinds = [set().union(*(t.classes for t in scored if (family[t] in chosen) == side)) for side in (False, True)]
    if divisible and (len(distinct) < 1 / share or not kinds[1] <= kinds[0]):
        labelled = set(distinct)
        names = tuple(table.name for table in tables if family[table] in labelled and len(table) * share >= 1)
        return Split(
            names, share, f"the last {share:.0%} of each recording, as {why} and whole ones are too few to spare"
        )
    return Split(tuple(table.name for table in tables if family[table] in chosen), 0, f"whole recordings, as {why}")


def of_subjects(tables: Sequence[Table], held: Sequence[object]) -> Split:
    reason = f"all of subject{'s' * (len(held) > 1)} {listed(held)}, so that scores are of new subjects"
    return Split.where(tables, "subject", held, reason)


def _subjects(tables: Sequence[Table], subjects: Sequence[str], share: float) -> list[str]:
    """The first by name, if they have anything like `share` of the data. Else those that come nearest to it."""
    counts, rows = Counter[str](), Counter[str]()
    for table in tables:
        counts[table.attributes["subject"]] += 1
        rows[table.attributes["subject"]] += len(table)

    def shares(chosen: Sequence[str]) -> list[float]:
        return [sum(sizes[subject] for subject in chosen) / sizes.total() for sizes in (counts, rows)]

    def miss(chosen: Sequence[str]) -> float:
        return abs(sum(shares(chosen)) / 2 - share)

    first, most = list(subjects[: max(1, round(share * len(subjects)))]), share + min(share, 0.25)
    if shares(first)[0] <= most and share / 4 <= shares(first)[1] <= most + 0.1:
        return first
    chosen = [min(subjects, key=lambda subject: miss([subject]))]
    for subject in subjects:
        if subject not in chosen and len(chosen) + 1 < len(subjects) and miss([*chosen, subject]) < miss(chosen):
            chosen.append(subject)
    return sorted(chosen, key=natural_order)
