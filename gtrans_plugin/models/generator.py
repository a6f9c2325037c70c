"""The fast search behind fairseq's generator interface."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from fairseq import search
from fairseq.models import BaseFairseqModel
from fairseq.sequence_generator import EnsembleModel, SequenceGenerator
from torch import Tensor, nn

from ..errors import InputError
from ..nn.alterations import altered_methods, altered_parts, is_hooked
from ..nn.linear import frozen
from ..search.beam import BeamSearch, Hypothesis
from ..search.limits import MOST_SHARED_BEAMS, length_limit
from .base import TranslationModel
from .transformer import Decoder


def can_search_fast(model: nn.Module) -> bool:
    """Tells whether the model has a fast search, and all that this passes over is unaltered."""
    if not isinstance(model, TranslationModel) or type(model).start_search is TranslationModel.start_search:
        return False
    return not any(map(altered_methods, _passed_over(model)))


def _passed_over(model: TranslationModel) -> Iterator[nn.Module]:
    """Gives what the fast search does the work of, or hands a history that all of a sentence's beams share.

    It calls every other module as fairseq's search does, with one position of each beam.
    """
    decoder = model.decoder
    yield from (model, model.encoder)
    if not isinstance(decoder, Decoder):
        yield from decoder.modules()
        return
    yield from (decoder, decoder.mixer, decoder.output_projection)
    for layer in decoder.layers:
        yield layer
        for attention in (layer.self_attn, layer.encoder_attn):
            yield from filter(None, (attention, getattr(attention, "rule", None)))


def faster_generator(generator: Any) -> Any:
    """A `FastGenerator` in place of fairseq's, if it covers the models and the options."""
    covered = (
        os.environ.get("GTRANS_STOCK_SEARCH") != "1"
        and type(generator) is SequenceGenerator
        and type(generator.search) is search.BeamSearch
        and all(map(can_search_fast, generator.model.models))
        and generator.temperature == 1
        and generator.lm_model is None
        and generator.repeat_ngram_blocker is None
        and generator.token_indices_to_suppress is None
        and not generator.match_source_len
        and generator.beam_size <= MOST_SHARED_BEAMS
        and 2 * generator.beam_size < generator.vocab_size - 2  # the first step must fill every beam
    )
    return FastGenerator(generator) if covered else _calling_hooks(generator)


def _calling_hooks(generator: Any) -> Any:
    """fairseq calls an encoder's and a decoder's `forward` directly. This gives a generator that runs their hooks."""
    models = generator.model.models if type(getattr(generator, "model", None)) is EnsembleModel else []
    is_ours = all(isinstance(model, TranslationModel) for model in models)
    if not (is_ours and any(is_hooked(model.encoder) or is_hooked(model.decoder) for model in models)):
        return generator
    stand_ins = [_shallow_copy(model) for model in models]
    for model in stand_ins:
        for side in ("encoder", "decoder"):
            stack = getattr(model, side)
            setattr(model, side, copy.copy(stack))
            getattr(model, side).forward = stack.__call__
    generator = _shallow_copy(generator)
    generator.model = EnsembleModel(stand_ins)
    return generator


def _shallow_copy(module: Any) -> Any:
    clone = copy.copy(module)
    clone._modules = dict(module._modules)
    return clone


class FastGenerator(SequenceGenerator):
    """fairseq's generator with our search in it. Batches with prefixes or constraints still get fairseq's."""

    def __init__(self, stock: SequenceGenerator) -> None:
        self.__dict__.update(vars(stock))
        self._frozen: list[BaseFairseqModel] = []
        self._frozen_from: list[tuple[int, list[str]]] = []
        self.stop_after: int | None = None  # see `BeamSearch`
        self.shortlist: list[Tensor] | None = None  # the words that are always there, and those of each source word

    def frozen_models(self) -> list[BaseFairseqModel]:
        """Frozen once if fairseq has ended the models' training, else for each batch (`--eval-bleu`)."""
        models = self.model.models
        # The weights move with the device, and a hook may come at any time.
        state = [(next(model.parameters()).data_ptr(), list(altered_parts(model))) for model in models]
        if state != self._frozen_from or not all(model._is_generation_fast for model in models):
            self._frozen, self._frozen_from = [frozen(model) for model in models], state
        return self._frozen

    def generate(
        self,
        models: Sequence[BaseFairseqModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
        bos_token: int | None = None,
    ) -> list[list[dict[str, Tensor]]]:
        if prefix_tokens is not None or constraints is not None or not all(map(can_search_fast, self.model.models)):
            options = {"prefix_tokens": prefix_tokens, "constraints": constraints, "bos_token": bos_token}
            return SequenceGenerator.generate(_calling_hooks(self), models, sample, **options)

        source = sample["net_input"]["src_tokens"]
        max_length = length_limit(self, source)
        if self.min_len > max_length:
            raise InputError(f"--min-len {self.min_len} is above the length limit, {max_length} (--max-len-b)")
        length_penalty = self.len_penalty if self.normalize_scores else 0.0
        beam_search = BeamSearch(
            self.beam_size,
            self.pad,
            self.unk,
            self.eos,
            self.min_len,
            length_penalty,
            self.unk_penalty,
            self.stop_after,
        )
        first = source.new_full((len(source),), self.eos if bos_token is None else bos_token)
        with torch.inference_mode():
            beams = [model.start_search(source, self.beam_size) for model in self.frozen_models()]
            words = None
            if self.shortlist:
                always, by_source = self.shortlist
                words = torch.cat([always, by_source[source].flatten(), first[:1]]).unique()
                beams, first = [one.narrowed(words) for one in beams], torch.searchsorted(words, first)
            results = beam_search(beams, first, max_length)
        if not all(results):
            raise InputError("the model's scores are not finite: its weights are broken, or overflow in --fp16")
        return [[_as_fairseq(found, words) for found in hypotheses] for hypotheses in results]


def _as_fairseq(found: Hypothesis, words: Tensor | None) -> dict[str, Tensor]:
    # Callers change these in place, which tensors from inference mode do not allow.
    return {
        "tokens": found.tokens.clone() if words is None else words[found.tokens],
        "score": found.score.clone(),
        "positional_scores": found.token_scores.clone(),
        "attention": torch.empty(0),
        "alignment": torch.empty(0),
    }
