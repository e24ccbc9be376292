"""Files of labels: segments of time, and facts about whole recordings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from mocode_jax.errors import MocodeError
from mocode_jax.io.columns import LABEL, SUBJECT, TIME, role_key
from mocode_jax.io.delimited import SEPARATORS, split_line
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
Row = tuple[int, dict[str, str]]


def annotation_kind(path: Path) -> str:
    """By its header: "labels" with start and stop, "table" with a row for each recording, "codes" if we wrote it."""
    if path.suffix.lower() not in TEXT or not path.is_file():
        return ""
    with path.open("rb") as start:
        if start.read(30).startswith(OUR_HEADERS):
            return "codes"
    if not (found := _header(path)):
        return ""
    roles, names = found[2:]
    if any(
        TIME.fullmatch(key) and key != "date" for i, key in enumerate(map(role_key, names)) if i not in roles.values()
    ):
        return ""
    if {"start", "stop"} <= set(roles):
        return "labels"
    # A recording may also have a column of file names. It then has many more rows than names.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = [split_line(line, found[1]) for line in islice(file, found[0], found[0] + 50)]
    files = [row[roles["recording"]] for row in rows if len(row) > roles["recording"] and row[roles["recording"]]]
    return "table" if len(set(files)) > len(files) / 2 else ""


def with_labels(tables: Sequence[Table], files: Sequence[Path]) -> list[Table]:
    """Rows from `start` up to, and not including, `stop` get the label."""
    segments: dict[int, list[tuple[float, float, str, str]]] = {}
    for path in files:
        stem = re.sub(r"[._ -]?(label|annotation)s?$", "", path.stem, flags=re.IGNORECASE)
        rows = _rows(path, ("start", "stop", "label"))
        owners = _owners(path, [row.get("recording", stem) for _, row in rows], tables)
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


def with_attributes(tables: Sequence[Table], files: Sequence[Path]) -> list[Table]:
    """Each recording's `subject` and `label`."""
    facts: list[dict[str, str]] = [{} for _ in tables]
    for path in files:
        rows = _rows(path, ("recording",))
        for (line, row), places in zip(rows, _owners(path, [row["recording"] for _, row in rows], tables), strict=True):
            for place in places:
                for role in ("subject", "label"):
                    if row.get(role) and facts[place].setdefault(role, row[role]) != row[role]:
                        raise MocodeError(f"{path}: line {line} gives {tables[place].name} a second {role}. Keep one.")
    return [replace(table, attributes={**table.attributes, **own}) for table, own in zip(tables, facts, strict=True)]


def _header(path: Path) -> tuple[int, str, dict[str, int], list[str]] | None:
    """The header's line number and separator, the column of each role, and all the names."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(islice(file, 30), start=1):
            worded = len(line) < 2000 and "\0" not in line and re.search("[a-z]{3}", line.lower())
            for separator in SEPARATORS if worded else ():
                names = split_line(line, separator)
                keys = list(enumerate(map(role_key, names)))[::-1]
                roles = {role: i for role, pattern in ROLES.items() for i, key in keys if pattern.fullmatch(key)}
                listing = "recording" in roles and {"subject", "label"} & set(roles)
                if ({"start", "stop", "label"} <= set(roles) or listing) and (
                    separator != " " or len(roles) == len(names)
                ):
                    return number, separator, roles, names
    return None


def _rows(path: Path, needed: Sequence[str]) -> list[Row]:
    with reading(path):
        if not (found := _header(path)) or not set(needed) <= set(found[2]):
            wanted = "start, stop and label" if "start" in needed else "recording, and subject or label"
            raise MocodeError(f"no line of UTF-8 text names the columns {wanted}. Add that header.")
        header, separator, roles, names = found
        if units := [
            names[roles[role]]
            for role in ("start", "stop")
            if role in roles and re.search(r"[(\[]\s*(ms|frame|sample|min)", names[roles[role]].lower())
        ]:
            raise MocodeError(f"{units[0]} is not in seconds. Convert it.")
        lines = enumerate(path.read_text(encoding="utf-8-sig").splitlines()[header:], start=header + 1)
        rows = [
            (number, cells) for number, line in lines if any(cells := split_line(line, separator)) and cells != names
        ]
        if long := [number for number, cells in rows if any(cells[len(names) :])]:
            raise MocodeError(
                f"line {long[0]} has more values than the header has names. Quote a value that holds a {separator!r}."
            )
    return [(number, {role: (cells + [""] * len(names))[i] for role, i in roles.items()}) for number, cells in rows]


def _owners(path: Path, names: Sequence[str], tables: Sequence[Table]) -> list[list[int]]:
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
