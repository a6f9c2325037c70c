"""Labels for the words or the sentences of raw text, from a fine-tuned BART."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from fairseq import utils
from fairseq.models.bart import BARTModel
from torch import Tensor

from ..criterions.token_classification import label_logits
from ..device import torch_device
from ..errors import InputError
from ..loading.kinds import Kind
from ..loading.models import load_model, locate
from ..store.folder import PathLike
from ..store.vocabulary import load_codec
from ..tasks.token_classification import bart_input
from ..text.lines import require_texts, tidy
from .batches import BATCH_TOKENS, batches_by_length
from .scorer import TooLongError


@contextmanager
def _quiet_inference() -> Iterator[None]:
    with torch.inference_mode(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Support for mismatched")  # fairseq's masks: nothing that a user can act on
        yield


class Labeller:
    """A model of `--task token_classification` or `sentence_prediction`: a model folder, or a data folder and a path.

    >>> Labeller("tagger").label_words([["Ada", "lives", "here"]])
    >>> Labeller("classifier").label_sentences(["Ada lives here."])
    """

    def __init__(self, data: PathLike, path: PathLike | None = None, *, cpu: bool = False) -> None:
        data, (path, *others), _ = locate(data, path)
        if others:
            raise InputError("a Labeller takes one checkpoint, not an ensemble")
        loaded = load_model(data, [path], languages=None).require(
            Kind.TAGGER, Kind.CLASSIFIER, otherwise="it gives no labels"
        )
        model, config, task = loaded.model, loaded.config, loaded.task
        if not isinstance(model, BARTModel):
            raise InputError(f"{path} is not BART, and only BART's labels are supported")
        self.device = torch_device(cpu)
        self.model = model.to(self.device, torch.float32).eval()
        self.labels: list[str] = list(task.state.labels)
        self.is_for_words = loaded.kind is Kind.TAGGER
        self._codec = load_codec(loaded.text_folder, None)
        self._limit = min(model.max_positions())
        self._head = getattr(config.task, "classification_head_name", None)
        first = self._codec.dictionary.bos() if self.is_for_words else config.task.init_token
        self._start = [] if first is None else [first]

    def label_words(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """One label for each word of each sentence."""
        if not self.is_for_words:
            raise InputError("this model labels whole sentences: call label_sentences")
        encoded = [self._codec.encode_words(list(require_texts(words, "a sentence"))) for words in sentences]
        found: list[list[str]] = [[] for _ in encoded]
        for places, batch in self._batches([ids for ids, _ in encoded]):
            with _quiet_inference():
                best = label_logits(self.model, batch)[:, len(self._start) :].argmax(dim=2).tolist()
            for place, of_tokens in zip(places, best, strict=True):
                found[place] = [self.labels[of_tokens[end]] for end in encoded[place][1]]
        return found

    def label_sentences(self, sentences: Sequence[str]) -> list[str]:
        """One label for each sentence."""
        if self.is_for_words:
            raise InputError("this model labels words: call label_words")
        encoded = self._codec.encode([tidy(line) for line in require_texts(sentences, "sentences")])
        found = [""] * len(encoded)
        for places, batch in self._batches(encoded):
            with _quiet_inference():
                logits, _ = self.model(**batch, classification_head_name=self._head, return_all_hiddens=False)
            for place, best in zip(places, logits.argmax(dim=1).tolist(), strict=True):
                found[place] = self.labels[best]
        return found

    def _batches(self, sentences: list[list[int]]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        lengths = [len(self._start) + len(ids) for ids in sentences]
        for index, length in enumerate(lengths):
            if length > self._limit:
                raise TooLongError(index, length, self._limit)
        for places in batches_by_length(lengths, BATCH_TOKENS):
            tokens = [torch.tensor(self._start + sentences[place]) for place in places]
            batch = bart_input(tokens, self._codec.dictionary.pad())
            yield places, utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)
