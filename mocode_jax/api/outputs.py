"""Where `encode`, `segment` and `predict` write, and what they may replace."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from etils import epath

from mocode_jax.errors import MocodeError
from mocode_jax.io.annotations import OUR_HEADERS, annotation_kind
from mocode_jax.io.failures import StorageError, naming
from mocode_jax.io.reading import find_files
from mocode_jax.io.storage import location, write_whole
from mocode_jax.io.table import listed, tell, told_together
from mocode_jax.paths import Place, absolute_path, is_remote

Files = Place | Sequence[Place]
Written = list[Path | epath.Path]


class Outputs:
    """The only files that are ever replaced are earlier results of these commands."""

    def __init__(self, files: Files, out: Place) -> None:
        given = [absolute_path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
        kinds = {path: "" if path == place else annotation_kind(path) for place in given for path in find_files(place)}
        tell(
            (path.name, "it holds labels, facts or codes, and is no recording") for path, kind in kinds.items() if kind
        )
        self.tables = [path for path, kind in kinds.items() if kind == "table"]
        """The files of facts about recordings that lie among the inputs."""
        self._inputs = list({path.resolve(): path for path, kind in kinds.items() if not kind}.values())
        self.folder = location(out) if is_remote(out) else absolute_path(out)
        self._resolved, self._written = {path.resolve() for path in self._inputs}, dict[str, Path]()
        if self.folder.exists() and not self.folder.is_dir():
            raise MocodeError(f"{self.folder} is a file. Give a folder as --out.")
        if not self._inputs:
            raise MocodeError("There is no recording to encode. Give files, or a folder that holds some.")
        planned: dict[str, Path] = {}
        for path in self._inputs:
            self._check(f"{path.stem}.csv", path, planned)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    @told_together()
    def each(self, results: Callable[[Path], Iterator[tuple[str, bytes]]]) -> Written:
        """A bad file does not hold up the others. All are named at the end."""
        written, problems = Written(), []
        for path in self._inputs:
            try:
                for name, content in results(path):
                    columns = self._check(name, path, self._written)
                    if lost := sorted(columns - _columns(content) - {"keyframe", "group_name"}):
                        raise MocodeError(  # an earlier result may hold groups, or columns that its owner added
                            f"Writing {self.folder / name} would lose its column {listed(lost)}. Choose another --out."
                        )
                    write_whole(self.folder / name, content)
                    written.append(self.folder / name)
            except StorageError:
                raise
            except MocodeError as error:
                problems.append(str(error))
        if problems:
            done = f"\n{len(written)} files were written to {self.folder}." if written else ""
            raise MocodeError("\n".join(problems) + done)
        return written

    def _check(self, name: str, source: Path, taken: dict[str, Path]) -> set[str]:
        """Returns the columns of the earlier result, if there is one."""
        target = self.folder / name
        if (other := taken.setdefault(name.casefold(), source)) != source:
            raise MocodeError(
                f"{other} and {source} would both be written to {target}. Encode them into different folders."
            )
        if isinstance(target, Path) and target.resolve() in self._resolved:
            raise MocodeError(f"Writing {target} would overwrite an input. Choose another --out.")
        if target.suffix != ".csv" or not target.exists():
            return set()
        with naming(target, "read"), target.open("rb") as file:
            header = file.readline(2**20)
        if not header.startswith(OUR_HEADERS):
            raise MocodeError(f"{target} exists and is not a file of codes. Choose another --out.")
        return _columns(header)


def _columns(content: bytes) -> set[str]:
    return set(content[: 2**20].partition(b"\n")[0].decode(errors="replace").strip().split(","))
