"""`--amp`, and places where fairseq takes the wrong device or precision."""

import importlib.util
import warnings
from contextlib import suppress
from typing import Any

import torch
from fairseq.dataclass.configs import CommonConfig
from fairseq.optim.amp_optimizer import AMPOptimizer
from torch import Tensor

from ..nn.clipping import clip_gradients


def keep_bf16_off_tpus(stock: Any, cfg: Any, *args: Any, **kwargs: Any) -> Any:
    """`--bf16` switches `--tpu` on, and so crashes wherever there is no TPU library."""
    if cfg.common.bf16 and importlib.util.find_spec("torch_xla") is None:
        for group in cfg.values():
            with suppress(AttributeError):
                if group.tpu:
                    group.tpu = False
    return stock(cfg, *args, **kwargs)


def keep_ema_in_fp32(stock: Any, trainer: Any) -> None:
    """In half precision each small step of the average is rounded away."""
    if getattr(trainer.task, "uses_ema", False):  # such a task runs the average on half-precision inputs
        trainer.cfg.ema.ema_fp32 |= trainer.cfg.common.fp16 or trainer.cfg.common.bf16
        return stock(trainer)
    stock(trainer)
    if trainer._ema is not None:
        trainer._ema.model.float()


def clip_on_the_cpu(stock: Any, params: Any, max_norm: float, aggregate_norm_fn: Any = None) -> Tensor:
    """Under `--cpu` on a machine with a GPU, fairseq moves the norm there, away from the gradients."""
    params = [params] if isinstance(params, Tensor) else list(params)
    gradients = [one.grad for one in params if one is not None and one.grad is not None]
    if not (torch.cuda.is_available() and gradients and gradients[0].is_cpu):
        return stock(params, max_norm, aggregate_norm_fn)
    return clip_gradients(gradients, max_norm, aggregate_norm_fn)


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


def step_once_unscaled(_stock: Any, optimizer: Any) -> None:
    """fairseq unscales one optimiser object and steps another, so the scaler unscaled the gradients again."""
    optimizer.scaler.step(optimizer.optimizer)
    optimizer.scaler.update()


def multiply_gradients(_stock: Any, optimizer: Any, factor: Any) -> None:
    """The inner optimiser may do it in one call."""
    optimizer.fp32_optimizer.multiply_grads(factor)
