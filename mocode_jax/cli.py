"""The `mocode` command. JAX is imported only once the arguments have been understood."""

import argparse
import logging
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import mocode_jax
from mocode_jax.configs.loading import load_config, parse_overrides, presets
from mocode_jax.errors import MocodeError
from mocode_jax.process import compile_small_loops, keep_freed_memory

RUNS = Path("runs")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, settings = parser.parse_known_args(arguments)  # settings may stand between the options
    if unknown := [word for word in settings if word.startswith("-")]:
        parser.error(f"unknown option {unknown[0]}; settings are written key=value, with no dashes")
    log = logging.getLogger("mocode_jax")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS warns of folders that it is about to fill
    keep_freed_memory()
    compile_small_loops()
    try:
        options.run(options, parse_overrides([*options.settings, *settings]))
    except (MocodeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
            raise
        print("error: out of memory. Lower train.batch, train.frames or the model's size.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to continue.", file=sys.stderr)
        return 130
    return 0


def _train(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    load_config(options.config, overrides)  # reports a typing mistake without the wait for JAX
    workdir = options.workdir or RUNS / Path(options.config).stem
    mocode_jax.train(options.config, workdir, overrides)
    print(f"Trained. Score it with: mocode probe --workdir {shlex.quote(str(workdir))}")


def _probe(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    print(mocode_jax.probe(options.workdir or _only_run(), overrides))


def _figures(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    print(*mocode_jax.figures(options.workdir or _only_run(), overrides), sep="\n")


def _only_run() -> Path:
    runs = sorted(config.parent for config in RUNS.glob("*/config.json"))
    if len(runs) != 1:
        raise MocodeError(f"Say which run with --workdir. In {RUNS}/: {', '.join(map(str, runs)) or 'none'}.")
    return runs[0]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mocode", description="Learn the structure of motion without labels.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="train a model, or resume training")
    train.add_argument("--config", required=True, metavar="NAME|FILE.toml", help=f"presets: {', '.join(presets())}")
    train.add_argument("--workdir", type=Path, metavar="DIR", help=f"default: {RUNS}/NAME")
    train.add_argument("settings", nargs="*", metavar="key=value", help="such as data.source=PATH train.steps=500")
    train.set_defaults(run=_train)

    for name, run, summary in (
        ("probe", _probe, "score a trained model with a linear probe"),
        ("figures", _figures, "draw an MCAE's templates and reconstructions"),
    ):
        command = commands.add_parser(name, help=summary)
        command.add_argument("--workdir", type=Path, metavar="DIR", help=f"default: the only run in {RUNS}/")
        command.add_argument("settings", nargs="*", metavar="key=value", help="data.source, data.cache or probe.*")
        command.set_defaults(run=run)
    return parser
