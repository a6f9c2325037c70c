"""`--format fairseq`: a model without fusion as a checkpoint of `--arch transformer`, which needs no `--user-dir`."""

from argparse import Namespace
from copy import copy
from dataclasses import fields
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY
from fairseq.models.transformer import TransformerModel
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from torch import Tensor

from ..errors import InputError
from ..loading.borrowing import BorrowedWeights
from ..loading.models import Loaded
from ..models.matching import as_dict
from ..models.transformer_config import TransformerConfig
from .fold import folded_weights
from .formats import Export, Format, check_file
from .probe import read_checkpoint_back
from .verifying import few


def _write(export: Export, loaded: Loaded) -> None:
    export.source.save_file(stock_checkpoint(export, loaded), export.output)


def stock_checkpoint(export: Export, loaded: Loaded) -> dict[str, Any]:
    source, model = export.source, loaded.model
    if not isinstance(getattr(model, "config", None), TransformerConfig):
        raise InputError(
            f"{source.path} is not a GTrans or an Admin model, so there is nothing to fold; use --format folder"
        )
    if not isinstance(loaded.task, TranslationTask):
        raise InputError(
            f"{source.path} is for --task {loaded.config.task._name}, and only translation can be exported"
        )
    versions = {"encoder.version": torch.tensor([3.0]), "decoder.version": torch.tensor([3.0])}
    state = source.checkpoint(loaded, folded_weights(model) | versions)
    config, own = state["cfg"], as_dict(state["cfg"]["task"])
    task = {item.name: own[item.name] for item in fields(TranslationConfig) if item.name in own}
    task["_name"] = "translation"  # a plugin's subclass of it would need the plugin
    config |= {"task": task, "model": _stock_flags(model.config, task), "optimizer": None}
    if extra := _without_place(state["model"], config["model"], loaded):
        raise export.verifier.cannot_express(f"the weights {few(extra)}")
    if isinstance(criterion := config["criterion"], dict) and criterion["_name"] == "fused_probability":
        kept = {name: criterion[name] for name in ("label_smoothing", "sentence_avg")}
        config["criterion"] = {"_name": "label_smoothed_cross_entropy", **kept}
    return state


def _without_place(weights: dict[str, Tensor], flags: Namespace, loaded: Loaded) -> list[str]:
    """Names the weights that fairseq's Transformer lacks, or has in another shape."""
    with BorrowedWeights():
        places = TransformerModel.build_model(copy(flags), loaded.task).state_dict()
    return [name for name, weight in weights.items() if name not in places or places[name].shape != weight.shape]


def _stock_flags(config: TransformerConfig, task: Any) -> Namespace:
    flags = Namespace(**task)  # fairseq keeps the task's flags beside the model's, and converters read them
    vars(flags).update(config.fairseq_settings())
    flags.task, flags.arch, flags._name = "translation", "transformer", "transformer"
    ARCH_CONFIG_REGISTRY["transformer"](flags)
    return flags


export_fairseq = Format("fairseq", check_file, _write, read_checkpoint_back)
