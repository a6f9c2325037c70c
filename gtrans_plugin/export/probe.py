"""Runs the same few sentences through a model and through its export, and measures how far they differ."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.models import FairseqEncoderDecoderModel
from torch import Tensor, nn

from ..loading.borrowing import BorrowedWeights
from ..loading.kinds import Kind
from ..loading.models import Loaded, load_model
from ..store.folder import MODEL_NAME

LENGTHS = ((8, 6), (96, 40))  # in random words, of each source and its target
TOLERANCE = 0.01  # of a log-probability; sums in another order differ a hundred times less
LOWEST = -30.0  # all words that are less likely than this count as equal
ROUNDING_ROOM = 2  # a quantised export may be off by this many times what rounding does to the model itself


class Pair(NamedTuple):
    """The source has its end and no tags. The target is all that the decoder writes after its first token."""

    source: list[int]
    target: list[int]


@dataclass
class Answer:
    """What an export makes of some pairs, which may be its own translations of the probe's sources.

    Each pair has log-probabilities, as detailed as the export gives them: of every word [length, vocabulary], of the
    target's own words [length], or their sum [].
    """

    pairs: Sequence[Pair]
    values: Sequence[Tensor]
    bits: int | None = None  # of its matrices, if it has rounded them
    shortlist: Tensor | None = None  # the only words that it scores after the target's tags


class Probe:
    """Holds the sentences, and what the model predicts for them before an export has touched it."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded, self.frame = loaded, loaded.frame()
        loaded.model.eval()
        draws, task = random.Random(1), loaded.task
        limits = [limit for limit in np.ravel(loaded.model.max_positions()) if limit]
        room = min(limits, default=1024) - len(self.frame.source_start) - len(self.frame.target_start) - 2

        def sentence(dictionary: Any, length: int) -> list[int]:
            words = range(dictionary.nspecial, len(dictionary))
            return [*draws.choices(words, k=max(0, min(length, room))), dictionary.eos()]

        self.tags = self.frame.target_start[1:]
        self.pairs = [
            Pair(sentence(task.source_dictionary, source), self.tags + sentence(task.target_dictionary, target))
            for source, target in LENGTHS
        ]
        self.own_answer = self.answer_of(loaded)

    def framed(self, pair: Pair) -> list[int]:
        """Gives the source with its tags, for an export that runs without fairseq's task."""
        return [*self.frame.source_start, *pair.source[:-1], self.frame.source_end]

    def answer_of(self, loaded: Loaded) -> Answer:
        return Answer(self.pairs, [_log_probs(loaded, pair) for pair in self.pairs])

    def distance(self, answer: Answer, other: Loaded | None = None) -> float:
        """Gives the largest difference in a log-probability from the model, or from `other` in its place."""
        differences = self._differences(answer, self._predictions(answer, other))
        return max(float(one.abs().max()) for one in differences)

    def matches(self, answer: Answer, other: Loaded | None = None) -> bool:
        """Tells whether the answer is the model's, but for rounding.

        Rounding to a few bits moves one model far more than another, so its effect is measured on this model.
        """
        if answer.bits is None:
            return self.distance(answer, other) <= TOLERANCE
        loaded, exact = other or self.loaded, self._predictions(answer, other)
        with _rounding(loaded.model, answer.bits):
            noisy = self._predictions(answer, loaded)
        noise, found = [], []
        for pair, before, after, one in zip(answer.pairs, exact, noisy, self._differences(answer, exact), strict=True):
            dims = max(one.dim(), 1)
            noise.append(_view(after, pair, dims) - _view(before, pair, dims))
            found.append(one if one.dim() else one / len(pair.target))
        return _size(found) <= ROUNDING_ROOM * _size(noise) + TOLERANCE

    def _predictions(self, answer: Answer, other: Loaded | None) -> Sequence[Tensor]:
        if other is None and answer.pairs is self.pairs and answer.shortlist is None:
            return self.own_answer.values
        predictions = [_log_probs(other or self.loaded, pair) for pair in answer.pairs]
        for log_probs in predictions if answer.shortlist is not None else ():
            log_probs[len(self.tags) :] -= log_probs[len(self.tags) :, answer.shortlist].logsumexp(1, keepdim=True)
        return predictions

    @staticmethod
    def _differences(answer: Answer, predictions: Sequence[Tensor]) -> Iterator[Tensor]:
        for pair, value, log_probs in zip(answer.pairs, answer.values, predictions, strict=True):
            found, wanted = value.clamp(min=LOWEST) if value.dim() else value, _view(log_probs, pair, value.dim())
            yield (found - wanted).nan_to_num(torch.inf, torch.inf)


def read_checkpoint_back(staged: Path, probe: Probe) -> Answer:
    """Opens a staged checkpoint or model folder as a user's command would, and runs it."""
    data, path = (staged, staged / MODEL_NAME) if staged.is_dir() else (probe.loaded.data, staged)
    with BorrowedWeights():
        loaded = load_model(data, [path], languages=None)
    loaded.model.eval()
    return probe.answer_of(loaded)


@torch.no_grad()
def _log_probs(loaded: Loaded, pair: Pair) -> Tensor:
    """Gives the prediction [length, vocabulary] for each of the target's words, through the model's whole `forward`."""
    model, source = loaded.model, torch.tensor(pair.source)
    prefix = torch.tensor([[loaded.frame().target_start[0], *pair.target[:-1]]])
    if loaded.kind is Kind.TRANSLATOR:
        dataset = loaded.task.build_dataset_for_inference([source], np.array([len(source)]))
        output = model(**dataset.collater([dataset[0]])["net_input"] | {"prev_output_tokens": prefix})
    elif isinstance(model, FairseqEncoderDecoderModel):
        output = model(source[None], torch.tensor([len(source)]), prefix)
    else:
        output = model(prefix)
    return model.get_normalized_probs(output, log_probs=True)[0].float()


def _view(log_probs: Tensor, pair: Pair, dims: int) -> Tensor:
    """Gives as much of a prediction [length, vocabulary] as an `Answer` with so many axes tells."""
    if dims == 2:
        return log_probs.clamp(min=LOWEST)
    own = log_probs[range(len(pair.target)), pair.target]
    return own.clamp(min=LOWEST) if dims else own.sum()


def _size(differences: Sequence[Tensor]) -> float:
    return float(torch.cat([one.flatten() for one in differences]).square().mean().sqrt())


@contextmanager
def _rounding(model: nn.Module, bits: int) -> Iterator[None]:
    """Makes each linear layer round its input and its matrix as it runs."""

    def rounded(x: Tensor, largest: Tensor) -> Tensor:
        step = largest.clamp(min=1e-8) / (2 ** (bits - 1) - 1)
        return (x / step).round_().mul_(step)

    def product(layer: Any, inputs: tuple[Tensor], _output: Tensor) -> Tensor:
        x, weight = inputs[0], layer.weight
        return F.linear(rounded(x, x.abs().max()), rounded(weight, weight.abs().amax(1, keepdim=True)), layer.bias)

    with ExitStack() as hooks:
        for layer in model.modules():
            if type(layer) is nn.Linear:
                hooks.enter_context(layer.register_forward_hook(product))
        yield
