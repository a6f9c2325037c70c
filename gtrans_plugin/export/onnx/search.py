"""fairseq's beam search as two nested loops. `search/beam.py` has the rules, and `models/beams.py` the shared history.

The inner loop takes steps until some of its sentences are done. The outer one puts their results away and drops them,
which copies every cache and so is not done at each step.
"""

import math
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from onnx import GraphProto

from ...corpus.shortlist import Shortlist
from ...search.limits import FREE_TOKENS
from ...text.symbols import EOS, PAD
from .graph import FLOAT, INT, Graph, Value
from .greedy import Found, search_greedily
from .layers import Layers
from .network import Predictor, State, decode, distance_bias, empty_history, history_names, padding_mask, read_source

STILL_OPEN = 0.93  # the share of its sentences down to which the inner loop goes on
TINY = float(np.finfo(np.float32).tiny)
WHOLE_NUMBERS = dict.fromkeys(["step", "last", "paths", "ended", "rows", "source", "all_tokens"], INT)


@dataclass
class Search:
    """`start` and `defaults` are what the graph's optional inputs hold if a caller leaves them out."""

    model: Any
    start: list[int]  # the decoder's first token, and a language tag that must follow it
    defaults: dict[str, Any]  # beam, lenpen and max_length
    max_length: int  # the model's own limit
    early_stop: bool = False
    shortlist: Shortlist | None = None
    int8: bool = False

    def graph(self, weights: BinaryIO | None = None) -> GraphProto:
        g = Graph(weights=weights)
        source = g.input("source", INT, ["sentences", "length"])
        if (prefix := getattr(self.model.encoder, "prefix", None)) is not None:
            given = g.input("source_prefix", INT, ["prefix"], prefix)
            source = g.Concat(g.Expand(given, g.Concat(g.Shape(source, end=1), [1], axis=0)), source, axis=1)
        start = g.input("start", INT, [len(self.start)], self.start)
        self.beam, self.nbest = g.input("beam", INT, [1], [self.defaults["beam"]]), g.input("nbest", INT, [1], [1])
        lenpen = g.input("lenpen", FLOAT, [1], [float(self.defaults["lenpen"])])
        limit = g.Min(g.input("max_length", INT, [1], [self.defaults["max_length"]]), [self.max_length])
        limit = g.Max(limit, [len(self.start) - 1])
        lengths = g.Min(g.input("min_length", INT, [1], [1]), limit), limit
        sentences, decoder = g.Shape(source, end=1), self.model.decoder
        read = read_source(Layers(g, sentences, self.int8), self.model, source)

        def with_beams(g: Graph) -> Found:
            return self._search(g, read, start, lengths, lenpen)

        def greedily(g: Graph) -> Found:
            layers, first = Layers(g, sentences, self.int8), g.Unsqueeze(start, [0])
            tokens, total = search_greedily(layers, decoder, read, first, self._likely_words(g, source), lengths)
            return tokens, g.Div(total, g.Pow(g.Cast(g.Size(tokens), to=FLOAT), lenpen))

        if self._has_greedy_search:
            is_alone = g.Equal(g.Mul(sentences, g.Mul(self.beam, self.nbest)), 1)
            tokens, scores = g.either(is_alone, (INT, FLOAT), greedily, with_beams)
        else:
            tokens, scores = with_beams(g)
        tokens, scores = g.named(tokens, "tokens"), g.named(scores, "scores")
        return g.finish([(tokens, INT, ["sentences", "best", "steps"]), (scores, FLOAT, ["sentences", "best"])])

    @property
    def _has_greedy_search(self) -> bool:
        """The runtime packs the decoder's weights again for a second search, which only a light decoder repays."""
        decoder = self.model.decoder
        is_untagged = decoder.prefix is None and len(self.start) == 1
        return self.early_stop and decoder.is_recurrent and decoder.mixer.mix == "logit" and is_untagged

    def _search(self, g: Graph, read: State, start: Value, lengths: tuple[Value, Value], lenpen: Value) -> Found:
        """Gives the tokens [sentences, nbest, steps] and their scores. `lengths` are the least and the most."""
        least, limit = lengths
        self.width = g.Add(limit, 1)
        steps = g.Unsqueeze(g.Range(0, g.Squeeze(self.width), 1), [1])
        self.per_length = g.Pow(g.Cast(g.Add(steps, 1), to=FLOAT), g.Neg(lenpen))
        self.per_hoped_length = g.Pow(g.Cast(g.Add(steps, 1 + FREE_TOKENS), to=FLOAT), g.Neg(lenpen))
        self.may_end = g.Where(g.Less(steps, least), -math.inf, 0.0)
        self.may_go_on = g.Where(g.Equal(steps, limit), -math.inf, 0.0)

        state = self._first_state(g, read, start)
        state["all_tokens"] = g.Expand(EOS, g.Concat(g.Shape(read["source"], end=1), self.nbest, self.width, axis=0))
        state["all_scores"] = state["scores"]
        state = g.loop(state, WHOLE_NUMBERS, self._stretch)
        return g.Slice(state["all_tokens"], [0], state["step"], [2]), state["all_scores"]

    def _likely_words(self, g: Graph, source: Value) -> Value | None:
        """Gives the shortlist of these sentences, in order. Marking its words is many times faster than `Unique`."""
        if not self.shortlist:
            return None
        own = g.Reshape(g.Gather(self.shortlist.by_source, source), [-1])
        always = np.isin(np.arange(self.model.decoder.output_projection.out_features), self.shortlist.always)
        return g.Reshape(g.NonZero(g.ScatterElements(always, own, g.Expand(True, g.Shape(own)))), [-1])

    def _first_state(self, g: Graph, read: State, start: Value) -> State:
        decoder, source = self.model.decoder, read["source"]
        sentences = g.Shape(source, end=1)
        layers = Layers(g, sentences, self.int8)
        beams = g.Concat(sentences, self.beam, axis=0)
        numbers = g.Range(0, g.Squeeze(self.beam), 1)
        self.only_itself = g.Where(g.Equal(numbers, g.Unsqueeze(numbers, [1])), 0.0, -math.inf)
        state = {
            **read,
            **empty_history(g, decoder, beams),
            "step": g.constant([0]),
            "rows": g.Range(0, g.Squeeze(sentences), 1),
            "last": g.Expand(g.Gather(start, 0), beams),
            "totals": g.Expand(g.Gather(self.only_itself, 0), beams),  # one beam is alive at first
            # The live beams' tokens, and then those of the best that have ended.
            "paths": g.ConstantOfShape(g.Concat(sentences, g.Add(self.beam, self.nbest), [0], axis=0)),
            "ended": g.Expand(0, g.Concat(sentences, [1], axis=0)),
            "scores": g.Expand(-math.inf, g.Concat(sentences, self.nbest, axis=0)),
        }
        state["paths"] = g.Cast(state["paths"], to=INT)
        itself = g.Expand(self.only_itself, g.Concat(sentences, [1, 1], axis=0))
        if not decoder.is_recurrent:
            state["ancestors"] = itself

        self.first_position = PAD + 1
        mask = padding_mask(layers, source, self.beam)
        if decoder.prefix is not None:
            prefix = g.input("target_prefix", INT, [len(decoder.prefix)], decoder.prefix)
            state["last"] = g.Expand(g.Gather(prefix, 0), beams)
            for place in range(1, len(decoder.prefix)):
                self._features(layers, state, mask)
                state |= {"last": g.Expand(g.Gather(prefix, place), beams), **self._follow(g, state, itself)}
                self.first_position += 1
        if len(self.start) > 1:  # the tag is a first word that the model must write, and it counts in the score
            predict, tag = Predictor(layers, decoder, None), g.Gather(start, 1)
            chance = g.Gather(predict(layers, self._features(layers, state, mask)), tag, axis=1)
            state["totals"] = g.Add(state["totals"], layers.by_sentence(_logs(g, chance, predict)))
            state |= {"step": g.constant([1]), "last": g.Expand(tag, beams), **self._follow(g, state, itself)}
            state["paths"] = g.Expand(tag, g.Concat(g.Shape(state["paths"], end=2), [1], axis=0))
        return state

    def _features(self, layers: Layers, state: State, source_mask: Value) -> list[Value]:
        """Runs the decoder on the last tokens, and puts the longer histories into `state`."""
        g, decoder = layers.graph, self.model.decoder
        position = g.Add(state["step"], self.first_position)
        mask = "" if decoder.is_recurrent else g.Unsqueeze(state["ancestors"], [1])
        if decoder.distance_bias is not None:  # every step has added a key for each beam
            keys = g.Range(0, g.Squeeze(g.Shape(mask, start=3)), 1)
            offsets = g.Sub(g.Add(g.Div(keys, self.beam), PAD + 1), position)
            mask = g.Add(mask, distance_bias(g, decoder.distance_bias, g.Unsqueeze(offsets, [0, 1])))
        return decode(layers, decoder, state["last"], position, (mask, source_mask), state)

    def _follow(self, g: Graph, state: State, itself: Value, parents: Value | None = None) -> State:
        """What changes when each beam goes on from one of `parents` [sentences, beams], or else from itself."""
        decoder, places = self.model.decoder, parents and g.Unsqueeze(parents, [2])

        def picked(name: str) -> Value:
            return g.GatherND(state[name], places, batch_dims=1) if places else state[name]

        if decoder.is_recurrent:
            return {
                name: picked(name) for layer in range(len(decoder.layers)) for name in history_names(decoder, layer)
            }
        return {"ancestors": g.Concat(picked("ancestors"), itself, axis=2)}

    def _stretch(self, g: Graph, state: State) -> tuple[Value, State]:
        """The outer loop's body."""
        sentences = g.Shape(state["rows"])
        outer, words = Layers(g, sentences, self.int8), self._likely_words(g, state["source"])
        best = g.Concat(sentences, self.nbest, axis=0)
        fixed = Fixed(
            Predictor(outer, self.model.decoder, words),
            words,
            padding_mask(outer, state["source"], self.beam),
            g.Expand(self.only_itself, g.Concat(sentences, [1, 1], axis=0)),
            g.Expand(g.Range(g.Squeeze(self.beam), g.Squeeze(g.Add(self.beam, self.nbest)), 1), best),
            g.Expand(EOS, best),
            g.Add(self.beam, 2),
        )
        least_open = g.Squeeze(g.Cast(g.Mul(g.Cast(sentences, to=FLOAT), STILL_OPEN), to=INT))

        def body(inner: Graph, changing: State) -> tuple[Value, State]:
            after = self._step(outer.within(inner), state | changing, fixed)
            still_open = inner.ReduceSum(inner.Cast(inner.Less(after["ended"], self.beam), to=INT), keepdims=0)
            return inner.Greater(still_open, least_open), after

        is_fixed = ("source", "rows", "all_")
        state = state | g.loop(
            {name: one for name, one in state.items() if not name.startswith(is_fixed)}, WHOLE_NUMBERS, body
        )

        ended = g.Slice(state["paths"], self.beam, [2**31], [1])
        tokens = g.Pad(ended, g.Concat([0], g.Sub(self.width, state["step"]), axis=0), EOS, [2])
        places = g.Unsqueeze(state["rows"], [1])
        kept = g.Reshape(g.NonZero(g.Reshape(g.Less(state["ended"], self.beam), [-1])), [-1])
        after = {name: g.Gather(one, kept) for name, one in state.items() if not name.startswith(("step", "all_"))}
        after["all_tokens"] = g.ScatterND(state["all_tokens"], places, tokens)
        after["all_scores"] = g.ScatterND(state["all_scores"], places, state["scores"])
        return g.Greater(g.Size(kept), 0), after | {"step": g.Identity(state["step"])}

    def _step(self, layers: Layers, state: State, fixed: "Fixed") -> State:
        """The inner loop's body."""
        g, step = layers.graph, state["step"]
        values = fixed.predict(layers, self._features(layers, state, fixed.source_mask))
        totals = g.Reshape(state["totals"], [-1, 1])
        # Even without the padding and the end, a beam's best few words could fill every beam.
        best, words = g.TopK(values, fixed.tried_words, sorted=0, outputs=2)
        barred = np.zeros(len(fixed.predict.table), np.float32)
        barred[[PAD, EOS]] = -math.inf
        sums = g.Add(
            g.Add(_logs(g, best, fixed.predict), g.Gather(barred, words)), g.Add(totals, g.Gather(self.may_go_on, step))
        )
        going, places = g.TopK(layers.by_sentence(sums), self.beam, outputs=2)
        parents, words = g.Div(places, fixed.tried_words), g.GatherElements(layers.by_sentence(words), places, axis=1)
        words = g.Gather(fixed.words, words) if fixed.words else words

        endings = g.Add(
            _logs(g, g.Gather(values, [EOS], axis=1), fixed.predict), g.Add(totals, g.Gather(self.may_end, step))
        )
        scores, ended_from, ended = self._finish(g, state, layers.by_sentence(endings), going, fixed)
        paths = g.GatherND(state["paths"], g.Unsqueeze(g.Concat(parents, ended_from, axis=1), [2]), batch_dims=1)
        return state | {
            "step": g.Add(step, 1),
            "last": words,
            "totals": going,
            **self._follow(g, state, fixed.only_itself, parents),
            "paths": g.Concat(paths, g.Unsqueeze(g.Concat(words, fixed.ends, axis=1), [2]), axis=2),
            "ended": ended,
            "scores": scores,
        }

    def _finish(
        self, g: Graph, state: State, endings: Value, going: Value, fixed: "Fixed"
    ) -> tuple[Value, Value, Value]:
        """The best scores that have ended and their rows in `paths`, [sentences, nbest], and how many have.

        `endings` and `going` [sentences, beams] are the totals of each beam if it ends, and of those that go on.
        A sentence that is done for another reason counts as having all its beams ended.
        """
        per_length = g.Gather(self.per_length, state["step"])
        best, beams = g.TopK(g.Concat(endings, going, axis=1), self.beam, outputs=2)
        ends = g.And(g.Less(beams, self.beam), g.Greater(best, -math.inf))
        counts = g.Add(g.CumSum(g.Cast(ends, to=INT), 1), state["ended"])
        new = g.Where(g.And(ends, g.LessOrEqual(counts, self.beam)), g.Mul(best, per_length), -math.inf)
        scores, picks = g.TopK(g.Concat(state["scores"], new, axis=1), self.nbest, outputs=2)
        rows = g.GatherElements(g.Concat(fixed.ended_rows, g.Mod(beams, self.beam), axis=1), picks, axis=1)
        to_beat = g.Gather(scores, [-1], axis=1) if self.early_stop else -math.inf
        has_hope = g.Greater(
            g.Mul(g.Gather(going, [0], axis=1), g.Gather(self.per_hoped_length, state["step"])), to_beat
        )
        return scores, rows, g.Where(has_hope, g.Gather(counts, [-1], axis=1), self.beam)


@dataclass
class Fixed:
    """What the inner loop reads and does not change."""

    predict: Predictor
    words: Value | None  # the shortlist, in order, so that the special words keep their places
    source_mask: Value
    only_itself: Value  # [sentences, beams, beams]
    ended_rows: Value  # [sentences, nbest]
    ends: Value  # the same shape, of the end of sentence
    tried_words: Value  # of each beam


def _logs(g: Graph, values: Value, predict: Predictor) -> Value:
    return values if predict.gives_logs else g.Log(g.Max(values, TINY))
