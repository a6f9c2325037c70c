"""Prints the file of the given name from the zip or tar archive on standard input, whatever folder it is in there."""

import io
import sys
import tarfile
import zipfile
from pathlib import PurePosixPath


def member(data: bytes, name: str) -> bytes:
    def found_in(paths: list[str]) -> str:
        return {PurePosixPath(path).name: path for path in paths}[name]

    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            return zipped.read(found_in(zipped.namelist()))
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return (tar.extractfile(found_in(tar.getnames())) or io.BytesIO()).read()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(member(sys.stdin.buffer.read(), sys.argv[1]))
    except (KeyError, tarfile.TarError, zipfile.BadZipFile):
        sys.exit(f"error: the download is no archive that holds {sys.argv[1]}")
