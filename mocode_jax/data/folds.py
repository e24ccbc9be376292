"""Holding out recordings by an attribute such as their subject: named ones, or each in turn."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from mocode_jax.data.holdout import of_subjects
from mocode_jax.data.splits import Split, natural_order
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed


def named_subjects(tables: Sequence[Table], names: Sequence[str]) -> Split:
    """Letter case and leading zeros do not matter."""
    subjects, wanted = _values(tables, "subject"), [natural_order(name) for name in names]
    if unknown := [name for name in names if natural_order(name) not in map(natural_order, subjects)]:
        raise MocodeError(f"data.test_subjects names {listed(unknown)}, and the subjects are {listed(subjects, 30)}.")
    return of_subjects(tables, [subject for subject in subjects if natural_order(subject) in wanted])


def scheme_of(fold: str) -> str:
    """`subjects` for itself, for `subject-B` and for `subjects-2`."""
    return fold.partition("-")[0].lower().removesuffix("s") + "s"


def folds(tables: Sequence[Table], scheme: str, count: int = 0) -> dict[str, Split]:
    """One fold for each value of the attribute, such as `subject-B`; or `count` folds, such as `subjects-2`.

    Where only some recordings have labels, a fold without any is left out.
    """
    values = _values(tables, attribute := _attribute(tables, scheme))
    if len(values) < max(2, count):
        raise MocodeError(f"There are {len(values)} {scheme}, too few for {max(2, count)} folds. Change data.fold(s).")
    parts = {f"{scheme}-{i + 1}": values[i::count] for i in range(count)}
    parts = parts or {f"{scheme[:-1]}-{quote(str(value), safe='')}": [value] for value in values}
    labelled = {table.attributes[attribute] for table in tables if table.classes} or set(values)
    return {
        name: Split.where(tables, attribute, own, f"all of {attribute} {listed(own)}")
        for name, own in parts.items()
        if labelled.intersection(own)
    }


def fold_splits(tables: Sequence[Table], fold: str, count: int) -> tuple[Split, Split]:
    """The fold, and for validation the next one."""
    every, (kind, _, value) = folds(tables, scheme_of(fold), count), fold.partition("-")
    spellings = [natural_order(text) for text in (fold, f"{kind}-{quote(value, safe='')}")]
    found = [i for i, name in enumerate(every) if natural_order(name) in spellings]
    if not found:
        raise MocodeError(f"There is no recording to score in data.fold={fold}. The folds are {listed([*every], 30)}.")
    place, splits = list(every).index(fold) if fold in every else found[0], list(every.values())
    return splits[place], splits[(place + 1) % len(splits)]


def _attribute(tables: Sequence[Table], scheme: str) -> str:
    names = (name for table in tables for name in table.attributes if scheme_of(name) == scheme)
    return next(names, scheme[:-1])


def _values(tables: Sequence[Table], attribute: str) -> list[Any]:
    if unknown := [table.name for table in tables if attribute not in table.attributes]:
        fix = (
            "Give each its subject, in data.table or in a column"
            if attribute == "subject"
            else "Try data.fold=subjects"
        )
        raise MocodeError(
            f"To hold out by {attribute}, all recordings need one, and {listed(unknown, 3)} lack it. {fix}."
        )
    return sorted(
        {table.attributes[attribute] for table in tables}, key=lambda value: (natural_order(value), str(value))
    )
