"""`--optimizer muon`: Muon for the hidden matrices, and Adam for embeddings, biases and norms."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from fairseq.optim import register_optimizer
from omegaconf import II
from omegaconf.errors import ConfigKeyError
from torch import Tensor, nn

from ..errors import InputError
from .adam import AdamConfig, AdamFamily

# The `param_group` attribute is the one mark that fairseq copies to the fp32 weights of `--fp16`.
TABLE = "table"
ADAM_STEP_SIZE = 0.2  # the usual root mean square of an Adam update, at a learning rate of 1


@dataclass
class MuonConfig(AdamConfig):
    muon_momentum: float = field(default=0.95, metadata={"help": "momentum of the hidden matrices"})
    bf16: bool = II("common.bf16")


class BatchedMuon(torch.optim.Muon):
    """torch's Muon, with the matrices of one shape stepped together.

    It always has Nesterov's momentum and the step size that torch calls `match_rms_adamw`.
    """

    cpu_dtype = torch.float32  # of the orthogonalisation: on most CPUs bfloat16 is slow

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[Any]] = defaultdict(list)
            stepped = [matrix for matrix in group["params"] if matrix.grad is not None]
            for matrix in stepped:
                by_shape[matrix.shape].append(matrix)
                if not self.state[matrix]:
                    self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            if stepped:
                torch._foreach_lerp_(self._momenta(stepped), [one.grad for one in stepped], 1 - group["momentum"])
                torch._foreach_mul_(stepped, 1 - group["lr"] * group["weight_decay"])
            for shape, matrices in by_shape.items():
                directions = self._directions(matrices, group["momentum"])
                updates = _orthogonalise(directions, group["ns_coefficients"], group["ns_steps"], group["eps"])
                rate = group["lr"] * ADAM_STEP_SIZE * math.sqrt(max(shape))
                torch._foreach_add_(matrices, updates.to(matrices[0].dtype).unbind(), alpha=-rate)

    def _momenta(self, matrices: list[Any]) -> list[Tensor]:
        return [self.state[matrix]["momentum_buffer"] for matrix in matrices]

    def _directions(self, matrices: list[Any], momentum: float) -> Tensor:
        """Gives Nesterov's directions [count, rows, columns], in the precision of the orthogonalisation."""
        first = matrices[0]
        dtype = self.cpu_dtype if first.is_cpu else fastest_dtype(first.device)
        stacked = first.new_empty(len(matrices), *first.shape, dtype=dtype)
        directions = torch._foreach_lerp([matrix.grad for matrix in matrices], self._momenta(matrices), momentum)
        torch._foreach_copy_(stacked.unbind(), directions)
        return stacked


@cache
def fastest_dtype(card: torch.device) -> torch.dtype:
    """Cards before Ampere only emulate bfloat16, more slowly than they compute in fp32."""
    with torch.cuda.device(card):
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32


def _orthogonalise(matrices: Tensor, coefficients: tuple[float, float, float], steps: int, eps: float) -> Tensor:
    """Newton-Schulz: brings the singular values of each of [count, rows, columns] near to 1.

    The result is contiguous. With other strides than the weights', a GPU would add each matrix in a call of its own.
    """
    linear, cubic, quintic = coefficients
    is_tall = matrices.size(1) > matrices.size(2)
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=eps)
    for _ in range(steps):
        gram = x.mT @ x if is_tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, x, factor, beta=linear) if is_tall else torch.baddbmm(x, factor, x, beta=linear)
    return x


class Combined(torch.optim.Optimizer):
    """Optimisers of one parameter group each, as one: fairseq saves, loads and schedules a single one."""

    def __init__(self, *parts: torch.optim.Optimizer) -> None:
        super().__init__([part.param_groups[0] for part in parts], defaults={})
        self.parts = parts

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state  # loading a checkpoint replaces both
            part.step()


@register_optimizer("muon", dataclass=MuonConfig)
class MuonOptimizer(AdamFamily):
    """Muon and AdamW together. Muon's updates are scaled to the size of Adam's, so one `--lr` serves both."""

    def __init__(self, cfg: MuonConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        if not 0 <= cfg.muon_momentum < 1:
            raise InputError(f"--muon-momentum must be at least 0 and below 1, not {cfg.muon_momentum}")
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for parameter in params:
            hidden = parameter.dim() == 2 and getattr(parameter, "param_group", None) != TABLE
            (matrices if hidden else others).append(parameter)
        if not matrices:
            raise InputError("--optimizer muon needs a model with weight matrices to train")
        settings = self.optimizer_config
        muon = BatchedMuon(matrices, settings["lr"], cfg.weight_decay, cfg.muon_momentum)
        with suppress(ConfigKeyError):  # an optimiser's config may come without the rest of a run's
            if getattr(cfg, "bf16", None) is True:
                muon.cpu_dtype = torch.bfloat16
        self._optimizer = Combined(muon, torch.optim.AdamW([{"params": others}], fused=True, **settings))

    @staticmethod
    def inspect_model(model: nn.Module, cfg: Any) -> None:
        """Marks the embeddings and the output layer, and keeps `--fp16` from flattening the matrices."""
        cfg.common.fp16_no_flatten_grads = True
        for name, module in model.named_modules():
            if isinstance(module, nn.Embedding) or name.endswith(("output_projection", "fc_out")):
                for parameter in module.parameters():
                    parameter.param_group = TABLE

    @property
    def supports_flat_params(self) -> bool:
        return False
