"""The search for one sentence at beam 1. Beside a light decoder, a beam's bookkeeping would take most of the time."""

import math
from typing import Any

from ...text.symbols import EOS, PAD
from .graph import INT, Graph, Value
from .layers import Layers
from .network import Predictor, State, decode, empty_history, padding_mask

Found = tuple[Value, Value]


def search_greedily(
    layers: Layers, decoder: Any, read: State, first: Value, words: Value | None, lengths: tuple[Value, Value]
) -> Found:
    """Gives the tokens [1, 1, steps] and the sum of their log-probabilities [1, 1], as a beam of 1 would.

    `read` is from `read_source`, `first` [1, 1] is the decoder's first token, and `words` is the shortlist.
    `lengths` are the least and the most tokens before the end, each [1]. The decoder must mix its groups' logits.
    """
    g, (least, most) = layers.graph, lengths
    # An int8 product would pack the shortlist's rows anew at every step, which one row does not repay.
    predict = Predictor(Layers(g, layers.sentences, layers.int8 and not words), decoder, words)
    masks = "", padding_mask(layers, read["source"], layers.sentences)
    known = words or g.Range(0, len(predict.table), 1)
    is_end, is_padding = g.Equal(known, [[EOS]]), g.Equal(known, [[PAD]])
    goes_on = g.Not(is_end)
    # What a step may not write: before the least length, after it, and at the limit.
    bars = g.Where(g.Concat(g.Or(is_end, is_padding), is_padding, goes_on, axis=0), -math.inf, 0.0)
    steps = g.Range(0, g.Squeeze(g.Add(most, 1)), 1)
    stages = g.Where(g.Equal(steps, most), 2, g.Cast(g.GreaterOrEqual(steps, least), to=INT))

    def step(inner: Graph, state: State) -> tuple[Value, State]:
        within, after = layers.within(inner), read | state
        features = decode(within, decoder, state["last"], inner.Add(inner.iteration, [PAD + 1]), masks, after)
        logits = predict.mixed_logits(within, features)
        place = inner.ArgMax(inner.Add(logits, inner.Gather(bars, inner.Gather(stages, inner.iteration))), axis=1)
        after |= {"last": inner.Gather(known, place), "places": place, "logits": logits}
        return inner.GatherElements(goes_on, place, axis=1), after

    state = {"last": first, **empty_history(g, decoder, g.constant([1, 1]))}
    found = g.loop(state, {"last": INT, "places": INT}, step, gathered=("places", "logits"))
    logs = g.GatherElements(g.LogSoftmax(found["logits"]), found["places"], axis=2)
    return g.Reshape(g.Gather(known, found["places"]), [1, 1, -1]), g.ReduceSum(logs, [0], keepdims=0)
