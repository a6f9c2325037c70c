"""Looks inside a Transformer while it translates one sentence."""

from argparse import Namespace
from functools import cached_property

import torch

from ..analysis.inside import Inspection, look_inside
from ..errors import InputError
from ..export.core import as_core
from ..loading.defaults import stored_defaults
from ..loading.kinds import Kind
from ..models.transformer import TransformerCore
from ..search.limits import limit_terms
from ..text.lines import require_text
from ..text.words import as_source
from .scorer import Scorer


class Inspector(Scorer):
    """Gives a Transformer's states, attention and fusion weights. It is opened as a `Scorer` is.

    >>> Inspector("model").inspect("Ein Hund läuft.").cross_attention
    """

    def inspect(self, sentence: str, translation: str | None = None) -> Inspection:
        """Follows the model through `translation`, or else through the one that its plain beam search finds."""
        model = self._transformer
        if not as_source(require_text(sentence, "the sentence")):
            raise InputError("the sentence to inspect is empty")
        source = self._padded(self._source_ids([sentence]))
        if translation is None:
            ids = self._search(source)
        else:
            (ids,) = self._target_ids([require_text(translation, "the translation")])
        target = self._padded([self._frame.target_start + ids])
        return look_inside(model, source, target, self.target.decode(ids[:-1]))

    @cached_property
    def _transformer(self) -> TransformerCore:
        self.loaded.require(Kind.TRANSLATOR, otherwise="it has no translation to inspect")
        return as_core(self.loaded, "inspecting a sentence").to(self.device).eval()

    def _search(self, source: torch.Tensor) -> list[int]:
        """Gives the best translation of `source` [1, length] with its end, without the tokens that start it."""
        task, settings = self.loaded.task, vars(stored_defaults(self.loaded.data, self.loaded.paths[0])[0])
        settings["max_len_a"], settings["max_len_b"] = limit_terms(settings["max_len_a"], settings["max_len_b"])
        generator = task.build_generator([self.model], Namespace(**settings))
        sample = {"net_input": {"src_tokens": source, "src_lengths": source.new_tensor([source.size(1)])}}
        best = task.inference_step(generator, [self.model], sample)[0][0]
        return best["tokens"][len(self._frame.target_start) - 1 :].tolist()
