"""`--format ctranslate2`: a model without fusion for that engine, with its SentencePiece model if it has one."""

import json
import shutil
import tempfile
from pathlib import Path

import torch

from ..errors import InputError, require
from ..files import staging_folder
from ..files.rules import check_output_folder
from ..files.staging import clear_leftovers
from ..loading.models import Loaded
from ..store.checkpoint import save_checkpoint_as
from ..store.subwords import clean_subword_models
from ..text.subwords import MODEL_FILE
from .formats import Export, Format
from .probe import Answer, Probe
from .stock import stock_checkpoint

SETTINGS = "config.json"
VOCABULARIES = [f"{side}_vocabulary.json" for side in ("shared", "source", "target")]
FILES = ("model.bin", SETTINGS, *VOCABULARIES, MODEL_FILE)


def _check(export: Export) -> None:
    require("ctranslate2", "ctranslate2", "--format ctranslate2")
    source, output = export.source, export.output
    clear_leftovers(output)
    inputs = [source.path, source.data / MODEL_FILE]
    check_output_folder("--output", output, FILES, _own_files(output), inputs, source.claim)


def _write(export: Export, loaded: Loaded) -> None:
    from ctranslate2.converters import FairseqConverter

    source = export.source
    state = stock_checkpoint(export, loaded)
    flags = state["cfg"]["model"]
    for name in ("embed_dim", "attention_heads"):
        if getattr(flags, f"encoder_{name}") != getattr(flags, f"decoder_{name}"):
            flag = name.replace("_", "-")
            raise InputError(f"CTranslate2 needs --encoder-{flag} to equal --decoder-{flag}, unlike in {source.path}")
    with tempfile.TemporaryDirectory() as scratch, staging_folder(export.output, _own_files, source.claim) as staging:
        save_checkpoint_as(state, Path(scratch, "model.pt"))
        FairseqConverter(str(Path(scratch, "model.pt")), str(source.data)).convert(str(staging), force=True)
        settings = json.loads((staging / SETTINGS).read_bytes()) | {"origin": source.claim.origin}
        (staging / SETTINGS).write_text(json.dumps(settings, indent=2) + "\n")
        if (source.data / MODEL_FILE).is_file():
            shutil.copyfile(source.data / MODEL_FILE, staging / MODEL_FILE)
            clean_subword_models(staging)


def _read(folder: Path, probe: Probe) -> Answer:
    """The engine ends each sentence by itself."""
    import ctranslate2

    task, engine = probe.loaded.task, ctranslate2.Translator(str(folder), compute_type="float32")
    sources = [[task.source_dictionary[index] for index in probe.framed(pair)[:-1]] for pair in probe.pairs]
    targets = [[task.target_dictionary[index] for index in pair.target[:-1]] for pair in probe.pairs]
    return Answer(probe.pairs, [torch.tensor(one.log_probs) for one in engine.score_batch(sources, targets)])


def _own_files(folder: Path) -> list[str]:
    """The files of an earlier export, if that is what the folder holds."""
    is_export = (folder / "model.bin").is_file() and any((folder / name).is_file() for name in VOCABULARIES)
    return [name for name in FILES if is_export and (folder / name).is_file()]


export_ctranslate2 = Format("ctranslate2", _check, _write, _read)
