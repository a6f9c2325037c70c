"""The bytes that the loss reads and writes on a GPU, beside those of fairseq's criterion.

It adds up each operator's inputs and outputs on tensors that have shapes but no values, so it needs no GPU.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gtrans_plugin.nn.loss import fused_loss
from gtrans_plugin.nn.objectives import Objective

from ..store import Store

TABLES = {
    "traffic": """The bytes that the loss's operators would read and write on a GPU are counted, forward and backward,
        for 4,096 tokens, width 512 and 32,000 words. It is a count, not a timing."""
}
TOKENS, WIDTH, VOCABULARY, SMOOTHING = 4096, 512, 32_000, 0.1

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


class ByteCounter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.total = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if operator.is_view or "empty" in name or name == "_unsafe_view":
            return result
        touched = [args, result]
        if name in ("gather", "index", "index_select"):  # it reads only what it returns
            touched = [args[1:], result, result]
        elif name in ("scatter_", "scatter_add_", "index_add_"):  # it touches only as many places as it is given
            touched = [args[1:], args[-1], args[-1]]
        elif name == "copy_":
            touched = [args]
        elif name.endswith(("_like", "new_zeros")):
            touched = [result]
        self.total += sum(_bytes(leaf) for leaf in tree_leaves(touched) if isinstance(leaf, Tensor))
        return result


def _bytes(tensor: Tensor) -> int:
    """A broadcast dimension is read once."""
    sizes = [size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride]
    return torch.Size(sizes).numel() * tensor.element_size()


def stock_loss(features: Tensor, projection: Tensor, target: Tensor) -> Tensor:
    log_probs = (features[0] @ projection.T).log_softmax(-1, torch.float32)
    return label_smoothed_nll_loss(log_probs, target, SMOOTHING, ignore_index=1)[0]


def our_loss(mix: str) -> Loss:
    def loss(features: Tensor, projection: Tensor, target: Tensor) -> Tensor:
        log_weights = torch.zeros(len(features), device=features.device, requires_grad=True)
        return fused_loss(features, projection, log_weights, target, Objective("weighted", mix, SMOOTHING)).loss

    return loss


def bytes_moved(loss: Loss, groups: int, dtype: torch.dtype) -> int:
    """Of one forward and backward pass, with the projection onto the vocabulary."""
    features = torch.empty(groups, TOKENS, WIDTH, dtype=dtype, device="meta", requires_grad=True)
    projection = torch.empty(VOCABULARY, WIDTH, dtype=dtype, device="meta", requires_grad=True)
    target = torch.empty(TOKENS, dtype=torch.int64, device="meta")
    with ByteCounter() as counter:
        loss(features, projection, target).backward()
    return counter.total


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    losses = {
        "fairseq's label smoothing": (stock_loss, 1),
        "ours, one group": (our_loss("logit"), 1),
        "ours, three groups": (our_loss("probability"), 3),
    }
    moved = {
        name: [bytes_moved(*loss, dtype) for dtype in (torch.bfloat16, torch.float32)] for name, loss in losses.items()
    }
    stock = next(iter(moved.values()))
    rows = [
        [name, *(f"{own / 1e9:.1f} ({own / theirs:.2f}x)" for own, theirs in zip(counts, stock, strict=True))]
        for name, counts in moved.items()
    ]
    Store.of(__file__, TABLES).record("traffic", ["GB moved", "bf16", "fp32"], rows)


if __name__ == "__main__":
    main()
