"""Transformer layers, with fairseq's parameter names."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from .attention import CrossAttention, SelfAttention
from .cache import LayerCache
from .dropout import Dropout
from .residual import Residual


@dataclass(frozen=True)
class LayerSpec:
    width: int
    ffn_width: int
    heads: int
    activation: Callable[[Tensor], Tensor]
    dropout: float
    attention_dropout: float
    activation_dropout: float


class Layer(nn.Module):
    """What both kinds of layer have. `residual` makes the rule for each sublayer, in running order."""

    final_layer_norm: Residual

    def __init__(self, spec: LayerSpec, residual: Callable[[], Residual]) -> None:
        super().__init__()
        self.self_attn = SelfAttention(spec.width, spec.heads, spec.attention_dropout)
        self.self_attn_layer_norm = residual()
        self.fc1 = nn.Linear(spec.width, spec.ffn_width)
        self.fc2 = nn.Linear(spec.ffn_width, spec.width)
        self.activation = spec.activation
        self.activation_dropout = Dropout(spec.activation_dropout)
        self.dropout = Dropout(spec.dropout)

    def feed_forward(self, x: Tensor) -> Tensor:
        rule = self.final_layer_norm
        hidden = self.activation_dropout(self.activation(self.fc1(rule.enter(x))))
        return rule(x, self.dropout(self.fc2(hidden)))


class EncoderLayer(Layer):
    def __init__(self, spec: LayerSpec, residual: Callable[[], Residual]) -> None:
        super().__init__(spec, residual)
        self.final_layer_norm = residual()

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """[batch, length, width] -> the same shape"""
        rule = self.self_attn_layer_norm
        x = rule(x, self.dropout(self.self_attn(rule.enter(x), mask)))
        return self.feed_forward(x)


@dataclass
class Context:
    """What a decoder's layers attend to."""

    self_mask: Tensor
    memory: Tensor  # [batch, source_length, memory_width]
    memory_mask: Tensor


class DecoderLayer(Layer):
    def __init__(self, spec: LayerSpec, residual: Callable[[], Residual], memory_width: int) -> None:
        super().__init__(spec, residual)
        self.encoder_attn = CrossAttention(spec.width, spec.heads, spec.attention_dropout, memory_width)
        self.encoder_attn_layer_norm = residual()
        self.final_layer_norm = residual()

    def forward(
        self, x: Tensor, context: Context, cache: LayerCache | None = None, alignments: list[Tensor] | None = None
    ) -> Tensor:
        """[batch, length, width] -> the same shape. Appends its attention to `alignments`, if given."""
        rule = self.self_attn_layer_norm
        history = None if cache is None else cache.history
        x = rule(x, self.dropout(self.self_attn(rule.enter(x), context.self_mask, history)))

        rule = self.encoder_attn_layer_norm
        keys_values = self.encoder_attn.read(context.memory) if cache is None else cache.memory
        question = (rule.enter(x), keys_values, context.memory_mask)
        if alignments is not None:
            alignments.append(self.encoder_attn.alignment(*question))
        x = rule(x, self.dropout(self.encoder_attn(*question)))
        return self.feed_forward(x)
