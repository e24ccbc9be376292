"""Bouts as a BORIS project and as ELAN files. Their times count from each recording's first row."""

import json
import mimetypes
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from mocode_jax.ethograms.ethogram import Ethogram
from mocode_jax.io.videos import Video

DATE = "1970-01-01T00:00:00"
"""Both formats need one, and the recordings' own are unknown."""
BORIS_PLAYERS = 8


def boris_project(ethograms: Sequence[Ethogram], names: Mapping[int, str], videos: Sequence[Video | None]) -> str:
    """In project format 7.0: an observation for each recording, and a state event for each group."""
    codes = {group: _boris_name(name) for group, name in names.items()}
    subjects = sorted({_boris_name(ethogram.subject) for ethogram in ethograms} - {""})
    columns = dict.fromkeys(name for ethogram in ethograms for name in ethogram.source.metadata)
    behaviour = {
        "type": "State event",
        "key": "",
        "color": "",
        "category": "",
        "modifiers": {},
        "excluded": "",
        "coding map": "",
    }
    variable = {"description": "", "type": "text", "default value": "", "possible values": ""}
    project = {
        "time_format": "hh:mm:ss",
        "project_date": DATE,
        "project_name": "mocode_jax",
        "project_description": "Model-labelled bouts",
        "project_format_version": "7.0",
        "subjects_conf": dict(enumerate({"key": "", "name": name, "description": ""} for name in subjects)),
        "behaviors_conf": dict(
            enumerate({"code": x, "description": f"group {i}", **behaviour} for i, x in codes.items())
        ),
        "observations": {x.name: _observation(x, codes, video) for x, video in zip(ethograms, videos, strict=True)},
        "behavioral_categories": [],
        "behavioral_categories_config": {},
        "independent_variables": dict(enumerate({"label": name, **variable} for name in columns)),
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    return json.dumps(project)


def _observation(ethogram: Ethogram, codes: Mapping[int, str], video: Video | None) -> dict[str, Any]:
    """A state has an event at each end. Without a video, BORIS calls the observation live."""
    subject, spans = _boris_name(ethogram.subject), _milliseconds(ethogram, video)
    found: dict[str, Any] = {
        "type": "LIVE",
        "file": [],
        "date": DATE,
        "description": "",
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "independent_variables": dict(ethogram.source.metadata),
        "close_behaviors_between_videos": False,
        "events": [[time / 1000, subject, codes[group], "", ""] for group, *ends in spans for time in ends],
    }
    if not video:
        return found | {"scan_sampling_time": 0}
    facts = {"length": video.seconds, "fps": video.rate, "hasVideo": True, "hasAudio": False}
    media = {name: {str(video.path): x} for name, x in facts.items()} | {"offset": {"1": 0.0}}
    players = {str(i + 1): [str(video.path)] * (i == 0) for i in range(BORIS_PLAYERS)}
    return found | {"type": "MEDIA", "file": players, "media_info": media}


def _boris_name(name: str) -> str:
    """BORIS allows no bar in one."""
    return name.replace("|", "¦")


def elan_file(ethogram: Ethogram, names: Mapping[int, str], video: Video | None) -> bytes:
    """In EAF 3.0, with one tier."""
    add, schema = ElementTree.SubElement, "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
    root = ElementTree.Element("ANNOTATION_DOCUMENT", AUTHOR="mocode_jax", DATE=DATE, FORMAT="3.0", VERSION="3.0")
    root.set("{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation", schema)
    header, order = add(root, "HEADER", TIME_UNITS="milliseconds"), add(root, "TIME_ORDER")
    if video:
        kind = mimetypes.guess_type(video.path)[0] or "video/*"
        add(header, "MEDIA_DESCRIPTOR", MEDIA_URL=video.path.as_uri(), MIME_TYPE=kind)
    tier = add(root, "TIER", TIER_ID="groups", LINGUISTIC_TYPE_REF="group", PARTICIPANT=ethogram.subject)
    for number, (group, *ends) in enumerate(_milliseconds(ethogram, video), start=1):
        slots = {f"TIME_SLOT_REF{i}": f"ts{2 * number - 2 + i}" for i in (1, 2)}
        for slot, time in zip(slots.values(), ends, strict=True):
            add(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
        annotation = add(add(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{number}")
        add(annotation, "ANNOTATION_VALUE").text = names[group]
    add(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(tier))
    add(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="group", TIME_ALIGNABLE="true", GRAPHIC_REFERENCES="false")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


def _milliseconds(ethogram: Ethogram, video: Video | None) -> Iterator[tuple[int, int, int]]:
    """Each bout's group, start and stop."""
    bouts, scale = ethogram.bouts, 1000 * ethogram.video_speed(video)
    starts, stops = ((scale * (x - ethogram.origin)).round().astype(int).tolist() for x in (bouts.start, bouts.stop))
    return (span for span in zip(bouts.group.tolist(), starts, stops, strict=True) if span[1] < span[2])
