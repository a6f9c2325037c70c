"""This file has the Transformer's layers, with fairseq's parameter names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import CrossAttention, KeysValues, KeyValueCache, SelfAttention
from .dropout import Dropout
from .residual import Residual
from .ssru import SSRU, RecurrentState


@dataclass(frozen=True)
class LayerSpec:
    """Holds the sizes and choices that every layer of a stack shares."""

    width: int
    ffn_width: int
    heads: int
    activation: Callable[[Tensor], Tensor]
    dropout: float
    attention_dropout: float
    activation_dropout: float
    swiglu: bool = False  # in place of `activation`
    qk_norm: bool = False
    recurrent: bool = False  # an SSRU in place of self-attention
    gated: bool = False  # the activation's output multiplies as many more units
    head_width: int | None = None  # by default the heads share the width
    bias: bool = True


def gelu_tanh(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


@dataclass(frozen=True)
class Gated:
    """Multiplies the second half of [..., 2 * units] by an activation of the first."""

    activation: Callable[[Tensor], Tensor]

    def __call__(self, x: Tensor) -> Tensor:
        gates, values = x.chunk(2, dim=-1)
        return self.activation(gates) * values


def swiglu(x: Tensor) -> Tensor:
    """Gates the second half of [..., 2 * units] by the first (Shazeer 2020, arXiv 2002.05202)."""
    if x.requires_grad and not torch.compiler.is_compiling():
        return _SwiGLU.apply(x)
    gates, values = x.chunk(2, dim=-1)
    return F.silu(gates) * values


class _SwiGLU(torch.autograd.Function):
    """Writes the gradients of both halves side by side, where autograd would copy them there."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        gates, values = x.chunk(2, dim=-1)
        opened = F.silu(gates)
        ctx.save_for_backward(x, opened)
        return opened * values

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> Tensor:
        x, opened = ctx.saved_tensors
        grad = torch.empty_like(x)
        (gates, values), (gates_grad, values_grad) = x.chunk(2, dim=-1), grad.chunk(2, dim=-1)
        torch.ops.aten.silu_backward.grad_input(output_grad * values, gates, grad_input=gates_grad)
        torch.mul(output_grad, opened, out=values_grad)
        return grad


def swiglu_units(ffn_width: int) -> int:
    """Gives two thirds of the width, so that three matrices hold as much as two, rounded to eights for a GPU."""
    return 8 * max(1, round(ffn_width / 12))


class FeedForward(nn.Module):
    """This is a feed-forward sublayer. fairseq names its weights as a layer's own, so a layer derives from it."""

    final_layer_norm: Residual

    def add_feed_forward(self, spec: LayerSpec) -> None:
        units = swiglu_units(spec.ffn_width) if spec.swiglu else spec.ffn_width
        self.fc1 = nn.Linear(spec.width, 2 * units if spec.swiglu or spec.gated else units, spec.bias)
        self.fc2 = nn.Linear(units, spec.width, spec.bias)
        self.activation = swiglu if spec.swiglu else Gated(spec.activation) if spec.gated else spec.activation
        self.activation_dropout = Dropout(spec.activation_dropout)
        self.dropout = Dropout(spec.dropout)

    def feed_forward(self, x: Tensor) -> Tensor:
        """Applies the sublayer and its residual rule to `x` [batch, length, width]."""
        rule = self.final_layer_norm
        hidden = self.activation_dropout(self.activation(self.fc1(rule.enter(x))))
        return rule(x, self.dropout(self.fc2(hidden)))


class Layer(FeedForward):
    """Holds the sublayers that both kinds of layer have. `residual` makes each one's rule, in running order."""

    def __init__(self, spec: LayerSpec, residual: Callable[[], Residual]) -> None:
        super().__init__()
        self.self_attn = (
            SSRU(spec.width)
            if spec.recurrent
            else SelfAttention(spec.width, spec.heads, spec.attention_dropout, spec.qk_norm, spec.head_width, spec.bias)
        )
        self.self_attn_layer_norm = residual()
        self.add_feed_forward(spec)


class EncoderLayer(Layer):
    """An encoder layer is self-attention and then a feed-forward sublayer."""

    def __init__(self, spec: LayerSpec, residual: Callable[[], Residual]) -> None:
        super().__init__(spec, residual)
        self.final_layer_norm = residual()

    def forward(
        self, x: Tensor, mask: Tensor, rotation: Tensor | None = None, first_values: list[Tensor] | None = None
    ) -> Tensor:
        """Applies the layer to `x` [batch, length, width]."""
        rule = self.self_attn_layer_norm
        x = rule(x, self.dropout(self.self_attn(rule.enter(x), mask, None, rotation, first_values)))
        return self.feed_forward(x)


@dataclass
class Context:
    """Holds what a decoder's layers attend to."""

    self_mask: Tensor
    memory: Tensor  # [batch, source_length, memory_width]
    memory_mask: Tensor
    rotation: Tensor | None = None  # of the tokens that are being decoded
    source_words: Sequence[Tensor] = ()  # the keys and values of the source-word fusion


@dataclass
class LayerCache:
    """Holds what a decoder layer keeps between steps: its history, and its cross-attention's keys and values."""

    memory: Tensor  # [2, batch, heads, source_length, head_width]
    history: KeyValueCache | RecurrentState

    def select(self, rows: Tensor) -> None:
        """Keeps the given rows of the batch, in that order; a row may repeat."""
        self.memory = self.memory.index_select(1, rows)
        self.history.select(rows)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        """Copies rows `movers` over rows `holes` and keeps the first `size`. No other row is touched."""
        self.memory[:, holes] = self.memory[:, movers]
        self.memory = self.memory[:, :size]
        self.history.shrink(size, holes, movers)


class DecoderLayer(Layer):
    """A decoder layer is self-attention, cross-attention and then a feed-forward sublayer.

    If it is `interleaved`, a second feed-forward sublayer stands between the two attentions.
    """

    def __init__(
        self, spec: LayerSpec, residual: Callable[[], Residual], memory_width: int, interleaved: bool = False
    ) -> None:
        super().__init__(spec, residual)
        self.between = FeedForward() if interleaved else None
        if self.between is not None:
            self.between.add_feed_forward(spec)
            self.between.final_layer_norm = residual()
        self.encoder_attn = CrossAttention(
            spec.width, spec.heads, spec.attention_dropout, memory_width, spec.qk_norm, spec.head_width, spec.bias
        )
        self.encoder_attn_layer_norm = residual()
        self.final_layer_norm = residual()

    def forward(
        self,
        x: Tensor,
        context: Context,
        cache: LayerCache | None = None,
        alignments: list[Tensor] | None = None,
        keys_values: KeysValues | None = None,
        first_values: list[Tensor] | None = None,
    ) -> Tensor:
        """Applies the layer to `x` [batch, length, width], and appends its attention to `alignments`, if given.

        It projects the memory itself, unless a cache or `keys_values` holds that already.
        """
        rule = self.self_attn_layer_norm
        history = None if cache is None else cache.history
        attended = self.self_attn(rule.enter(x), context.self_mask, history, context.rotation, first_values)
        x = rule(x, self.dropout(attended))
        if self.between is not None:
            x = self.between.feed_forward(x)

        rule = self.encoder_attn_layer_norm
        if keys_values is None:
            keys_values = self.encoder_attn.keys_and_values(context.memory) if cache is None else cache.memory
        cross_inputs = (rule.enter(x), keys_values, context.memory_mask)
        if alignments is not None:
            alignments.append(self.encoder_attn.alignment(*cross_inputs))
        x = rule(x, self.dropout(self.encoder_attn(*cross_inputs)))
        return self.feed_forward(x)
