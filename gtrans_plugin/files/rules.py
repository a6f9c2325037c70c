"""The one rule for outputs: what a command may not write over. It is checked before any work."""

import json
import os
import re
import stat
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from .streams import is_stream

STANDARD_INPUT, STANDARD_OUTPUT = Path("/dev/stdin"), Path("/dev/stdout")
# What a data folder or an export is made of, beside its checkpoint.
VOCABULARY = re.compile(
    r"dict(\..+)?\.txt|([\w-]+\.)?(sentencepiece\.bpe\.model|vocab\.json|merges\.txt)|bpecodes"
    r"|(shared|source|target)_vocabulary\.json"
)
WEIGHTS_AND_DATA = re.compile(r".+\.(idx|bin|onnx)|(gtrans|config)\.json")
RUN_CHECKPOINT = re.compile(r"checkpoint(\d+|_\d+_\d+|_last|_best|\.best_.+)\.pt")
OLD_TORCH_MAGIC = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # from before torch saved zip files


def check_outputs(
    outputs: Mapping[str, Path | None], inputs: Iterable[Path | None], is_checkpoint: bool = False
) -> None:
    """Refuses a file that is an input by any name, that another output names too, or that holds a model.

    `outputs` are by flag. An input that is a folder stands for its model and data. A checkpoint may replace
    another, but not one that a training saved or a model folder holds.
    """
    read = {key: path for one in filter(None, inputs) for path in _files_of(one) if (key := _identity(path))}
    written: dict[object, str] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if (key := _identity(path)) in read:
            name = "standard input" if read[key] == STANDARD_INPUT else read[key]
            alias = f" ({name})" * (name != path)
            raise InputError(f"{flag} {path} is also an input{alias}, which would be lost; choose another name")
        if is_stream(path):
            continue
        if (other := written.setdefault(key or os.path.realpath(path), flag)) != flag:
            raise InputError(f"{other} and {flag} both name {path}")
        if path.is_dir():
            raise InputError(f"{flag} {path} is a folder; give the name of a file")
        if what := _model_at(Path(os.path.realpath(path)), is_checkpoint):
            raise InputError(f"{flag} {path} would replace {what}; choose another name")
        _require_writable(flag, path, Path(os.path.realpath(path)).parent)


def check_output_folder(
    flag: str, folder: Path, names: Collection[str], own: Collection[str], inputs: Iterable[Path | None] = ()
) -> None:
    """For a command that will write `names` there, in place of `own`, the files of its earlier run."""
    _require_writable(flag, folder, folder.absolute())
    replaced = {_identity(folder / name): name for name in (*names, *own)}
    for path in filter(None, inputs):
        if (key := _identity(path)) and key in replaced:
            raise InputError(f"{path} is an input, and would be overwritten in {flag} {folder}; choose another folder")
    check_replacement(folder, names, own)


def check_replacement(folder: Path, names: Collection[str], own: Collection[str]) -> None:
    for name in sorted(names):
        if (name not in own and os.path.lexists(folder / name)) or (folder / name).is_dir():
            raise InputError(f"{folder} already holds {name}, which this command did not write; choose another folder")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file. A terminal or a pipe has none: it can be both read and written."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_dev, status.st_ino
    return None


def _files_of(path: Path) -> Iterator[Path]:
    yield path
    with suppress(OSError):
        for file in path.iterdir():
            is_kept_text = file.suffix == ".txt" and file.with_suffix(".idx").exists()
            if is_kept_text or file.name == "model.pt" or _is_part(file):
                yield file


def _is_part(path: Path) -> bool:
    """Of a data folder or an exported model, as its name and its neighbours show."""
    if not (VOCABULARY.fullmatch(path.name) or WEIGHTS_AND_DATA.fullmatch(path.name)):
        return False
    return any(any(path.parent.glob(sign)) for sign in ("*.idx", "gtrans.json", "model.pt", "*_vocabulary.json"))


def _model_at(path: Path, is_checkpoint: bool) -> str | None:
    if not path.is_file():
        return None
    if _is_part(path) or _is_listed(path):
        return f"a part of the model or data in {path.parent}"
    contents = _checkpoint_contents(path)
    if contents is None:
        return None
    is_in_run = RUN_CHECKPOINT.fullmatch(path.name) and (path.parent / "checkpoint_last.pt").exists()
    if is_in_run or b"last_optimizer_state" in contents:
        return "a checkpoint that a training saved"
    return None if is_checkpoint else "a checkpoint"


def _is_listed(path: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return path.name in json.loads((path.parent / "gtrans.json").read_bytes())["files"]
    return False


def _checkpoint_contents(path: Path) -> bytes | None:
    """The pickle in a file of torch's, without its tensors and without loading it. None for any other file."""
    with suppress(OSError, zipfile.BadZipFile, StopIteration), path.open("rb") as file:
        if file.read(len(OLD_TORCH_MAGIC)) == OLD_TORCH_MAGIC:
            return file.read(2**20)
        with zipfile.ZipFile(file) as archive:
            return archive.read(next(name for name in archive.namelist() if name.endswith("/data.pkl")))
    return None


def _require_writable(flag: str, path: Path, folder: Path) -> None:
    existing = next(one for one in (folder, *folder.parents) if os.path.lexists(one))
    if not existing.is_dir():
        raise InputError(f"cannot write to {flag} {path}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {flag} {path}: {existing} is read-only")
