"""The one rule for outputs. Commands apply it before any work, and `staging` again when it writes.

An output never replaces an input, a read-only file, or anything that belongs to a run, a model folder or a data
folder other than its own. A model is replaced only by an export of the same weights, or under `--overwrite`. Any other
file that the user names is replaced.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from . import owners
from .streams import is_stream

STANDARD_INPUT, STANDARD_OUTPUT = Path("/dev/stdin"), Path("/dev/stdout")


class Claim(NamedTuple):
    """What a command that writes a model may replace: a model of the same `origin`, or any if it may `overwrite`."""

    origin: str  # a digest of the weights that the new model is made from
    overwrite: bool = False
    verify: Callable[[Path], None] | None = None  # sees the staged model, and raises if it must not go in place


def check_outputs(
    outputs: Mapping[str, Path | None], inputs: Iterable[Path | None] = (), claim: Claim | None = None
) -> None:
    """Applies the rule to files, which are given by their flags. An input that is a folder stands for its parts."""
    read = {key: path for one in filter(None, inputs) for path in _files_of(one) if (key := _identity(path))}
    written: dict[object, str] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if (key := _identity(path)) in read:
            name = "standard input" if read[key] == STANDARD_INPUT else read[key]
            alias = "" if name == path else f" ({name})"
            raise InputError(f"{flag} {path} is also an input{alias}, which would be lost; choose another name")
        if is_stream(path):
            continue
        if (other := written.setdefault(key or os.path.realpath(path), flag)) != flag:
            raise InputError(f"{other} and {flag} both name {path}")
        if path.is_dir():
            raise InputError(f"{flag} {path} is a folder; give the name of a file")
        if owner := owners.owner_of(path):
            raise InputError(f"{flag} {path} belongs to {owner}; choose another name")
        _require_writable(flag, path, (real := Path(os.path.realpath(path))).parent, [real])
        if owners.is_model_file(path):
            _require_claim(flag, path, claim)


def check_output_folder(
    flag: str,
    folder: Path,
    names: Collection[str],
    own: Collection[str],
    inputs: Iterable[Path | None] = (),
    claim: Claim | None = None,
) -> None:
    """Applies the rule to a command that writes `names` in a folder, in place of `own`, which it wrote before."""
    replaced = {_identity(folder / name): name for name in (*names, *own)}
    for path in filter(None, inputs):
        if (key := _identity(path)) and key in replaced:
            raise InputError(f"{path} is an input, and would be overwritten in {flag} {folder}; choose another folder")
    if not owners.is_in_own_run(folder):
        _refuse_training_folder(flag, folder, claim)
    for name in sorted(names):
        if (name not in own and os.path.lexists(folder / name)) or (folder / name).is_dir():
            raise InputError(f"{folder} already holds {name}, which this command did not write; choose another folder")
    if not own and any(owners.is_part(folder / name) for name in names):
        raise InputError(f"{flag} {folder} holds a model or data that this command did not write; choose another")
    _require_writable(flag, folder, folder.absolute(), [folder / name for name in (*names, *own)])
    if claim and own:
        _require_claim(flag, folder, claim)


def check_run_folder(flag: str, folder: Path) -> None:
    """Applies the rule to the folder of `gtrans train`, which itself decides whether a run there is its own."""
    if run := owners.run_of(folder):
        raise InputError(f"{flag} {folder} belongs to the run in {run}; choose another folder")
    if owners.is_part(folder / "dict.txt") or owners.is_save_dir(folder):
        raise InputError(f"{flag} {folder} holds a model or data that this command did not write; choose another")
    _require_writable(flag, folder, folder.absolute(), ())


def check_save_dir(flag: str, folder: Path) -> None:
    """Applies the rule to `fairseq-train`, which is also what trains in the folders of an unfinished run."""
    real = Path(os.path.realpath(folder))
    if run := folder if owners.is_run(folder) else owners.run_of(folder):
        if owners.is_finished(run) or real not in [(run / name).resolve() for name in owners.RUN_SAVE_DIRS]:
            raise InputError(f"{flag} {folder} belongs to the run in {run}; choose another folder")
    elif owners.is_save_dir(folder):  # a training that is there may go on
        return
    elif model := next((one for one in real.parents if (one / owners.DESCRIPTIONS[0]).is_file()), None):
        raise InputError(f"{flag} {folder} is inside the model folder {model}; choose another folder")
    elif owners.is_part(real / "dict.txt"):
        raise InputError(f"{flag} {folder} holds a model or data that this command did not write; choose another")


def _refuse_training_folder(flag: str, folder: Path, claim: Claim | None) -> None:
    if run := folder if owners.is_run(folder) else owners.run_of(folder):
        is_its_model = folder.resolve() == (run / owners.RUN_MODEL).resolve()
        if not (is_its_model and claim and claim.overwrite):
            advice = "give --overwrite to replace its model, or " if is_its_model and claim else ""
            raise InputError(f"{flag} {folder} belongs to the run in {run}; {advice}choose another folder")
    elif claim and owners.is_save_dir(folder):
        raise InputError(f"{flag} {folder} holds a training's checkpoints; choose another folder")


def _require_claim(flag: str, path: Path, claim: Claim | None) -> None:
    if claim is None:
        raise InputError(f"{flag} {path} would replace a model; choose another name")
    if not (claim.overwrite or owners.has_origin(path, claim.origin)):
        raise InputError(f"{flag} {path} holds another model; give --overwrite to replace it, or choose another name")


def _require_writable(flag: str, output: Path, folder: Path, files: Iterable[Path]) -> None:
    existing = next(one for one in (folder, *folder.parents) if os.path.lexists(one))
    if not existing.is_dir():
        raise InputError(f"cannot write to {flag} {output}: {existing} is not a folder")
    for path in filter(Path.exists, (*files, existing)):
        # The system lets root write anywhere, and lets anyone rename over a read-only file.
        if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise InputError(f"cannot write to {flag} {output}: {path} is read-only")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file. A terminal or a pipe has none: it can be both read and written."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_dev, status.st_ino
    return None


def _files_of(path: Path) -> Iterator[Path]:
    yield path
    with suppress(OSError, ValueError):
        yield from filter(owners.is_part, path.iterdir())
