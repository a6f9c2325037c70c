"""One run's job, as a process of its own gets it, and the files that it leaves in the run's folder."""

import argparse
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn

from ..device import Device
from ..errors import InputError
from ..files import staging_file
from ..inference.options import TRANSLATION_OPTIONS, Outputs
from ..training.flags import has_flag
from ..training.launch import Training

LOG, TRAINED = "train.log", "trained.json"
USUAL_FLAGS = ("--log-format", "json", "--log-interval", "20")


@dataclass(frozen=True)
class Text:
    """A held-out set to translate. `name` tells it, and the way to translate it, from any other."""

    name: str
    source: str
    reference: str
    lines: int | None = None  # how many are used, evenly spread


@dataclass(frozen=True)
class Job:
    """It trains in `folder`, and translates `valid` and `test`. Whatever of that is done already, it leaves."""

    title: str
    folder: str
    start: str  # the folder at which relative paths in the flags start
    flags: list[str]
    data: str | None  # a prepared folder, for a plain fairseq-train
    steps: dict[str, Any] | None  # or else the settings of `gtrans train`
    languages: list[str]
    user_dir: str | None
    user_digest: str | None  # of its code, as the folder's name has it
    checkpoint: str
    translate: list[str]
    valid: Text
    test: Text | None

    @classmethod
    def from_json(cls, written: str) -> "Job":
        values = json.loads(written)
        return cls(**values | {split: values[split] and Text(**values[split]) for split in ("valid", "test")})

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @property
    def log(self) -> Path:
        return Path(self.folder, LOG)

    @property
    def trained(self) -> Path:
        return Path(self.folder, TRAINED)

    @property
    def is_multilingual(self) -> bool:
        return has_flag(self.flags, "--lang-pairs")

    def training(self, device: Device | None) -> Training:
        """Returns the plain `fairseq-train` of a job that has `data`."""
        flags = [*USUAL_FLAGS, *self.flags]
        if not has_flag(flags, "--keep-last-epochs"):
            flags.append("--no-epoch-checkpoints")
        if not self.is_multilingual:
            flags += ["--source-lang", self.languages[0], "--target-lang", self.languages[1]]
        return Training(Path(str(self.data)), Path(self.folder), flags, device)

    def translations(self, text: Text) -> Path:
        return Path(self.folder, f"{text.name}.txt")

    def scores(self, text: Text) -> Path:
        """This file is written after the translations, so it shows that they are whole."""
        return Path(self.folder, f"{text.name}.json")

    def texts_left(self) -> list[Text]:
        texts = filter(None, (self.valid, self.test))
        return [one for one in texts if not all(map(Path.is_file, (self.scores(one), self.translations(one))))]

    def is_done(self) -> bool:
        return self.trained.is_file() and not self.texts_left()


def write_text(path: Path, text: str) -> None:
    with staging_file(path) as staged:
        staged.write_text(text, "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged; delete it, and it is made again") from None


def code_digest(folder: Path) -> str:
    """Tells one state of a package's Python files from another."""
    found = hashlib.sha256()
    for path in sorted(folder.rglob("*.py")) if folder.is_dir() else [folder]:
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            found.update(f"{path.relative_to(folder)}\0".encode(errors="replace") + path.read_bytes())
    return found.hexdigest()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"translate: {message}")


def translation_options(flags: Sequence[str]) -> dict[str, Any]:
    """Turns flags of `gtrans translate` into `Translator`'s keywords."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    groups = [group for group in TRANSLATION_OPTIONS.values() if group is not Outputs]
    for group in groups:
        group.add_flags(parser)
    given = parser.parse_args(flags)
    for group in groups:
        group.from_args(given)
    return vars(given)
