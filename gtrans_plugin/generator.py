"""The fast search behind fairseq's generator interface."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from fairseq import search
from fairseq.models import BaseFairseqModel
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor

from .errors import InputError
from .nn.linear import FrozenLinear, frozen
from .nn.search import BeamSearch


def faster_generator(generator: Any) -> Any:
    """A `FastGenerator` in place of fairseq's, if it covers the models and the options."""
    covered = (
        os.environ.get("GTRANS_STOCK_SEARCH") != "1"
        and type(generator) is SequenceGenerator
        and type(generator.search) is search.BeamSearch
        and all(hasattr(model, "start_search") for model in generator.model.models)
        and generator.temperature == 1
        and generator.lm_model is None
        and generator.repeat_ngram_blocker is None
        and generator.token_indices_to_suppress is None
        and not generator.match_source_len
        and 2 * generator.beam_size < generator.vocab_size - 2  # the first step must fill every beam
    )
    return FastGenerator(generator) if covered else generator


class FastGenerator:
    """Takes its settings from `stock`, and hands it the batches with prefixes or constraints."""

    def __init__(self, stock: SequenceGenerator) -> None:
        self.stock = stock
        self._frozen: list[BaseFairseqModel] = []
        self._frozen_weights: list[int] = []

    def __getattr__(self, name: str) -> Any:
        if name == "stock":  # not set yet, while being copied
            raise AttributeError(name)
        return getattr(self.stock, name)

    def frozen_models(self) -> list[BaseFairseqModel]:
        """Frozen once if fairseq has ended the models' training, else for each batch (`--eval-bleu`)."""
        models = self.stock.model.models
        weights = [next(model.parameters()).data_ptr() for model in models]  # they move with the device
        if weights != self._frozen_weights or not all(model._is_generation_fast for model in models):
            self._frozen = [frozen(model, FrozenLinear) for model in models]
            self._frozen_weights = weights
        return self._frozen

    @torch.no_grad()
    def generate(
        self,
        models: Sequence[BaseFairseqModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
        bos_token: int | None = None,
    ) -> list[list[dict[str, Tensor]]]:
        stock = self.stock
        if prefix_tokens is not None or constraints is not None:
            options = {"prefix_tokens": prefix_tokens, "constraints": constraints, "bos_token": bos_token}
            return stock.generate(models, sample, **options)

        source = sample["net_input"]["src_tokens"]
        max_length = min(int(stock.max_len_a * source.size(1) + stock.max_len_b), stock.max_len - 1)
        if stock.min_len > max_length:
            raise InputError(f"--min-len {stock.min_len} is above the length limit, {max_length} (--max-len-b)")
        length_penalty = stock.len_penalty if stock.normalize_scores else 0.0
        beam_search = BeamSearch(
            stock.beam_size, stock.pad, stock.unk, stock.eos, stock.min_len, length_penalty, stock.unk_penalty
        )
        first = source.new_full((len(source),), stock.eos if bos_token is None else bos_token)
        with torch.inference_mode():
            beams = [model.start_search(source, stock.beam_size) for model in self.frozen_models()]
            results = beam_search(beams, first, max_length)
        if not all(results):
            raise InputError("the model's scores are not finite: its weights are broken, or overflow in --fp16")
        # Callers change these tensors in place, which those from inference mode do not allow.
        nothing = torch.empty(0)
        return [
            [
                {
                    "tokens": found.tokens.clone(),
                    "score": found.score.clone(),
                    "positional_scores": found.token_scores.clone(),
                    "attention": nothing,
                    "alignment": nothing,
                }
                for found in hypotheses
            ]
            for hypotheses in results
        ]
