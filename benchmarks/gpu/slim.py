"""Takes the examples out of fairseq's wheel for the bundle. Their sound samples and pictures are most of its size."""

import sys
import zipfile
from pathlib import Path

EXAMPLES = "fairseq/examples/"


def drop_examples(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as whole:
        kept = [(item, whole.read(item)) for item in whole.infolist() if not item.filename.startswith(EXAMPLES)]
    with zipfile.ZipFile(wheel, "w") as slim:
        for item, content in kept:
            if item.filename.endswith(".dist-info/RECORD"):
                content = b"".join(row for row in content.splitlines(True) if not row.startswith(EXAMPLES.encode()))
            slim.writestr(item, content)


if __name__ == "__main__":
    drop_examples(Path(sys.argv[1]))
