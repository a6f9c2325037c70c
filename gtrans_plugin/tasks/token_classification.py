"""`--task token_classification`: BART labels each word of CoNLL files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq.data import Dictionary, FairseqDataset
from fairseq.dataclass import FairseqDataclass
from fairseq.models.bart import BARTModel
from fairseq.tasks import FairseqTask, register_task
from omegaconf import MISSING
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..criterions.token_classification import HEAD, NO_LABEL, TokenClassificationCriterion
from ..errors import InputError, nearest
from ..store.vocabulary import MASK, load_codec, load_dictionary
from ..text.conll import Sentence, read_conll
from ..text.lines import find_corpus_file

NAME = "token_classification"


@dataclass
class TokenClassificationConfig(FairseqDataclass):
    data: str = field(default=MISSING, metadata={"help": "a folder with train.conll and valid.conll, plain or .gz"})
    vocab: str = field(default="", metadata={"help": "BART's model folder, for its vocabulary (default: the data's)"})


class Example(NamedTuple):
    tokens: Tensor  # `<s> ... </s>`
    labels: Tensor  # as long; a word's label is where the decoder, one token behind, has read all of it


def bart_input(sentences: Sequence[Tensor], pad: int) -> dict[str, Tensor]:
    """Both stacks get the whole text, the decoder one token later, as in pretraining."""
    return {
        "src_tokens": pad_sequence(list(sentences), batch_first=True, padding_value=pad),
        "src_lengths": torch.tensor([len(tokens) for tokens in sentences]),
        "prev_output_tokens": pad_sequence([one.roll(1) for one in sentences], batch_first=True, padding_value=pad),
    }


class LabelledDataset(FairseqDataset):
    def __init__(self, examples: list[Example], pad: int) -> None:
        self.examples, self.pad = examples, pad
        self.sizes = np.array([len(one.tokens) for one in examples])

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> tuple[int, Example]:
        return index, self.examples[index]

    def size(self, index: int) -> int:
        return self.sizes[index]

    num_tokens = size

    def ordered_indices(self) -> np.ndarray:
        shuffled = np.random.permutation(len(self))  # fairseq has seeded it
        return shuffled[self.sizes[shuffled].argsort(kind="stable")]

    def collater(self, samples: list[tuple[int, Example]]) -> dict[str, Any]:
        if not samples:
            return {}
        indices, examples = zip(*samples, strict=True)
        target = pad_sequence([one.labels for one in examples], batch_first=True, padding_value=NO_LABEL)
        return {
            "id": torch.tensor(indices),
            "nsentences": len(samples),
            "ntokens": sum(len(one.tokens) for one in examples),
            "nwords": int((target != NO_LABEL).sum()),
            "net_input": bart_input([one.tokens for one in examples], self.pad),
            "target": target,
        }


@register_task(NAME, dataclass=TokenClassificationConfig)
class TokenClassificationTask(FairseqTask):
    """The labels are the training file's. They are the task's state, so a checkpoint holds them."""

    def __init__(self, cfg: TokenClassificationConfig) -> None:
        super().__init__(cfg)
        self.vocabulary = Path(cfg.vocab or cfg.data)
        if not cfg.vocab and not (self.vocabulary / "dict.txt").is_file():
            raise InputError(f"{cfg.data} has no vocabulary; give BART's model folder as --vocab")
        self.dictionary = load_dictionary(self.vocabulary, None)
        self.dictionary.add_symbol(MASK)
        self.limit = 0  # the model's, which fairseq builds before it loads a set
        self.state.add_factory("labels", self._training_labels)

    @classmethod
    def setup_task(cls, cfg: TokenClassificationConfig, **_: Any) -> "TokenClassificationTask":
        return cls(cfg)

    def _training_labels(self) -> list[str]:
        return sorted({label for _, sentence in self._read("train") for label in sentence.labels})

    def _read(self, split: str) -> Iterator[tuple[Path, Sentence]]:
        path, sentence = find_corpus_file(str(Path(self.cfg.data, split)), "conll"), None
        for sentence in read_conll(path):
            yield path, sentence
        if sentence is None:
            raise InputError(f"{path} has no sentences")

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> BARTModel:
        model = super().build_model(cfg, from_checkpoint)
        if not isinstance(model, BARTModel):
            raise InputError(f"--task {NAME} needs BART, such as --arch bart_base")
        model.register_classification_head(HEAD, num_classes=len(self.state.labels))
        self.limit = min(model.max_positions())
        return model

    def build_criterion(self, cfg: Any) -> TokenClassificationCriterion:
        criterion = super().build_criterion(cfg)
        if not isinstance(criterion, TokenClassificationCriterion):
            raise InputError(f"--task {NAME} needs --criterion {NAME}")
        return criterion

    def load_dataset(self, split: str, **_: Any) -> None:
        codec, examples = load_codec(self.vocabulary, None), []
        for path, sentence in self._read(split):
            ids, ends = codec.encode_words(sentence.words)
            tokens = torch.tensor([self.dictionary.bos(), *ids])
            if len(tokens) > self.limit:
                raise InputError(
                    f"{path}, line {sentence.line}: the sentence has {len(tokens):,} tokens, "
                    f"and the model's limit is {self.limit:,}; split it with a blank line"
                )
            labels = torch.full_like(tokens, NO_LABEL)
            labels[1:][ends] = torch.tensor(list(self._label_ids(path, sentence)))
            examples.append(Example(tokens, labels))
        self.datasets[split] = LabelledDataset(examples, self.dictionary.pad())

    @cached_property
    def _ids_of_labels(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.state.labels)}

    def _label_ids(self, path: Path, sentence: Sentence) -> Iterator[int]:
        known = self._ids_of_labels
        for line, label in enumerate(sentence.labels, start=sentence.line):
            if label not in known:
                raise InputError(
                    f"{path}, line {line}: the training set has no label {label!r:.80}{nearest(label, known)}"
                )
            yield known[label]

    @property
    def source_dictionary(self) -> Dictionary:
        return self.dictionary

    @property
    def target_dictionary(self) -> Dictionary:
        return self.dictionary
