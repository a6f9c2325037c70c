"""`--format fairseq`: a model without fusion as fairseq's own Transformer."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY
from omegaconf import OmegaConf

from ..errors import InputError
from ..models.config import FAIRSEQ
from ..models.transformer_config import TransformerConfig
from ..store.checkpoint import read_checkpoint
from .fold import folded_weights
from .source import check_checkpoint_output, load_for_export, save_checkpoint


def export_fairseq(data: Path, path: Path, output: Path, ema: bool = False) -> None:
    """Writes a checkpoint of `--arch transformer`, which loads without `--user-dir`."""
    check_checkpoint_output(data, path, output)
    save_checkpoint(stock_checkpoint(data, path, ema), path, output)


def stock_checkpoint(data: Path, path: Path, ema: bool) -> dict[str, Any]:
    model, config, _ = load_for_export(data, path, ema)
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
    if flags := model.config.unknown_to(FAIRSEQ):
        raise InputError(f"{path} has {', '.join(flags)}, which a plain Transformer cannot hold; use --format folder")
    if not model.encoder.fusion.is_plain:
        raise InputError(f"{path} fuses encoder layers (--encoder-group-type), which a plain Transformer cannot")
    if not model.decoder.fusion.is_plain or model.decoder.mixer.is_weighted:
        raise InputError(f"{path} fuses decoder layers (--decoder-group-type), which a plain Transformer cannot")


def _stock_flags(config: TransformerConfig, task: Any) -> Namespace:
    flags = Namespace(**task)  # fairseq keeps the task's flags beside the model's, and converters read them
    vars(flags).update(config.fairseq_settings())
    flags.task, flags.arch, flags._name = "translation", "transformer", "transformer"
    ARCH_CONFIG_REGISTRY["transformer"](flags)
    return flags
