"""Several ranks on CPUs."""

from typing import Any

import torch
from torch import nn

from ..errors import InputError
from ..store.checkpoint import UNUSED_COPY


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
