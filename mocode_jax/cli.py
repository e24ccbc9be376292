"""The `mocode` command. JAX is imported only once the arguments have been understood."""

import argparse
import logging
import os
import re
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mocode_jax
from mocode_jax.arguments import RUNS, make_parser
from mocode_jax.errors import MocodeError, Stopped
from mocode_jax.process import allow_open_files, cache_compilations, compile_small_loops, keep_freed_memory, split_cores
from mocode_jax.settings.files import parse_overrides


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    options, more = parser.parse_known_args(arguments)  # words may stand between the options
    if unknown := [word for word in more if word.startswith("-")]:
        parser.error(f"unknown option {unknown[0]}; settings are written key=value, with no dashes")
    if more and "words" not in options:
        parser.error(f"{options.command} takes no {more[0]}")
    options.words = getattr(options, "words", []) + more
    log = logging.getLogger("mocode_jax")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # TFDS and Orbax log what we then say plainly
    keep_freed_memory()
    compile_small_loops()
    status = _run(options)
    if status not in (0, Stopped.STATUS) and _in_company(options):
        sys.stdout.flush()
        os._exit(status)  # an orderly exit would wait for processes that are dead, or waiting for this one
    return status


def _run(options: argparse.Namespace) -> int:
    try:
        cache_compilations()
        if _in_company(options):  # before a user's module is imported, since that may start JAX
            mocode_jax.connect(options.coordinator, options.processes, options.process, options.cluster)
        COMMANDS[options.command](options)
        return 0
    except Stopped as stopped:
        message, status = stopped.message, Stopped.STATUS
    except KeyboardInterrupt:
        message, status = "Interrupted. Run the same command again to continue.", 130
    except (MocodeError, OSError) as error:
        message, status = f"error: {error}", 1
    except Exception as error:
        if isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
            message, status = "error: out of memory. Lower train.batch, train.frames, --stack or the model's size.", 1
        elif _in_company(options):
            message, status = f"{traceback.format_exc()}error: the job ended. If a process died, start all again.", 1
        else:
            raise
    print(message, file=sys.stderr, flush=True)
    return status


def _train(options: argparse.Namespace) -> None:
    from mocode_jax.config import needing_data, read_settings, resolve

    settings = read_settings(options.config, parse_overrides(options.words))
    config = resolve(settings, options.config)
    workdir = options.workdir or str(RUNS / Path(options.config).stem)
    if not (config.data.clips and "train.batch" in needing_data(settings)) and not _in_company(options):
        job = config.data.pretraining(config.train)
        split_cores(config.train.batch, *[job.train.batch] if job else [])
    from mocode_jax.api.training import train_settings
    from mocode_jax.training.workdir import Workdir

    train_settings(settings, options.config, Workdir(workdir))
    print(
        "Trained. Next:",
        *(f"mocode {name} --workdir {shlex.quote(workdir)}" for name in ("probe", "report")),
        sep="\n  ",
    )


def _sweep(options: argparse.Namespace) -> None:
    overrides = parse_overrides(options.words)
    workdir = options.workdir or RUNS / f"{Path(options.config).stem}_sweep"
    allow_open_files()
    ranking = mocode_jax.sweep(options.config, workdir, overrides, share=options.share, stack=options.stack)
    print(f"{ranking}\n\nThe table, a CSV file and a plot are in {workdir}")


def _probe(options: argparse.Namespace) -> None:
    print(mocode_jax.probe(_workdir(options), parse_overrides(options.words)))


def _report(options: argparse.Namespace) -> None:
    extras = _given(options, "groups seconds by videos")
    print(mocode_jax.report(_workdir(options), parse_overrides(options.words), **extras))


def _figures(options: argparse.Namespace) -> None:
    extras = _given(options, "groups seconds by")
    print(*mocode_jax.figures(_workdir(options), parse_overrides(options.words), **extras), sep="\n")


def _encode(options: argparse.Namespace) -> None:
    extras = _given(options, "rate keyframes latents means force unfinished")
    print(*mocode_jax.encode(_workdir(options), options.words, options.out, **extras), sep="\n")


def _segment(options: argparse.Namespace) -> None:
    extras = _given(options, "out groups seconds boris elan videos rate force unfinished")
    settings = [word for word in options.words if word.startswith("data.table=")]
    files, table = [word for word in options.words if word not in settings], parse_overrides(settings).get("data.table")
    print(*mocode_jax.segment(_workdir(options), files, table=table, **extras), sep="\n")


def _compare(options: argparse.Namespace) -> None:
    extras = _given(options, "out by groups seconds force unfinished")
    print(mocode_jax.compare(_workdir(options), overrides=parse_overrides(options.words), **extras))
    print(f"All tests are in {os.path.join(options.out, 'comparison.csv')}")  # noqa: PTH118 - it may be a bucket


def _predict(options: argparse.Namespace) -> None:
    extras = _given(options, "rate force unfinished")
    print(*mocode_jax.predict(_workdir(options), options.words, options.out, **extras), sep="\n")


def _export(options: argparse.Namespace) -> None:
    print(mocode_jax.export(_workdir(options), **_given(options, "out rate delay unfinished")))


def _trust(options: argparse.Namespace) -> None:
    found = mocode_jax.trust(_workdir(options))
    print(*(f"{name} will be imported from {place}" for name, place in found.items()), sep="\n", end="\n" * bool(found))
    print(f"{_workdir(options)} is trusted.")


def _given(options: argparse.Namespace, names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names.split()}


def _workdir(options: argparse.Namespace) -> str:
    runs = [] if options.workdir else sorted(str(config.parent) for config in RUNS.glob("*/config.json"))
    if not options.workdir and len(runs) != 1:
        raise MocodeError(f"Say which run with --workdir. In {RUNS}/: {', '.join(runs) or 'none'}.")
    return options.workdir or runs[0]


def _in_company(options: argparse.Namespace) -> bool:
    return any(getattr(options, name, None) is not None for name in ("coordinator", "processes", "process", "cluster"))


COMMANDS = {
    x.__name__[1:]: x
    for x in (_train, _sweep, _probe, _report, _figures, _encode, _segment, _compare, _predict, _export, _trust)
}
