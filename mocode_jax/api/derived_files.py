"""Tables, figures and projects in `--out`. People edit such files, so one is replaced only if it is as we wrote it."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from etils import epath

from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import location, read_derived, read_json, write_json, write_whole


class DerivedFiles:
    def __init__(self, out: Path | epath.Path) -> None:
        if out.exists() and not out.is_dir():
            raise MocodeError(f"{out} is a file. Give a folder as --out.")
        self.out, self._record = out, location(out) / ".written.json"
        self._checksums = read_derived(self._record, lambda file: read_json(file, dict[str, int])) or {}

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if (file := self.out / name).exists() and zlib.crc32(file.read_bytes()) != self._checksums.get(name):
                raise MocodeError(f"{file} was edited, or is not ours. Move it away, or choose another --out.")

    def write(self, files: dict[str, str | bytes | None]) -> None:
        """None removes an earlier one, which would no longer match the others."""
        self.check(files)
        try:
            for name, content in files.items():
                if content is None:
                    (self.out / name).unlink(missing_ok=True)
                else:
                    write_whole(self.out / name, content := content.encode() if isinstance(content, str) else content)
                    self._checksums[name] = zlib.crc32(content)
        finally:
            write_json(self._record, self._checksums)
