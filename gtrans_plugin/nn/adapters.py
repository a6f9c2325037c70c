"""Small trained weights beside frozen ones: low-rank adapters (Hu et al. 2021, arXiv 2106.09685), and new rows.

Each is a few more entries of its layer's state dict, and `merge_adapters` turns them back into plain weights. Each is
measured in units of the weights that it adapts, so one learning rate suits every matrix, and models of any family.
"""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ADAPTER_NAMES = ("lora_down", "lora_up", "lora_scale", "new_rows", "row_scale")
ADAPTER = "adapter"  # their `param_group`, the one mark that fairseq copies to the fp32 weights of `--fp16`
# The scales for weights whose root mean square is 1: of an adapter of rank 1, and of new rows.
LORA_SCALE, ROW_SCALE = 32, 8


class LowRankLinear(nn.Linear):
    """Computes with the matrix `weight + lora_scale * lora_up @ lora_down`, which starts as `weight`."""

    lora_scale: Tensor

    def add_adapter(self, rank: int) -> None:
        bound = self.in_features**-0.5
        self.lora_down = _parameter(self.weight.new_empty(rank, self.in_features).uniform_(-bound, bound))
        self.lora_up = _parameter(self.weight.new_zeros(self.out_features, rank))
        self.register_buffer("lora_scale", self.weight.new_ones(()))

    def restart_adapter(self) -> None:
        self.lora_up.zero_()
        self.lora_scale.fill_(LORA_SCALE * _size(self.weight) / math.sqrt(len(self.lora_down)))

    def forward(self, input: Tensor) -> Tensor:
        rows = input.flatten(0, -2)
        output, narrow = super().forward(rows), F.linear(rows, self.lora_down) * self.lora_scale
        return output.addmm_(narrow.to(output.dtype), self.lora_up.T.to(output.dtype)).unflatten(0, input.shape[:-1])


class NewRows(nn.Module):
    """This frozen table's last rows are `row_scale * new_rows`, which take their gradient."""

    weight: Tensor
    row_scale: Tensor

    def add_adapter(self, rows: nn.Parameter) -> None:
        self.new_rows = rows
        self.register_buffer("row_scale", rows.new_ones(()))

    @property
    def first_new_row(self) -> int:
        return len(self.weight) - len(self.new_rows)

    def trained_rows(self) -> Tensor:
        """Gives the new rows [count, width], for autograd."""
        return self.new_rows * self.row_scale

    def restart_adapter(self) -> None:
        rows = self.weight[self.first_new_row :]
        some = self.weight[:: 1 + len(self.weight) // 1000]
        self.row_scale.fill_(2 ** round(math.log2(ROW_SCALE * _size(some))))  # a power of two rounds nothing
        self.new_rows.copy_(rows / self.row_scale)

    @torch.no_grad()
    def store_rows(self) -> None:
        """Writes them into the table, which the loss and the search read. It is due after every change."""
        self.weight[self.first_new_row :] = self.trained_rows()


class EmbeddingWithNewRows(NewRows, nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        places = input - self.first_new_row
        new = F.embedding(places.clamp(min=0), self.trained_rows())
        return torch.where(places.unsqueeze(-1) >= 0, new, super().forward(input))


class ProjectionWithNewRows(NewRows, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        logits = super().forward(input)
        if not torch.is_grad_enabled():
            return logits
        rows = self.trained_rows()
        return logits + F.pad(F.linear(input, rows - rows.detach()), (self.first_new_row, 0))  # zeros, with a gradient


def add_low_rank(layer: nn.Linear, rank: int) -> None:
    layer.__class__ = LowRankLinear
    assert isinstance(layer, LowRankLinear)
    layer.add_adapter(rank)


def add_new_rows(tables: list[nn.Embedding | nn.Linear], count: int) -> None:
    """Trains the last `count` rows of frozen tables. Those that are tied stay so."""
    shared: dict[int, nn.Parameter] = {}
    for table in tables:
        table.__class__ = EmbeddingWithNewRows if isinstance(table, nn.Embedding) else ProjectionWithNewRows
        assert isinstance(table, NewRows)
        table.add_adapter(shared.setdefault(id(table.weight), _parameter(table.weight[-count:].clone())))


@torch.no_grad()
def restart_adapters(model: nn.Module) -> None:
    """Fits the adapters to the weights that the model now has, so that they change nothing yet."""
    for module in model.modules():
        if isinstance(module, LowRankLinear | NewRows):
            module.restart_adapter()


def adapters_in(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: value for name, value in weights.items() if name.rpartition(".")[2] in ADAPTER_NAMES}


def have_same_adapters(*states: Mapping[str, Tensor]) -> bool:
    first, second = ({name: value.shape for name, value in adapters_in(state).items()} for state in states)
    return first == second


@torch.no_grad()
def merge_adapters(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Gives the state dict of a plain model that computes the same.

    New rows are written into the given table, where they stand for the same, since a copy of it may take a gigabyte.
    """
    adapters = adapters_in(weights)
    merged = {name: value for name, value in weights.items() if name not in adapters}
    for name, value in adapters.items():
        layer, _, kind = name.rpartition(".")
        weight = weights[f"{layer}.weight"]
        if kind == "new_rows":
            weight[-len(value) :] = value * adapters[f"{layer}.row_scale"]
        elif kind == "lora_up":
            up, down = value.float() * adapters[f"{layer}.lora_scale"], adapters[f"{layer}.lora_down"].float()
            merged[f"{layer}.weight"] = torch.addmm(weight.float(), up, down).to(weight.dtype)
    return merged


def _parameter(value: Tensor) -> nn.Parameter:
    parameter = nn.Parameter(value)
    parameter.param_group = ADAPTER  # type: ignore[attr-defined]
    return parameter


def _size(weights: Tensor) -> float:
    """Gives the root mean square, or 1 if all are zero."""
    return float(weights.float().square().mean().sqrt()) or 1.0
