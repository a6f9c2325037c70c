"""Faults of fairseq's trainer: in starting ranks, in validating, and in the optimiser."""

from typing import Any

import torch
from fairseq import utils
from fairseq.trainer import Trainer
from omegaconf import OmegaConf, open_dict
from torch import nn

from ..errors import InputError
from ..store.checkpoint import UNUSED_COPY
from .patching import wrap


def wrap_model(ddp: Any, module: nn.Module, **options: Any) -> nn.Module:
    """`pytorch_ddp` names a GPU for a CPU, and waits for the gradients of weights that are never used."""
    if next(module.parameters()).is_cpu:
        options |= {"device_ids": None, "output_device": None}
    if any(getattr(part, "layerdrop", 0) for part in module.modules()):
        options["find_unused_parameters"] = True
    unused = [name for name, _ in module.named_parameters() if UNUSED_COPY.search(name)]
    ddp._set_params_and_buffers_to_ignore_for_model(module, unused)
    return ddp(module, **options)


def require_gpus_to_spawn(stock: Any, cfg: Any) -> None:
    """fairseq starts one rank for each GPU, so without any it exits untrained."""
    if cfg.distributed_world_size > torch.cuda.device_count():
        raise InputError(
            f"--distributed-world-size {cfg.distributed_world_size} with {torch.cuda.device_count()} GPUs; "
            "start ranks on CPUs or on several nodes with torchrun"
        )
    stock(cfg)


def supply_base_layers(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
    """Under hydra a model's missing `base_layers` reads as None, which the trainer compares with 0."""
    stock(trainer, *args, **kwargs)
    flags = trainer.cfg.model
    if OmegaConf.is_config(flags) and flags.get("base_layers") is None:
        with open_dict(flags):
            flags.base_layers = 0


def keep_optimizer_flags(stock: Any, optimizer: Any, state: Any, optimizer_overrides: Any = None) -> None:
    """Loading brings back the old `--weight-decay`, `--adam-betas` and the like. The rate is the schedule's."""
    asked = [
        {name: value for name, value in group.items() if not name.startswith(("params", "lr"))}
        for group in optimizer.param_groups
    ]
    stock(optimizer, state, optimizer_overrides)
    for group, settings in zip(optimizer.param_groups, asked, strict=True):
        group.update(settings | (optimizer_overrides or {}))


def skip_overflow_on_cpus(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    """After an overflow under `--fp16` the batch is skipped, on a CPU too: there fairseq calls `.cuda()` first."""
    try:
        return stock(trainer, *args, **kwargs)
    except (AssertionError, RuntimeError) as error:
        if trainer.cuda or not isinstance(error.__context__, OverflowError):
            raise
        trainer.zero_grad()
        return None
    finally:
        trainer._amp_retries = 0  # `--amp-batch-retries` is for each batch, but fairseq counts on across them


def skip_long_validation_sentences(stock: Any, trainer: Trainer, subset: str, **options: Any) -> Any:
    """One over the model's limit or `--max-tokens` ends the run after its first epoch, with no checkpoint.

    It is now skipped and counted, like one in the training set.
    """

    def skipping(get_batches: Any, **settings: Any) -> Any:
        limits = utils.resolve_max_positions(settings["max_positions"], settings["max_tokens"])
        batches = get_batches(**settings | {"max_positions": limits, "ignore_invalid_inputs": True})
        if len(batches) == 0:
            raise InputError(f"no sentence of the {subset} set fits the model and --max-tokens-valid")
        return batches

    wrap(trainer.task, "get_batch_iterator", skipping)
    try:
        return stock(trainer, subset, **options)
    finally:
        del trainer.task.get_batch_iterator
