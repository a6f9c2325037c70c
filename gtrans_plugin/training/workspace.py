"""The `--output` folder of `gtrans train`: which run it belongs to, and how far that has come."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..corpus.formats import corpus_files
from ..errors import InputError
from ..files import inside_run, staging_file
from .settings import Settings

RECORD_NAME = "run.json"
RECORD_VERSION = 1
CONFIG_NAME = "config.yaml"
OWN_NAMES = ("text", "data", "reverse", "checkpoints", "tensorboard", "model", "curves.png", "test.txt", CONFIG_NAME)
SPLIT = "split"  # the one step that depends on the corpus alone

Result = TypeVar("Result")


class Workspace:
    """Steps are done once, and `run.json` keeps their results and the time that they took."""

    def __init__(self, folder: Path, started: float) -> None:
        self.folder, self.started = folder, started
        self.record: dict[str, Any] = {"version": RECORD_VERSION, "seconds": 0.0, "steps": {}}

    @property
    def steps(self) -> dict[str, Any]:
        return self.record["steps"]

    def seconds_spent(self) -> float:
        """Over all the run's starts, without the work that an interruption lost."""
        return time.monotonic() - self.started

    def count_as_spent(self, seconds: float) -> None:
        self.started -= seconds

    def once(self, step: str, do: Callable[[], Result]) -> Result:
        """The result must be something that JSON can hold."""
        if step not in self.steps:
            self.steps[step] = do()
            self.record["seconds"] = round(self.seconds_spent(), 1)
            self._save()
        return self.steps[step]

    def write_config(self, text: str) -> bool:
        """False if the user's own file, or one that they changed, is there and stays."""
        path = self.folder / CONFIG_NAME
        if path.exists() and path.read_bytes() != self.record.get("config", "").encode():
            return False
        self.record["config"] = text
        self._save()
        with staging_file(path) as staged:
            staged.write_text(text, "utf-8")
        return True

    def claim(self, settings: Settings, config: Path | None) -> None:
        """Takes an unused folder, or goes on with the same run. Until a checkpoint exists, settings may change."""
        asked: dict[str, Any] = {"corpus": _corpus_identity(settings), "options": _options_identity(settings)}
        if (self.folder / RECORD_NAME).exists():
            self.record = self._read()
        else:
            for path in (self.folder / name for name in OWN_NAMES):
                if os.path.lexists(path) and not (config and path.exists() and path.samefile(config)):
                    raise InputError(f"--output {self.folder} already holds {path.name}; choose another folder")
        if SPLIT in self.steps and (name := _first_difference(asked["corpus"], self.record["corpus"])):
            raise InputError(f"{self.folder} holds a run with another {name}; choose another --output")

        planned = self.steps.get("plan", {})
        changed = _first_difference(asked["options"], self.record.get("options", {}))
        changed = changed or _first_difference(settings.plan, planned, "plan: {}")
        if changed and any(self.folder.glob("*/checkpoint_last.pt")):
            raise InputError(f"{self.folder} holds a run with other {changed}; repeat that, or choose another --output")
        if changed or SPLIT not in self.steps:
            self.record |= asked | {"seconds": 0.0, "steps": {SPLIT: self.steps[SPLIT]} if SPLIT in self.steps else {}}
            self._save()
        self.count_as_spent(self.record["seconds"])

    def _read(self) -> dict[str, Any]:
        try:
            record = json.loads((self.folder / RECORD_NAME).read_bytes())
            if record["version"] == RECORD_VERSION and {"corpus", "options", "seconds", "steps"} <= record.keys():
                return record
        except (ValueError, TypeError, KeyError):
            pass
        raise InputError(f"{self.folder / RECORD_NAME} is not this release's record of a run; choose another --output")

    def _save(self) -> None:
        with staging_file(self.folder / RECORD_NAME) as staged:
            staged.write_text(json.dumps(self.record, indent=2) + "\n")


@contextmanager
def open_workspace(folder: Path, settings: Settings, config: Path | None, started: float) -> Iterator[Workspace]:
    """The folder is locked for as long as this process lives."""
    _corpus_identity(settings, digest=lambda path: "")  # a mistyped name leaves no folder behind
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot use --output {folder}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another gtrans train is running in {folder}") from None
        except OSError:
            pass  # some network disks cannot lock a folder
        workspace = Workspace(folder, started)
        with inside_run(folder):
            workspace.claim(settings, config)
            yield workspace
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot use {error.filename or folder}: {error.strerror or error}") from None
    finally:
        os.close(lock)


def _digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is read more than once, so it must be a file" if path.exists() else f"no file {path}")
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _corpus_identity(settings: Settings, digest: Callable[[Path], str] = _digest) -> dict[str, Any]:
    """By contents: a corpus may move, but not change."""
    given: dict[str, Sequence[str | None]] = {
        "corpus": settings.corpora,
        "--valid": [settings.valid],
        "--test": [settings.test],
    }
    files = {
        name: [digest(path) for corpus in corpora if corpus for path in corpus_files(corpus, settings.languages)]
        for name, corpora in given.items()
    }
    return {"pair of languages": list(settings.languages), **files, "--columns": settings.columns}


def _options_identity(settings: Settings) -> dict[str, Any]:
    return {
        "--minutes": settings.minutes,
        "--from": settings.from_model and _digest(Path(settings.from_model, "model.pt")),
        "--monolingual": settings.monolingual and _digest(Path(settings.monolingual)),
        "flags for fairseq-train": settings.flags,
    }


def _first_difference(asked: Mapping[str, Any], recorded: Mapping[str, Any], label: str = "{}") -> str | None:
    return next((label.format(name) for name, value in asked.items() if recorded.get(name) != value), None)
