"""A dataset's download: a folder, or the zip or tar archive that it came in."""

import hashlib
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from mocode_jax.errors import MocodeError

MAX_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Source:
    """The files under `path`, at any depth, whose names match `pattern`. Nothing is unpacked to disk."""

    path: Path
    pattern: re.Pattern[str]

    def files(self) -> Iterator[tuple[re.Match[str], bytes]]:
        """Each file's name and content. A second copy of a file is passed over; a differing one is refused."""
        seen: dict[str, tuple[str, bytes]] = {}
        for place, content in self._contents():
            name = PurePosixPath(place).name
            if len(content) > MAX_FILE_BYTES:
                raise MocodeError(f"{place} in {self.path} is over {MAX_FILE_BYTES >> 20} MB. Remove it.")
            digest = hashlib.sha256(content).digest()
            first_place, first_digest = seen.setdefault(PurePosixPath(name).stem.lower(), (place, digest))
            if first_digest != digest:
                raise MocodeError(f"{first_place} and {place} in {self.path} differ. Keep one of them.")
            if first_place == place and (match := self.pattern.fullmatch(name)):
                yield match, content

    def fingerprint(self) -> str:
        """A hash of the content, which changes whenever anything that would be read does."""
        if self.path.is_file():
            with self.path.open("rb") as archive:
                return hashlib.file_digest(archive, "sha256").hexdigest()
        digest = hashlib.sha256()
        for place, content in self._contents():
            digest.update(f"{place} {len(content)} ".encode())
            digest.update(content)
        return digest.hexdigest()

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        if not self.path.exists():
            raise MocodeError(f"{self.path} does not exist. Set data.source to the dataset's folder or archive.")
        try:
            for place, file in self._open():
                with file:
                    yield place, file.read(MAX_FILE_BYTES + 1)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, lzma.LZMAError, zlib.error):
            raise MocodeError(
                f"{self.path} is not a complete zip or tar archive. "
                "Download it again, or set data.source to the folder of unpacked files."
            ) from None

    def _open(self) -> Iterator[tuple[str, IO[bytes]]]:
        if self.path.is_dir():
            for path in sorted(self.path.rglob("*")):
                if self.pattern.fullmatch(path.name):
                    yield path.relative_to(self.path).as_posix(), path.open("rb")
        elif zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:
                for place in archive.namelist():
                    if self.pattern.fullmatch(PurePosixPath(place).name):
                        yield place, archive.open(place)
        else:
            with tarfile.open(self.path) as tar:
                for member in tar:
                    if self.pattern.fullmatch(PurePosixPath(member.name).name) and (file := tar.extractfile(member)):
                        yield member.name, file
                # `tarfile` takes a cut between two members for the end. A whole archive closes with zeros.
                tar.fileobj.seek(tar.offset)
                if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise EOFError
