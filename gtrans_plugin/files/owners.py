"""Tells whether a path belongs to a run, a model or prepared data, from its name and its neighbours."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

RUN_RECORD, RUN_MODEL = "run.json", "model"
# What `gtrans train` writes in its folder. Other names there are the user's.
RUN_ENTRIES = (
    *(RUN_RECORD, RUN_MODEL, "text", "data", "start", "reverse", "checkpoints", "tensorboard"),
    *("curves.png", "test.txt", "config.yaml"),
)
RUN_SAVE_DIRS = ("checkpoints", "reverse")
RUN_CHECKPOINT = re.compile(r"checkpoint(\d+|_\d+_\d+|_last|_best|\.best_.+)\.pt")
SAVE_DIR_NOTES = ("train.log", ".lock")
COMPANIONS = ("seen.npz", "casing.*.json")
DESCRIPTIONS = ("gtrans.json", "config.json")  # ours, and that of CTranslate2 or Hugging Face
# What a data folder or a model folder is made of, and the files that show a folder to be one.
PART = re.compile(
    r"dict(\..+)?\.txt|([\w-]+\.)?(sentencepiece\.bpe\.model|vocab\.json|merges\.txt)|bpecodes|model\.pt"
    r"|(shared|source|target)_vocabulary\.json|.+\.(idx|bin|onnx|safetensors)|(gtrans|config|tokenizer)\.json"
    r"|preprocess\.log|seen\.npz|casing\..+\.json"
)
SIGNS = ("*.idx", "gtrans.json", "*_vocabulary.json", "*.safetensors")
SPLIT_FILE = re.compile(r"(?:train|valid|test)\.(.+)")
SPLITS, DROPPED_FILE = ("train", "valid", "test"), "dropped.tsv"
OLD_TORCH_MAGIC = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # from before torch saved zip files

_own_runs: list[Path] = []


@contextmanager
def inside_run(folder: Path) -> Iterator[None]:
    """While the block lasts, this process is the run in `folder`, and writes that run's files."""
    _own_runs.append(run := folder.resolve())
    try:
        yield
    finally:
        _own_runs.remove(run)


def is_in_own_run(path: Path) -> bool:
    return any(parent.resolve() in _own_runs for parent in path.absolute().parents)


def is_run(folder: Path) -> bool:
    record = _json_object(folder / RUN_RECORD)
    return "version" in record and ("request" in record or "steps" in record)


def is_finished(run: Path) -> bool:
    record = _json_object(run / RUN_RECORD)
    return bool(record.get("tested")) or "test" in record.get("steps", ())  # as version 1 has it


def run_of(path: Path) -> Path | None:
    """The folder of `gtrans train` that has this path as its own, whether or not it exists yet."""
    for whole in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):  # noqa: PTH100 (links may lead in or out)
        for entry in (whole, *whole.parents):
            if entry.name in RUN_ENTRIES and is_run(entry.parent):
                return entry.parent
    return None


def is_save_dir(folder: Path) -> bool:
    return any(folder.glob("checkpoint_last*.pt"))


def is_part(path: Path) -> bool:
    """Whether a data folder or a model folder has this file, or would take it for its own."""
    folder, name = path.parent, path.name
    listed = _json_object(folder / DESCRIPTIONS[0]).get("files")
    if folder.name.startswith("earlier-vocabulary-") or (isinstance(listed, dict) and name in listed):
        return True
    if path.suffix == ".txt" and path.with_suffix(".idx").exists():  # a held-out set's text
        return True
    if not PART.fullmatch(name):
        return False
    is_undescribed_model = (folder / "model.pt").exists() and any(folder.glob("dict*.txt"))
    return is_undescribed_model or any(any(folder.glob(sign)) for sign in SIGNS)


def owner_of(path: Path) -> str | None:
    """What a file belongs to, in the words of a message. It is None for a plain file, and for a lone model."""
    if is_in_own_run(path):
        return None
    if run := run_of(path):
        return f"the run in {run}"
    path = Path(os.path.realpath(path))
    folder = path.parent
    if is_part(path):
        return f"the model or data in {folder}"
    if (RUN_CHECKPOINT.fullmatch(path.name) or path.name in SAVE_DIR_NOTES) and is_save_dir(folder):
        return f"the training in {folder}"
    return f"the splits in {folder}" if _is_split(path) else None


def _is_split(path: Path) -> bool:
    """Whether `write_splits` wrote it."""
    folder, found = path.parent, SPLIT_FILE.fullmatch(path.name)
    if not (path.exists() and (folder / DROPPED_FILE).exists()):
        return False
    if found:
        return all((folder / f"{split}.{found[1]}").exists() for split in SPLITS)
    return path.name == DROPPED_FILE and any(map(_is_split, folder.glob("train.*")))


def is_model_file(path: Path) -> bool:
    return _pickle_of(path) is not None or (path.is_file() and path.suffix in (".onnx", ".safetensors"))


def has_origin(path: Path, origin: str) -> bool:
    """Whether the checkpoint or the model folder records that it was made from these weights."""
    if path.is_dir():
        return any(_json_object(path / name).get("origin") == origin for name in DESCRIPTIONS)
    return origin.encode() in (_pickle_of(path) or b"")


def _json_object(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and isinstance(contents := json.loads(path.read_bytes()), dict):
            return contents
    return {}


def _pickle_of(path: Path) -> bytes | None:
    """The pickle in a file of torch's, without its tensors and without loading it. None for any other file."""
    with suppress(OSError, zipfile.BadZipFile, StopIteration), path.open("rb") as file:
        if file.read(len(OLD_TORCH_MAGIC)) == OLD_TORCH_MAGIC:
            return file.read(2**20)
        with zipfile.ZipFile(file) as archive:
            return archive.read(next(name for name in archive.namelist() if name.endswith("/data.pkl")))
    return None
