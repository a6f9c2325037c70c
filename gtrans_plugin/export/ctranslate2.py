"""`--format ctranslate2`: a model without fusion, for that engine."""

import shutil
import tempfile
from pathlib import Path

from ..errors import InputError
from ..files import staging_folder
from ..files.rules import check_output_folder
from ..files.staging import clear_leftovers
from ..store.checkpoint import save_checkpoint_as
from ..text.subwords import MODEL_FILE
from .stock import stock_checkpoint

VOCABULARIES = [f"{side}_vocabulary.json" for side in ("shared", "source", "target")]
FILES = ("model.bin", "config.json", *VOCABULARIES, MODEL_FILE)


def export_ctranslate2(data: Path, path: Path, output: Path, ema: bool = False) -> None:
    """Writes a CTranslate2 model folder, with the SentencePiece model if `data` has one."""
    try:
        from ctranslate2.converters import FairseqConverter
    except ImportError:
        raise InputError("--format ctranslate2 needs that package: pip install ctranslate2") from None
    clear_leftovers(output)
    check_output_folder("--output", output, FILES, _own_files(output), [path, data / MODEL_FILE])
    state = stock_checkpoint(data, path, ema)
    flags = state["cfg"]["model"]
    for name in ("embed_dim", "attention_heads"):
        if getattr(flags, f"encoder_{name}") != getattr(flags, f"decoder_{name}"):
            flag = name.replace("_", "-")
            raise InputError(f"CTranslate2 needs --encoder-{flag} to equal --decoder-{flag}, unlike in {path}")
    with tempfile.TemporaryDirectory() as scratch, staging_folder(output, _own_files) as staging:
        save_checkpoint_as(state, Path(scratch, "model.pt"))
        FairseqConverter(str(Path(scratch, "model.pt")), str(data)).convert(str(staging), force=True)
        if (data / MODEL_FILE).is_file():
            shutil.copy(data / MODEL_FILE, staging)


def _own_files(folder: Path) -> list[str]:
    """Those of an earlier export, if that is what the folder holds."""
    is_export = (folder / "model.bin").is_file() and any((folder / name).is_file() for name in VOCABULARIES)
    return [name for name in FILES if is_export and (folder / name).is_file()]
