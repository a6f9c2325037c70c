"""What `gtrans import` needs to know of a family of pretrained models, which do not translate."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import InputError
from .published import Published

Flags = dict[str, Any]
Weights = dict[str, Tensor]

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]


class Family(ABC):
    """Making one loads the model and its tokeniser with the `transformers` package."""

    model_class: str  # its name in `transformers`

    def __init__(self, published: Published) -> None:
        self.name = name = published.name
        self.require = published.require
        model_class = getattr(published.transformers, self.model_class)
        model, report = model_class.from_pretrained(name, output_loading_info=True)
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(("lm_head", "final_logits"))):
            raise InputError(f"{name} has no weight {missing[0]}")
        self.model = model.float()
        self.tokenizer = published.tokenizer

    @abstractmethod
    def write_tokenizer(self, folder: Path) -> tuple[list[str], Flags]:
        """Gives the symbols between the special tokens and the mask, and the `bpe` section of fairseq's config."""

    @abstractmethod
    def convert(self, words: int) -> tuple[Flags, Weights]:
        """Gives fairseq's flags and weights for a vocabulary of `words` symbols, the mask included."""
