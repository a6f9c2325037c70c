"""`--amp`: autocast, with torch's scaler on the loss."""

import warnings
from typing import Any

import torch
from fairseq.dataclass.configs import CommonConfig
from fairseq.optim.amp_optimizer import AMPOptimizer


def autocast_on_cpus(
    stock: Any, task: Any, sample: Any, model: Any, criterion: Any, optimizer: Any, *args: Any, **kwargs: Any
) -> Any:
    """`--amp` on a CPU silently stays in fp32. It now runs in bfloat16."""

    def in_bfloat16(*inputs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return criterion(*inputs)

    on_cpu = isinstance(optimizer, AMPOptimizer) and next(model.parameters()).is_cpu
    return stock(task, sample, model, in_bfloat16 if on_cpu else criterion, optimizer, *args, **kwargs)


def make_scaler(stock: Any, optimizer: Any, cfg: Any, params: Any, *args: Any, **kwargs: Any) -> None:
    """fairseq's is for CUDA alone, starts at `--fp16-init-scale`, and takes `--amp-init-scale` for its window."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the scaler that is replaced
        stock(optimizer, cfg, params, *args, **kwargs)
    common = cfg.common
    is_given = common.amp_init_scale != CommonConfig.amp_init_scale
    window = {"growth_interval": common.amp_scale_window} if common.amp_scale_window else {}
    scale = common.amp_init_scale if is_given else common.fp16_init_scale
    optimizer._grad_scaler = torch.amp.GradScaler(next(optimizer.params).device.type, float(scale), **window)


def step(_stock: Any, optimizer: Any) -> None:
    """fairseq unscales one optimiser object and steps another, so the scaler unscaled the gradients again."""
    optimizer.scaler.step(optimizer.optimizer)
    optimizer.scaler.update()


def multiply_gradients(_stock: Any, optimizer: Any, factor: Any) -> None:
    """The inner optimiser may do it in one call."""
    optimizer.fp32_optimizer.multiply_grads(factor)
