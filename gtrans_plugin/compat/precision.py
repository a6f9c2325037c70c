"""`--amp`, `--fp16` and `--bf16`."""

import importlib.util
from contextlib import suppress
from typing import Any

import torch
from fairseq.optim.amp_optimizer import AMPOptimizer


def keep_bf16_off_tpus(stock: Any, cfg: Any, *args: Any, **kwargs: Any) -> Any:
    """`--bf16` switches `--tpu` on, and so crashes wherever there is no TPU library."""
    if cfg.common.bf16 and importlib.util.find_spec("torch_xla") is None:
        for group in cfg.values():
            with suppress(AttributeError):
                if group.tpu:
                    group.tpu = False
    return stock(cfg, *args, **kwargs)


def autocast_on_cpus(
    stock: Any, task: Any, sample: Any, model: Any, criterion: Any, optimizer: Any, *args: Any, **kwargs: Any
) -> Any:
    """`--amp` on a CPU silently stays in fp32. It now runs in bfloat16."""

    def in_bfloat16(*inputs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return criterion(*inputs)

    on_cpu = isinstance(optimizer, AMPOptimizer) and next(model.parameters()).is_cpu
    return stock(task, sample, model, in_bfloat16 if on_cpu else criterion, optimizer, *args, **kwargs)
