"""Files that speak of recordings: telling their kind, finding the recordings that they name, and reading labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from mocode_jax.errors import MocodeError
from mocode_jax.io.columns import LABEL, SUBJECT, TIME, role_key
from mocode_jax.io.delimited import split_line
from mocode_jax.io.listings import Header, find_header, read_rows
from mocode_jax.io.reading import READERS, TEXT, reading
from mocode_jax.io.table import Table, listed, tell, word_key

ROLES = {
    "recording": re.compile(r"(recording|file|clip|video|trial)(name|id|path)?|name|stem|path"),
    "start": re.compile(r"(start|begin|onset|from)(time)?(s|sec|seconds)?"),
    "stop": re.compile(r"(stop|end|offset|to)(time)?(s|sec|seconds)?"),
    "label": LABEL,
    "subject": SUBJECT,
}
OUR_HEADERS = (b"frame,time,code", b"frame,time,label,probability", b"clip,feature_0", b"clip,label,probability")
OUR_TABLES = (b"recording,group,group_name,", b"recording,from_group,", b"group,group_name,", b"measure,group,")
NO_COLUMN = "no line of UTF-8 text names the columns {}. Add that header."
Row = tuple[int, dict[str, str]]


def annotation_kind(path: Path) -> str:
    """By its header: "labels" with start and stop, "table" with a row for each recording, "codes" if we wrote it."""
    if path.suffix.lower() not in TEXT or not path.is_file():
        return ""
    with path.open("rb") as start:
        if start.read(30).startswith(OUR_HEADERS + OUR_TABLES):
            return "codes"
    if not (header := (sure := find_header(path, is_annotation)) or find_header(path, lists_recordings)):
        return ""
    roles = column_roles(header)
    others = (key for i, key in enumerate(map(role_key, header.names)) if i not in roles.values())
    timed = any(TIME.fullmatch(key) and key != "date" for key in others)
    if sure and not timed and {"start", "stop", "label"} <= set(roles):
        return "labels"
    if "recording" not in roles:
        return ""
    # A recording may also have a column of file names. It then has many more rows than names.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = [split_line(line, header.separator) for line in islice(file, header.line, header.line + 50)]
    files = [row[roles["recording"]] for row in rows if len(row) > roles["recording"] and row[roles["recording"]]]
    if len(set(files)) <= len(files) / 2:
        return ""
    if sure and not timed:
        return "table"
    worded = [name for name in files if re.search(r"[^\W\d_]", name)]  # trials 1, 2, 3 may be rows of a recording
    beside = {word_key(file.stem) for file in path.parent.rglob("*")} if worded else set()
    return "table" if sum(_endings(name)[-1] in beside for name in worded) > len(files) / 2 else ""


def with_labels(tables: Sequence[Table], files: Sequence[Path]) -> list[Table]:
    """Rows from `start` up to, and not including, `stop` get the label."""
    segments: dict[int, list[tuple[float, float, str, str]]] = {}
    for path in files:
        stem = re.sub(r"[._ -]?(label|annotation)s?$", "", path.stem, flags=re.IGNORECASE)
        rows = _segments(path)
        owners = named_tables(path, [row.get("recording", stem) for _, row in rows], tables)
        for (line, row), places in zip(rows, owners, strict=True):
            start, stop = (_seconds(row[role], path, line) for role in ("start", "stop"))
            if stop < start:
                raise MocodeError(f"{path}: line {line} stops before it starts. Mend it.")
            for place in places:
                segments.setdefault(place, []).append((start, stop, row["label"], f"{path}: line {line}"))

    labelled = list(tables)
    for place, own in segments.items():
        clock, labels = np.maximum.accumulate(tables[place].clock()), np.full(len(tables[place]), "", object)
        if max(stop for _, stop, _, _ in own) <= clock[0]:  # the file's clock starts late, and the labels' at 0
            clock = clock - clock[0]
        for start, stop, label, where in own:
            if start > clock[-1] + 1:
                raise MocodeError(
                    f"{where} starts at {start:g}, and {tables[place].name} ends at {clock[-1]:g} s. "
                    "Give start and stop in seconds, and check data.rate."
                )
            chosen = slice(*np.searchsorted(clock, [start - 1e-9, stop - 1e-9]))
            if np.sum((labels[chosen] != "") & (labels[chosen] != label)) > 1:
                raise MocodeError(f"{where} overlaps a segment with another label. A frame can have only one.")
            labels[chosen] = label
        labelled[place] = replace(tables[place], labels=labels)
    return labelled


def column_roles(header: Header) -> dict[str, int]:
    """The first column of each."""
    keys = list(enumerate(map(role_key, header.names)))[::-1]
    roles = {role: i for role, pattern in ROLES.items() for i, key in keys if pattern.fullmatch(key)}
    return roles if header.separator != " " or len(roles) == len(keys) else {}


def is_annotation(header: Header) -> bool:
    roles = set(column_roles(header))
    return {"start", "stop", "label"} <= roles or ("recording" in roles and bool({"subject", "label"} & roles))


def lists_recordings(header: Header) -> bool:
    return "recording" in column_roles(header) and sum(map(bool, header.names)) > 1


def _segments(path: Path) -> list[Row]:
    with reading(path):
        if not (header := find_header(path, is_annotation)) or not {"start", "stop", "label"} <= set(
            column_roles(header)
        ):
            raise MocodeError(NO_COLUMN.format("start, stop and label"))
        roles = column_roles(header)
        for name in (header.names[roles[role]] for role in ("start", "stop")):
            if re.search(r"[(\[]\s*(ms|frame|sample|min)", name.lower()):
                raise MocodeError(f"{name} is not in seconds. Convert it.")
        return [(line, {role: cells[i] for role, i in roles.items()}) for line, cells in read_rows(path, header)]


def named_tables(path: Path, names: Sequence[str], tables: Sequence[Table], strict: bool = True) -> list[list[int]]:
    """The tables that each name means: a recording, or a file with or without its folder and ending."""
    known: dict[str, list[int]] = {}
    for place, table in enumerate(tables):
        for key in {word_key(table.name), *(_endings(str(table.file)) if table.file else ())}:
            known.setdefault(key, []).append(place)
    if len(tables) == 1 and set(names) <= {"", path.stem}:
        return [[0]] * len(names)
    found = {
        name: next((known[key] for key in (word_key(name), *_endings(name)) if key in known), []) for name in set(names)
    }
    for name, places in found.items():
        if len(files := {tables[place].file for place in places}) > 1:
            raise MocodeError(
                f"{path}: {name} could be any of {listed(sorted(map(str, files)), 3)}. Add its folder to the name."
            )
    if not strict:
        return [found[name] for name in names]
    if found and not any(found.values()):
        raise MocodeError(
            f"{path} names none of the recordings ({listed([table.name for table in tables], 3)}). "
            "Give it a column called recording, with each file's name."
        )
    tell((name, f"named in {path.name}, but not among the recordings") for name, places in found.items() if not places)
    return [found[name] for name in names]


def _endings(name: str) -> list[str]:
    """ "a/b.csv" as "a/b" and "b"."""
    parts = re.split(r"[/\\]", re.sub("(" + "|".join(map(re.escape, READERS)) + ")$", "", word_key(name)))
    return ["/".join(parts[i:]) for i in range(len(parts))]


def _seconds(text: str, path: Path, line: int) -> float:
    """A number, with a decimal point or comma, or hours:minutes:seconds."""
    if not re.fullmatch(r"-?(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", text, re.IGNORECASE):
        raise MocodeError(f"{path}: line {line} has {text[:20]!r} where a time in seconds belongs. Mend it.")
    return sum(float(part) * 60**i for i, part in enumerate(reversed(text.replace(",", ".").split(":"))))
