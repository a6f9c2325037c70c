"""`--optimizer fused_adam` and `--optimizer radam`, with the flags of fairseq's Adam."""

import ast
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor, nn

from ..errors import InputError
from ..nn.adapters import ADAPTER
from ..nn.clipping import clip_gradients

SMALLEST_SIZE = 0.01  # a tensor of zeros must move too


@dataclass
class AdamConfig(FairseqDataclass):
    adam_betas: Any = field(default=(0.9, 0.999), metadata={"help": "decay rates of the two moments"})
    adam_eps: float = field(default=1e-8, metadata={"help": "added to the denominator"})
    weight_decay: float = field(default=0.0, metadata={"help": "decoupled weight decay"})
    lr: Any = II("optimization.lr")


class AdamFamily(FairseqOptimizer):
    """Adam's settings, and gradient scaling in one call for all tensors, where fairseq loops over them."""

    @staticmethod
    def inspect_model(model: nn.Module, cfg: Any) -> None:
        """Sees the model and the run's config before it is built, and may mark weights by their role."""

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {
            "lr": self.cfg.lr[0],
            "betas": _parse_betas(self.cfg.adam_betas),
            "eps": self.cfg.adam_eps,
            "weight_decay": self.cfg.weight_decay,
        }

    @property
    def supports_flat_params(self) -> bool:
        return True

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.params if parameter.grad is not None]

    def multiply_grads(self, c: Any) -> None:
        if gradients := self._gradients():
            torch._foreach_mul_(gradients, c.to(gradients[0].device) if torch.is_tensor(c) else c)

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        return clip_gradients(self._gradients(), max_norm, aggregate_norm_fn)


def _parse_betas(betas: Any) -> tuple[float, float]:
    try:
        first, second = ast.literal_eval(betas) if isinstance(betas, str) else betas
        if 0 <= first < 1 and 0 <= second < 1:
            return float(first), float(second)
    except (ValueError, SyntaxError, TypeError):
        pass
    raise InputError(f"--adam-betas must be two numbers from 0 to below 1, like '(0.9, 0.98)', not {betas!r}")


@dataclass
class FusedAdamConfig(AdamConfig):
    relative_steps: bool = field(
        default=False,
        metadata={"help": "scale each weight's steps by the root mean square that its tensor starts with"},
    )


class RelativeAdamW(torch.optim.AdamW):
    """Multiplies each tensor's rate by its size, as Adafactor does (Shazeer and Stern 2018, arXiv 1804.04235).

    A published model's tensors may differ a thousandfold in size. The factors are powers of sqrt(2), so that tensors
    of about one size share a kernel.
    """

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (whole,) = groups = self.param_groups
        if "lr_factors" not in whole:  # it is saved with the group
            whole["lr_factors"] = list(map(_rate_factor, whole["params"]))
        by_factor: dict[float, list[Tensor]] = {}
        for parameter, factor in zip(whole["params"], whole["lr_factors"], strict=True):
            by_factor.setdefault(factor, []).append(parameter)
        self.param_groups = [whole | {"params": own, "lr": whole["lr"] * factor} for factor, own in by_factor.items()]
        try:
            super().step()
        finally:
            self.param_groups = groups


def _rate_factor(parameter: Tensor) -> float:
    if getattr(parameter, "param_group", None) == ADAPTER:  # its scale has the size of what it adapts
        return 1.0
    size = float(torch.linalg.vector_norm(parameter.detach(), dtype=torch.float32)) / math.sqrt(parameter.numel())
    return 2 ** (round(2 * math.log2(max(size, SMALLEST_SIZE))) / 2)


def _has_relative_steps(cfg: Any) -> bool:
    return getattr(cfg, "relative_steps", False) is True


@register_optimizer("fused_adam", dataclass=FusedAdamConfig)
class FusedAdamOptimizer(AdamFamily):
    """AdamW in one kernel, on CPU and CUDA."""

    def __init__(self, cfg: AdamConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        kind = RelativeAdamW if _has_relative_steps(cfg) else torch.optim.AdamW
        self._optimizer = kind(params, fused=True, **self.optimizer_config)

    @staticmethod
    def inspect_model(model: nn.Module, cfg: Any) -> None:
        """Relative steps need the tensors apart, which `--fp16` would join."""
        cfg.common.fp16_no_flatten_grads |= _has_relative_steps(cfg.optimizer)

    @property
    def supports_flat_params(self) -> bool:
        return not _has_relative_steps(self.cfg)


@register_optimizer("radam", dataclass=AdamConfig)
class RAdamOptimizer(AdamFamily):
    """Rectified Adam (Liu et al. 2020), which the Admin recipes use."""

    def __init__(self, cfg: AdamConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        self._optimizer = torch.optim.RAdam(params, decoupled_weight_decay=True, foreach=True, **self.optimizer_config)
