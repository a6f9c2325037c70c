"""A model folder: the weights, the vocabulary, and a JSON file that describes them. It needs no torch."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from ..errors import InputError
from ..files.owners import COMPANIONS, RUN_MODEL, RUN_RECORD
from ..files.rules import Claim, check_output_folder
from ..files.staging import clear_leftovers, staging_folder
from ..options import require_known
from ..text.tokenizers import TOKENIZER_FILES
from .settings import Decoding, TextRules
from .subwords import clean_subword_models

MODEL_NAME = "model.pt"  # the name that fairseq's `from_pretrained` looks for
ONNX_NAME = "model.onnx"  # in its place, in an ONNX export
ONNX_WEIGHTS = "model.onnx.data"  # beside a graph whose weights one file cannot hold
DESCRIPTION_NAME = "gtrans.json"
HOW_TO_MAKE = "`gtrans export --format folder` makes one"
FOLDER_VERSION = 2  # version 1 records no origin

PathLike = str | os.PathLike[str]


@dataclass
class Description:
    """What `gtrans.json` holds. A language model has no source language, and a pretrained one may name none."""

    architecture: str
    task: str
    source_languages: list[str] = field(default_factory=list)
    target_languages: list[str] = field(default_factory=list)
    text: TextRules = field(default_factory=TextRules)
    decoding: Decoding = field(default_factory=Decoding)
    published: dict[str, str] = field(default_factory=dict)  # the name and the licence of the model that it began as
    files: dict[str, str] = field(default_factory=dict)  # each one's sha256
    origin: str | None = None  # a digest of the weights that it was made from

    @property
    def has_one_direction(self) -> bool:
        return len(self.source_languages) == len(self.target_languages) == 1


def is_model_folder(folder: Path) -> bool:
    return (folder / DESCRIPTION_NAME).is_file()


def require_model_folder(folder: Path, flag: str = "", advice: str = HOW_TO_MAKE) -> None:
    """People often name a run for its model, so the refusal points there."""
    if is_model_folder(folder):
        return
    if is_model_folder(folder / RUN_MODEL):
        advice = f"the run's model is {folder / RUN_MODEL}"
    elif (folder / RUN_RECORD).is_file():
        advice = "it is a run that has delivered no model; if it was interrupted, repeat its `gtrans train` command"
    raise InputError(f"{flag} {folder} is not a model folder; {advice}".lstrip())


def is_in_model_folder(checkpoint: Path) -> bool:
    """Says whether it is the folder's own model, which the description is about."""
    return checkpoint.name == MODEL_NAME and is_model_folder(checkpoint.parent)


def model_file(path: PathLike) -> Path:
    """A folder stands for its model."""
    return Path(path, MODEL_NAME) if Path(path).is_dir() else Path(path)


def is_onnx_folder(folder: Path) -> bool:
    if not is_model_folder(folder):
        if (folder / ONNX_NAME).is_file() and not (folder / MODEL_NAME).is_file():
            raise InputError(f"the model folder {folder} has lost its {DESCRIPTION_NAME}")
        return False
    return ONNX_NAME in _read_description(folder / DESCRIPTION_NAME).files


def open_folder(folder: Path) -> Description:
    """The description, once every file is found to be the one that it lists."""
    description = _read_description(folder / DESCRIPTION_NAME)
    for name, digest in description.files.items():
        if not (folder / name).is_file():
            raise InputError(f"the model folder {folder} has lost its {name}")
        if _sha256(folder / name) != digest:
            raise InputError(f"{folder / name} is not this model's own file: it was replaced, changed or cut short")
    for path in sorted(folder.iterdir()):
        if path.name not in description.files and _is_tokenizer_file(path.name):
            raise InputError(f"{path} is not this model's own file, and would be taken for its tokeniser")
    return description


def companion_files(folder: Path) -> list[Path]:
    """The files about the training text that travel from a data folder into each model folder made from it."""
    found = sorted(path for pattern in COMPANIONS for path in folder.glob(pattern) if path.is_file())
    return [path for path in found if path.name in _own_files(folder)] if is_model_folder(folder) else found


def check_destination(folder: Path, claim: Claim, inputs: Iterable[Path] = ()) -> None:
    """Applies the rule for outputs to a model folder, in which no other file may be taken for the model's."""
    clear_leftovers(folder)
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    taken = [
        name
        for name in names
        if re.fullmatch(r"model\.(pt|onnx(\.data)?)|dict.*\.txt|.*\.idx", name) or _is_tokenizer_file(name)
    ]
    check_output_folder("--output", folder, [*taken, DESCRIPTION_NAME], _own_files(folder), inputs, claim)


def _own_files(folder: Path) -> list[str]:
    return [DESCRIPTION_NAME, *_read_description(folder / DESCRIPTION_NAME).files] if is_model_folder(folder) else []


@contextmanager
def writing_folder(folder: Path, description: Description, claim: Claim) -> Iterator[Path]:
    """An empty folder for the model's files. They are described, and then replace those of an earlier export."""
    check_destination(folder, claim)
    with staging_folder(folder, _own_files, claim) as staging:
        yield staging
        clean_subword_models(staging)
        files = {path.name: _sha256(path) for path in sorted(staging.iterdir())}
        contents = {"version": FOLDER_VERSION, **asdict(description), "files": files, "origin": claim.origin}
        (staging / DESCRIPTION_NAME).write_text(json.dumps(contents, indent=2) + "\n", "utf-8")


def as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"expected the path of a file or a folder, not {value!r:.80}")
    return Path(value)


def checkpoint_paths(data: Path, path: PathLike | Sequence[PathLike] | None) -> list[Path]:
    """The checkpoints that a caller names, where a folder stands for its model. By default it is `data`'s."""
    if path is None and not (data / MODEL_NAME).is_file():
        advice = "give one from `gtrans export --format folder`, or a data folder with --path"
        if not data.exists():
            raise InputError(f"there is no folder {data}; {advice}")
        require_model_folder(data, advice=advice)
    if path is None and is_onnx_folder(data):
        raise InputError(f"{data} is an ONNX export, which only translates; give the model that it was made from")
    is_list = isinstance(path, Iterable) and not isinstance(path, str | bytes)
    paths: Any = path if is_list else [data if path is None else path]
    if not (found := [model_file(as_path(one)) for one in paths]):
        raise InputError("the list of checkpoints is empty")
    return found


def _is_tokenizer_file(name: str) -> bool:
    """Alone or after a language, as in `de.vocab.json`; but not the `._` twins that macOS leaves."""
    return name in TOKENIZER_FILES or (not name.startswith(".") and name.partition(".")[2] in TOKENIZER_FILES)


def _read_description(path: Path) -> Description:
    try:
        contents = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    version = contents.pop("version", None) if isinstance(contents, dict) else None
    if type(version) is not int:
        raise InputError(f"{path} does not describe a model: it has no version")
    if version > FOLDER_VERSION:
        raise InputError(f"{path} has version {version}, and this release reads up to {FOLDER_VERSION}: upgrade it")
    description = _parse(contents, path)
    if any(Path(name).name != name for name in description.files):
        raise InputError(f"{path} lists a file outside its folder")
    return description


def _parse(contents: dict[str, Any], path: Path) -> Description:
    """People edit the defaults, so each key and type is checked."""
    types, values = get_type_hints(Description), {}
    for name, value in contents.items():
        require_known(name, types, path)
        is_section = types[name] in (Decoding, TextRules)
        if not _fits(value, dict if is_section else types[name]):
            raise InputError(f"{path}: {name} cannot be {json.dumps(value)}")
        values[name] = types[name].from_mapping(value, path) if is_section else value
    try:
        return Description(**values)
    except TypeError:
        raise InputError(f"{path} does not name the model's architecture and task") from None


def _fits(value: Any, kind: Any) -> bool:
    if get_origin(kind) in (list, dict):
        return type(value) is get_origin(kind) and all(type(item) is str for item in value)
    return isinstance(value, kind)


def _sha256(path: Path) -> str:
    try:
        status = path.stat()
        return _hash(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=64)
def _hash(path: Path, *_state: int) -> str:
    """Kept while the file is unchanged, since loading a model opens its folder several times."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
