"""`--format ctranslate2`: a model without fusion, for that engine."""

import shutil
import tempfile
from pathlib import Path

import torch

from ..errors import InputError
from ..files import staging_folder
from ..text.subwords import MODEL_FILE
from .stock import stock_checkpoint


def export_ctranslate2(data: Path, path: Path, output: Path, ema: bool = False) -> None:
    """Writes a CTranslate2 model folder, with the SentencePiece model if `data` has one."""
    try:
        from ctranslate2.converters import FairseqConverter
    except ImportError:
        raise InputError("--format ctranslate2 needs that package: pip install ctranslate2") from None
    state = stock_checkpoint(data, path, ema)
    flags = state["cfg"]["model"]
    for name in ("embed_dim", "attention_heads"):
        if getattr(flags, f"encoder_{name}") != getattr(flags, f"decoder_{name}"):
            flag = name.replace("_", "-")
            raise InputError(f"CTranslate2 needs --encoder-{flag} to equal --decoder-{flag}, unlike in {path}")
    with tempfile.TemporaryDirectory() as scratch, staging_folder(output) as staging:
        torch.save(state, Path(scratch, "model.pt"))
        FairseqConverter(str(Path(scratch, "model.pt")), str(data)).convert(str(staging), force=True)
        if (data / MODEL_FILE).is_file():
            shutil.copy(data / MODEL_FILE, staging)
