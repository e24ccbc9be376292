"""A dataset's download: a folder, or the zip or tar archive that it came in."""

import hashlib
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mocode_jax.errors import MocodeError

MAX_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Download:
    """The files under `path`, at any depth, whose names match `pattern`. Nothing is unpacked to disk.

    In a folder, archives whose names match `archives` are read as well.
    """

    path: Path
    pattern: re.Pattern[str]
    archives: re.Pattern[str]

    def files(self, key: Callable[[Path], str] = lambda place: place.stem.lower()) -> Iterator[tuple[Path, bytes]]:
        """Each file's place and content. A copy with the same `key` is passed over; a differing one is refused."""
        seen: dict[str, tuple[Path, bytes]] = {}
        for part in self._parts():
            for place, content in self._read(part):
                if len(content) > MAX_FILE_BYTES:
                    raise MocodeError(f"{place} is over {MAX_FILE_BYTES >> 20} MB, too large for one recording.")
                stem, digest = key(place), hashlib.sha256(content).digest()
                if stem not in seen:
                    seen[stem] = (place, digest)
                    yield place, content
                elif seen[stem][1] != digest:
                    raise MocodeError(f"{seen[stem][0]} and {place} differ. Keep one of them.")

    def fingerprint(self) -> str:
        """A hash of the content, which changes whenever anything that would be read does."""
        digest = hashlib.sha256()
        for part in self._parts():
            with part.open("rb") as file:
                digest.update(f"{part.name} {hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode())
        return digest.hexdigest()

    def _parts(self) -> list[Path]:
        if not self.path.exists():
            raise MocodeError(f"{self.path} does not exist. Set data.source to the dataset's folder or archive.")
        if self.path.is_file():
            return [self.path]
        walk = os.walk(self.path, onerror=_reraise, followlinks=True)
        found = (Path(folder, name) for folder, _, names in walk for name in names)
        return sorted(path for path in found if self.pattern.fullmatch(path.name) or self.archives.fullmatch(path.name))

    def _read(self, part: Path) -> Iterator[tuple[Path, bytes]]:
        try:
            if self.pattern.fullmatch(part.name):
                with part.open("rb") as loose:
                    yield part, loose.read(min(part.stat().st_size, MAX_FILE_BYTES + 1))
            elif zipfile.is_zipfile(part):
                with zipfile.ZipFile(part) as archive:
                    for place in filter(self._wanted, archive.namelist()):
                        with archive.open(place) as member:
                            yield part / place, member.read(MAX_FILE_BYTES + 1)
            else:
                with tarfile.open(part) as tar:
                    for entry in tar:
                        if self._wanted(entry.name) and (file := tar.extractfile(entry)):
                            yield part / entry.name, file.read(min(entry.size, MAX_FILE_BYTES + 1))
                    # `tarfile` takes a cut between two members for the end. A whole archive closes with zeros.
                    tar.fileobj.seek(tar.offset)
                    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                        raise EOFError
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, lzma.LZMAError, zlib.error):
            raise MocodeError(
                f"{part} is not a complete zip or tar archive. "
                "Download it again, or set data.source to the folder of unpacked files."
            ) from None
        except (RuntimeError, KeyError) as error:  # encryption, an unusual compression, a dangling link
            raise MocodeError(f"{part} cannot be read here ({error}). Unpack it, and give the folder.") from None

    def _wanted(self, place: str) -> bool:
        return self.pattern.fullmatch(PurePosixPath(place).name) is not None


def _reraise(error: OSError) -> None:
    raise error
