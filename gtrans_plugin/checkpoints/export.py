"""Models without fusion for stock fairseq and CTranslate2, and GTrans with fewer groups."""

import shutil
import tempfile
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY
from omegaconf import OmegaConf

from ..checkpoint_file import read_checkpoint
from ..errors import InputError
from ..files import staging_file, staging_folder
from ..models import GTransModel
from ..models.transformer_config import TransformerConfig
from ..text.subwords import MODEL_FILE
from .fold import folded_weights
from .load import load_models

NOT_IN_FAIRSEQ = {
    "residual",
    "admin_init",
    "admin_fixed",
    "checkpoint_activations",
    "pretrained_encoder",
    "pretrained_decoder",
}


def export_fairseq(data: Path, path: Path, output: Path) -> None:
    """Writes a checkpoint of `--arch transformer`, which loads without `--user-dir`."""
    _save(_stock_checkpoint(data, path), path, output)


def export_groups(data: Path, path: Path, output: Path, groups: Mapping[str, Any]) -> None:
    """Writes GTrans with only the layers that `encoder_groups` and `decoder_groups` need, and no optimiser state."""
    (model,), _, _ = load_models(data, [path], groups, any_direction=True)
    if not isinstance(model, GTransModel):
        raise InputError(f"{path} is not a GTrans model, so it has no groups")
    state = read_checkpoint(path)
    flags = state["cfg"]["model"]
    (flags if isinstance(flags, dict) else vars(flags)).update(groups)
    state.pop("last_optimizer_state", None)
    extra = {"train_iterator": state["extra_state"]["train_iterator"]}
    _save(state | {"model": model.state_dict(), "extra_state": extra}, path, output)


def _save(state: dict[str, Any], path: Path, output: Path) -> None:
    if output.resolve() == path.resolve():
        raise InputError(f"--output {output} is the checkpoint itself")
    with staging_file(output) as staged:
        torch.save(state, staged)


def export_ctranslate2(data: Path, path: Path, output: Path) -> None:
    """Writes a CTranslate2 model folder, with the SentencePiece model if `data` has one."""
    try:
        from ctranslate2.converters import FairseqConverter
    except ImportError:
        raise InputError("--format ctranslate2 needs that package: pip install ctranslate2") from None
    state = _stock_checkpoint(data, path)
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


def _stock_checkpoint(data: Path, path: Path) -> dict[str, Any]:
    (model,), config, _ = load_models(data, [path], any_direction=True)
    _require_plain(model, path)
    if config.task._name != "translation":
        raise InputError(f"{path} is for --task {config.task._name}, and only translation can be exported")
    saved = read_checkpoint(path)
    task = OmegaConf.to_container(config.task, resolve=True, enum_to_str=True)
    old = saved["cfg"]
    criterion = old["criterion"]
    if isinstance(criterion, dict) and criterion["_name"] == "fused_probability":
        kept = {name: criterion[name] for name in ("label_smoothing", "sentence_avg")}
        criterion = {"_name": "label_smoothed_cross_entropy", **kept}
    versions = {"encoder.version": torch.tensor([3.0]), "decoder.version": torch.tensor([3.0])}
    return {
        "args": None,
        "cfg": old
        | {
            "common": old["common"] | {"user_dir": None},
            "task": task,
            "model": _stock_flags(model.config, task),
            "criterion": criterion,
            "optimizer": None,
        },
        "model": folded_weights(model) | versions,
        "optimizer_history": saved["optimizer_history"],
        "extra_state": {"train_iterator": saved["extra_state"]["train_iterator"]},
    }


def _require_plain(model: Any, path: Path) -> None:
    if not isinstance(getattr(model, "config", None), TransformerConfig):
        raise InputError(f"{path} is not a GTrans or an Admin model, so there is nothing to fold")
    if model.encoder.fusion.gates is not None:
        raise InputError(f"{path} fuses encoder layers (--encoder-group-type), which a plain Transformer cannot")
    if model.decoder.fusion.gates is not None or model.decoder.mixer.scores is not None:
        raise InputError(f"{path} fuses decoder layers (--decoder-group-type), which a plain Transformer cannot")


def _stock_flags(config: TransformerConfig, task: Any) -> Namespace:
    shared = {item.name for item in fields(TransformerConfig)} - NOT_IN_FAIRSEQ
    flags = Namespace(**task)  # fairseq keeps the task's flags beside the model's, and converters read them
    vars(flags).update({name: getattr(config, name) for name in shared})
    flags.task, flags.arch, flags._name = "translation", "transformer", "transformer"
    flags.encoder_normalize_before = flags.decoder_normalize_before = config.residual == "pre"
    ARCH_CONFIG_REGISTRY["transformer"](flags)
    return flags
