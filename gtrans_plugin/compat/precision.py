"""Places where fairseq takes the wrong device or precision."""

import importlib.util
from contextlib import suppress
from typing import Any

import torch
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
