"""The Transformer's layers as nodes. A stream is [sentences, positions, width]."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...nn.attention import NORM_EPSILON
from ...nn.fusion import ChannelFusion, LayerFusion, WordShortcut
from ...nn.layers import Gated, gelu_tanh, swiglu
from ...nn.residual import AdminResidual, FirstAdminResidual, PreNormResidual, RMSNorm
from ...nn.source_fusion import GATE_START, SourceFusion, SourceWords
from .graph import FLOAT, Graph, Value

INT8_LEVELS = 63  # seven bits: eight would overflow the 16-bit sums of processors without VNNI
KeysValues = tuple[Value, Value]


@dataclass
class Layers:
    """Writes into `graph`. `sentences` is the batch's size [1]."""

    graph: Graph
    sentences: Value
    int8: bool

    def __post_init__(self) -> None:
        self._home = self.graph
        self._shapes: dict[tuple[int, ...], Value] = {}

    def within(self, graph: Graph) -> "Layers":
        """For a loop's body. The shapes are still worked out here, and so only once."""
        inner = copy.copy(self)
        inner.graph = graph
        return inner

    def by_sentence(self, x: Value, *widths: int) -> Value:
        """-> [sentences, the rest, *widths]"""
        if widths not in self._shapes:
            self._shapes[widths] = self._home.Concat(self.sentences, [-1, *widths], axis=0)
        return self.graph.Reshape(x, self._shapes[widths])

    def linear(self, x: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
        if self.int8:
            levels, scales = quantised(weight)
            product = self.int8_product(x, levels.T, scales)
        else:
            product = self.graph.MatMul(x, weight.T)
        return product if bias is None else self.graph.Add(product, bias)

    def int8_product(self, x: Value, levels: Any, scales: Any) -> Value:
        """ONNX Runtime turns these nodes into one."""
        g = self.graph
        small, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        return g.Mul(g.Cast(g.MatMulInteger(small, levels, zero), to=FLOAT), g.Mul(scale, scales))

    def norm(self, x: Value, norm: Any) -> Value:
        if isinstance(norm, RMSNorm):
            return self.graph.RMSNormalization(x, norm.weight, epsilon=norm.eps)
        return x if norm is None else self.graph.LayerNormalization(x, norm.weight, norm.bias, epsilon=norm.eps)

    def sublayer(self, x: Value, rule: Any, inner: Callable[[Value], Value], last: Any) -> Value:
        """`last` is the linear map that ends it, if one does."""
        branch = inner(self.norm(x, rule) if isinstance(rule, PreNormResidual) else x)
        divisor = rule.omega if isinstance(rule, FirstAdminResidual) else 1
        if last is not None:
            branch = self.linear(branch, last.weight / divisor, None if last.bias is None else last.bias / divisor)
        elif divisor != 1:
            branch = self.graph.Div(branch, divisor)
        if isinstance(rule, PreNormResidual):
            return self.graph.Add(x, branch)
        if isinstance(rule, AdminResidual) and not isinstance(rule, FirstAdminResidual):
            x = self.graph.Mul(x, rule.omega)
        return self.norm(self.graph.Add(x, branch), rule)

    def feed_forward(self, x: Value, layer: Any) -> Value:
        def hidden(x: Value) -> Value:
            weight, bias = layer.fc1.weight, layer.fc1.bias
            activation = Gated(F.silu) if layer.activation is swiglu else layer.activation
            if not isinstance(activation, Gated):
                return self.activate(self.linear(x, weight, bias), activation)
            halves = zip(weight.chunk(2), (None, None) if bias is None else bias.chunk(2), strict=True)
            gates, values = (self.linear(x, *half) for half in halves)
            return self.graph.Mul(self.activate(gates, activation.activation), values)

        return self.sublayer(x, layer.final_layer_norm, hidden, layer.fc2)

    def activate(self, x: Value, activation: Any) -> Value:
        g = self.graph
        if activation is F.silu:
            return g.Mul(x, g.Sigmoid(x))
        return (
            g.Gelu(x, approximate="tanh")
            if activation is gelu_tanh
            else {F.relu: g.Relu, F.gelu: g.Gelu}[activation](x)
        )

    def project(self, x: Value, *linears: Any) -> list[Value]:
        """Each linear map of `x`, from one product."""
        weight = torch.cat([one.weight for one in linears])
        bias = torch.cat([torch.zeros(one.out_features) if one.bias is None else one.bias for one in linears])
        parts, count = self.linear(x, weight, bias if bias.any() else None), len(linears)
        return self.graph.Split(parts, axis=2, num_outputs=count, outputs=count) if count > 1 else [parts]

    def compared(self, x: Value, attention: Any, rotation: tuple[Value, Value] | None = None) -> Value:
        """Queries or keys, normalised and turned if the model does so."""
        g, heads, width = self.graph, attention.heads, attention.head_width
        if attention.qk_norm:
            x = g.RMSNormalization(g.Reshape(x, [-1, width]), torch.ones(width), epsilon=NORM_EPSILON)
            x = self.by_sentence(x, heads * width)
        return g.RotaryEmbedding(x, *rotation, num_heads=heads) if rotation else x

    def attend(self, queries: Value, keys: Value, values: Value, mask: Value, attention: Any) -> Value:
        heads = attention.heads
        return self.graph.Attention(queries, keys, values, mask, q_num_heads=heads, kv_num_heads=heads)

    def self_attention(
        self,
        x: Value,
        layer: Any,
        mask: Value,
        rotation: tuple[Value, Value] | None,
        first_values: list[Value],
        history: list[Value] | None = None,
    ) -> Value:
        """`history` holds the earlier keys and values, and gets those with `x`'s added.

        A stack's first layer leaves its values in the empty `first_values`, for the layers that fuse them.
        """
        attention = layer.self_attn

        def inner(x: Value) -> Value:
            queries, keys, values = self.project(x, *attention.projections)
            queries, keys = (self.compared(one, attention, rotation) for one in (queries, keys))
            if not first_values:
                first_values.append(values)
            elif attention.value_gate is not None:
                values = self.mix(values, first_values[0], attention.value_gate.sigmoid())
            if history is not None:
                history[:] = keys, values = [
                    self.graph.Concat(*pair, axis=1) for pair in zip(history, (keys, values), strict=True)
                ]
            return self.attend(queries, keys, values, mask, attention)

        return self.sublayer(x, layer.self_attn_layer_norm, inner, attention.out_proj)

    def recurrence(self, x: Value, layer: Any, history: list[Value]) -> Value:
        """One step of an SSRU. `history` holds each beam's state, and gets the next."""
        g, unit = self.graph, layer.self_attn

        def inner(x: Value) -> Value:
            forget, values = self.project(x, unit.f_proj, unit.v_proj)
            history[0] = g.Add(values, g.Mul(g.Sigmoid(forget), g.Sub(history[0], values)))
            return g.Relu(history[0])

        return self.sublayer(x, layer.self_attn_layer_norm, inner, None)

    def read(self, memory: Value, layer: Any) -> list[Value]:
        attention = layer.encoder_attn
        keys, values = self.project(memory, *attention.projections)
        return [self.compared(keys, attention), values]

    def cross_attention(self, x: Value, layer: Any, keys: Value, values: Value, mask: Value) -> Value:
        attention = layer.encoder_attn

        def inner(x: Value) -> Value:
            (queries,) = self.project(x, attention.q_proj)
            return self.attend(self.compared(queries, attention), keys, values, mask, attention)

        return self.sublayer(x, layer.encoder_attn_layer_norm, inner, attention.out_proj)

    def mix(self, x: Value, other: Value, share: Tensor) -> Value:
        return self.graph.Add(self.graph.Mul(x, 1 - share), self.graph.Mul(other, share))

    def add_words(self, memory: Value, words: Value, shortcut: WordShortcut) -> Value:
        """A LayerNorm's gain does the mixing."""
        g, share = self.graph, shortcut.share
        return g.Add(g.LayerNormalization(memory, 1 - share), g.LayerNormalization(words, share))

    def source_words(self, memory: Value, words: Value, module: SourceWords) -> list[Value]:
        """The keys and values of the source-word fusion."""
        values = self.norm(words, module.layer_norm)
        if module.lexicon is not None:
            values = self.graph.Add(values, self.linear(values, module.lexicon.weight))
        return [self.linear(memory, module.k_proj.weight), values]

    def fuse_source(self, x: Value, fusion: SourceFusion, source_words: Sequence[Value], mask: Value) -> Value:
        g = self.graph
        words = g.Attention(*self.project(x, fusion.q_proj), *source_words, mask, q_num_heads=1, kv_num_heads=1)
        share = g.Sigmoid(g.Add(g.MatMul(x, fusion.gate.unsqueeze(1)), [GATE_START]))
        return g.Add(x, g.Mul(words, share))

    def fuse(self, embedded: Value, outputs: Sequence[Value], fusion: LayerFusion, norm: Any = None) -> list[Value]:
        """Each group's features."""
        if isinstance(fusion, ChannelFusion):
            read = [embedded, *(outputs[layer] for layer in fusion.group_of)]
            return [
                self.norm(self.total([self.graph.Mul(*pair) for pair in zip(read, fusion.weights, strict=True)]), norm)
            ]
        terms: list[list[Value]] = [[] for _ in fusion.groups]
        weights = fusion.layer_weights()
        for layer, output in enumerate(outputs):
            if (group := fusion.group_of.get(layer)) is not None:
                term = self.norm(output, norm)
                terms[group].append(
                    self.graph.Mul(term, weights[layer + 1] / len(fusion.groups[group])) if weights else term
                )
        return [self.total(group) for group in terms]

    def total(self, terms: list[Value]) -> Value:
        return self.graph.Sum(*terms) if terms[1:] else terms[0]


def quantised(weight: Tensor) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] -> whole numbers of the same shape, and each output's scale."""
    scales = weight.abs().amax(dim=1).clamp(min=1e-8) / INT8_LEVELS
    return (weight / scales.unsqueeze(1)).round().to(torch.int8), scales
