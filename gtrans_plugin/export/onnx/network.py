"""The encoder, and one step of the decoder, as nodes."""

import math
from typing import Any

import torch

from ...models.bart import SourceEncoder
from ...nn.positions import DistanceBias, Sinusoids
from ...text.symbols import PAD
from .graph import INT, Graph, Value
from .layers import Layers, quantised

State = dict[str, Value]
SOURCE_WORDS = ("source_word_keys", "source_word_values")


def encode(layers: Layers, encoder: Any, source: Value) -> Value:
    """[sentences, length], padded on either side -> [sentences, length, width]"""
    g = layers.graph
    real = g.Cast(g.Not(g.Equal(source, PAD)), to=INT)
    positions = g.Add(g.Mul(g.CumSum(real, 1), real), PAD)
    if isinstance(front := encoder.embed_tokens, SourceEncoder):
        words = encode(layers, front.encoder, source)
        if isinstance(front.bridge, torch.nn.Linear):
            words = layers.linear(words, front.bridge.weight, front.bridge.bias)
        words = g.Mul(words, front.scale)
    else:
        words = g.Gather(front.weight, source)
    x = embedded = _embed(layers, encoder, words, positions)
    mask, rotation = padding_mask(layers, source, g.Shape(source, start=1)), _rotation(layers, encoder, positions)
    if encoder.distance_bias is not None:
        offsets = g.Sub(g.Unsqueeze(positions, [1]), g.Unsqueeze(positions, [2]))
        mask = g.Add(mask, distance_bias(g, encoder.distance_bias, offsets))
    outputs: list[Value] = []
    first_values: list[Value] = []
    for layer in encoder.layers:
        outputs.append(x := layers.feed_forward(layers.self_attention(x, layer, mask, rotation, first_values), layer))
    (memory,) = layers.fuse(embedded, outputs, encoder.fusion)
    if encoder.shortcut is not None:
        memory = layers.add_words(memory, words, encoder.shortcut)
    return layers.norm(memory, encoder.layer_norm)


def distance_bias(g: Graph, bias: DistanceBias, offsets: Value) -> Value:
    """Each key's position less each query's, [sentences, queries, keys] -> [sentences, heads, queries, keys]"""
    places = g.Add(g.Clip(offsets, -bias.reach, bias.reach), bias.reach)
    return g.Transpose(g.Gather(bias.weight[bias.rows], places), perm=[0, 3, 1, 2])


def padding_mask(layers: Layers, source: Value, queries: Value) -> Value:
    """[sentences, length] and a count [1] -> [sentences, 1, queries, length]"""
    g = layers.graph
    mask = g.Unsqueeze(g.Where(g.Equal(source, PAD), -math.inf, 0.0), [1, 2])
    return g.Expand(mask, g.Concat(queries, [1], axis=0))


def read_source(layers: Layers, model: Any, source: Value) -> State:
    """Encodes the source, and gives what every step of the decoder reads of it. Each name starts with `source`."""
    memory, state = encode(layers, model.encoder, source), {"source": source}
    for index, layer in enumerate(model.decoder.layers):
        state |= zip(_pair("source", index), layers.read(memory, layer), strict=True)
    if model.encoder.source_words is not None:
        words = layers.graph.Gather(model.encoder.embed_tokens.weight, source)
        state |= zip(SOURCE_WORDS, layers.source_words(memory, words, model.encoder.source_words), strict=True)
    return state


def empty_history(g: Graph, decoder: Any, beams: Value) -> State:
    """Gives the decoder's state before its first token. `beams` is the shape [sentences, beams]."""
    rows = beams if decoder.is_recurrent else g.Mul(beams, [1, 0])
    nothing = g.ConstantOfShape(g.Concat(rows, [decoder.layers[0].self_attn.v_proj.out_features], axis=0))
    return {name: nothing for index in range(len(decoder.layers)) for name in history_names(decoder, index)}


def history_names(decoder: Any, layer: int) -> list[str]:
    """Names an SSRU's state [sentences, beams, width], or self-attention's keys and values, which the beams share."""
    return [f"history_state{layer}"] if decoder.is_recurrent else _pair("history", layer)


def _pair(owner: str, layer: int) -> list[str]:
    return [f"{owner}_{part}{layer}" for part in ("keys", "values")]


def decode(
    layers: Layers, decoder: Any, tokens: Value, position: Value, masks: tuple[Value, Value], state: State
) -> list[Value]:
    """Each beam's last token [sentences, beams] at `position` [1] -> each group's features [sentences, beams, width].

    `masks` are of the history and of the source. The history in `state` moves on by these tokens.
    """
    g = layers.graph
    x = embedded = _embed(layers, decoder, g.Gather(decoder.embed_tokens.weight, tokens), position)
    rotation = decoder.rotations and _rotation(layers, decoder, g.Expand(position, g.Shape(tokens)))
    outputs: list[Value] = []
    first_values: list[Value] = []
    for index, layer in enumerate(decoder.layers):
        names = history_names(decoder, index)
        history = [state[name] for name in names]
        if decoder.is_recurrent:
            x = layers.recurrence(x, layer, history)
        else:
            x = layers.self_attention(x, layer, masks[0], rotation, first_values, history)
        state.update(zip(names, history, strict=True))
        if layer.between is not None:
            x = layers.feed_forward(x, layer.between)
        keys, values = (state[name] for name in _pair("source", index))
        outputs.append(x := layers.feed_forward(layers.cross_attention(x, layer, keys, values, masks[1]), layer))
    features = layers.fuse(embedded, outputs, decoder.fusion, decoder.layer_norm)
    if decoder.output_scale != 1:
        features = [g.Mul(group, decoder.output_scale) for group in features]
    if decoder.source_fusion is None:
        return features
    words = [state[name] for name in SOURCE_WORDS]
    return [layers.fuse_source(group, decoder.source_fusion, words, masks[1]) for group in features]


class Predictor:
    """Features -> [sentences * beams, words]: log-probabilities, or probabilities if not `gives_logs`."""

    def __init__(self, layers: Layers, decoder: Any, words: Value | None) -> None:
        """Only `words` are scored, if they are given. Their rows of the output matrix are picked here, once."""
        g, self.table, self.int8 = layers.graph, decoder.output_projection.weight, layers.int8
        self.weights = list(decoder.mixer.group_weights().values())
        self.gives_logs = len(self.weights) == 1 or decoder.mixer.mix == "logit"
        self.bias = decoder.output_projection.bias
        if words and self.bias is not None:
            self.bias = g.Gather(self.bias, words)
        self.picked: list[Value] = []
        if words and layers.int8:
            levels, scales = quantised(self.table)
            self.picked = [g.Transpose(g.Gather(levels, words)), g.Gather(scales, words)]
        elif words:
            self.picked = [g.Gather(self.table, words)]

    def __call__(self, layers: Layers, features: list[Value]) -> Value:
        g = layers.graph
        if self.gives_logs:
            return g.LogSoftmax(self.mixed_logits(layers, features))
        each = g.Reshape(g.Softmax(self._logits(layers, g.Concat(*features, axis=0))), [len(features), -1])
        return g.Reshape(g.MatMul([self.weights], each), [-1, len(self.table)])

    def mixed_logits(self, layers: Layers, features: list[Value]) -> Value:
        if features[1:]:
            features = [layers.graph.Mul(*pair) for pair in zip(features, self.weights, strict=True)]
        return self._logits(layers, layers.total(features))

    def _logits(self, layers: Layers, x: Value) -> Value:
        product = self._product(layers, x)
        return product if self.bias is None else layers.graph.Add(product, self.bias)

    def _product(self, layers: Layers, x: Value) -> Value:
        x = layers.graph.Reshape(x, [-1, self.table.size(1)])
        if self.int8:
            return layers.int8_product(x, *self.picked) if self.picked else layers.linear(x, self.table)
        return layers.graph.Gemm(x, self.picked[0] if self.picked else self.table, transB=1)


def _embed(layers: Layers, stack: Any, words: Value, positions: Value) -> Value:
    g, table = layers.graph, stack.embed_positions
    x = g.Mul(words, stack.embed_scale)
    if table is not None:
        x = g.Add(x, g.Gather(table.table if isinstance(table, Sinusoids) else table.weight, positions))
    return layers.norm(x, stack.layernorm_embedding)


def _rotation(layers: Layers, stack: Any, positions: Value) -> tuple[Value, Value] | None:
    """[sentences, length] -> cosines and sines [sentences, length, head_width / 2]"""
    if stack.rotations is None:
        return None
    cosines, sines = stack.rotations.table[:, :, 0].unbind(1)
    return layers.graph.Gather(cosines, positions), layers.graph.Gather(sines, positions)
