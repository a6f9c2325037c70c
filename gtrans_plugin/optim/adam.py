"""`--optimizer fused_adam` and `--optimizer radam`, with the flags of fairseq's Adam."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor, nn

from ..errors import InputError
from ..nn.clipping import clip_gradients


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


@register_optimizer("fused_adam", dataclass=AdamConfig)
class FusedAdamOptimizer(AdamFamily):
    """AdamW in one kernel, on CPU and CUDA."""

    def __init__(self, cfg: AdamConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        self._optimizer = torch.optim.AdamW(params, fused=True, **self.optimizer_config)


@register_optimizer("radam", dataclass=AdamConfig)
class RAdamOptimizer(AdamFamily):
    """Rectified Adam (Liu et al. 2020), which the Admin recipes use."""

    def __init__(self, cfg: AdamConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        self._optimizer = torch.optim.RAdam(params, decoupled_weight_decay=True, foreach=True, **self.optimizer_config)
