"""`--format fairseq`: a model without fusion as a checkpoint of `--arch transformer`, which needs no `--user-dir`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY

from ..errors import InputError
from ..loading.models import Loaded
from ..models.config import FAIRSEQ
from ..models.transformer_config import TransformerConfig
from .fold import folded_weights
from .formats import Export, Format, check_file
from .source import Source


def _write(export: Export, loaded: Loaded) -> None:
    export.source.save_file(stock_checkpoint(export.source, loaded), export.output)


def stock_checkpoint(source: Source, loaded: Loaded) -> dict[str, Any]:
    _require_plain(loaded.model, source.path)
    versions = {"encoder.version": torch.tensor([3.0]), "decoder.version": torch.tensor([3.0])}
    state = source.checkpoint(loaded, folded_weights(loaded.model) | versions)
    config = state["cfg"]
    if not isinstance(config["task"], dict) or not loaded.source_languages:
        raise InputError(
            f"{source.path} is for --task {loaded.config.task._name}, and only translation can be exported"
        )
    config |= {"model": _stock_flags(loaded.model.config, config["task"]), "optimizer": None}
    if isinstance(criterion := config["criterion"], dict) and criterion["_name"] == "fused_probability":
        kept = {name: criterion[name] for name in ("label_smoothing", "sentence_avg")}
        config["criterion"] = {"_name": "label_smoothed_cross_entropy", **kept}
    return state


def _require_plain(model: Any, path: Path) -> None:
    if not isinstance(getattr(model, "config", None), TransformerConfig):
        raise InputError(f"{path} is not a GTrans or an Admin model, so there is nothing to fold; use --format folder")
    if flags := model.config.unknown_to(FAIRSEQ):
        reason = f"has {', '.join(flags)}"
    elif not model.encoder.fusion.is_plain:
        reason = "fuses encoder layers (--encoder-group-type)"
    elif not model.decoder.fusion.is_plain or model.decoder.mixer.is_weighted:
        reason = "fuses decoder layers (--decoder-group-type)"
    else:
        return
    raise InputError(f"{path} {reason}, which a plain Transformer cannot hold; use --format folder")


def _stock_flags(config: TransformerConfig, task: Any) -> Namespace:
    flags = Namespace(**task)  # fairseq keeps the task's flags beside the model's, and converters read them
    vars(flags).update(config.fairseq_settings())
    flags.task, flags.arch, flags._name = "translation", "transformer", "transformer"
    ARCH_CONFIG_REGISTRY["transformer"](flags)
    return flags


export_fairseq = Format("fairseq", check_file, _write)
