"""What `gtrans import` needs to know of a family of published models."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import InputError

Flags = dict[str, Any]
Weights = dict[str, Tensor]

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]


class Family(ABC):
    """Making one loads the model `name` and its tokeniser with the `transformers` package."""

    model_class: str  # its name in `transformers`

    def __init__(self, transformers: Any, name: str) -> None:
        self.name = name
        model, report = getattr(transformers, self.model_class).from_pretrained(name, output_loading_info=True)
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(("lm_head", "final_logits"))):
            raise InputError(f"{name} has no weight {missing[0]}")
        self.model = model.float()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    @abstractmethod
    def write_tokenizer(self, folder: Path) -> tuple[list[str], Flags]:
        """Gives the symbols between the special tokens and the mask, and the `bpe` section of fairseq's config."""

    @abstractmethod
    def convert(self, words: int) -> tuple[Flags, Weights]:
        """Gives fairseq's flags and weights for a vocabulary of `words` symbols, the mask included."""

    def require(self, **allowed: tuple[Any, ...]) -> None:
        """Refuses a model whose config has other values. The first is the one that a config may leave out."""
        for setting, values in allowed.items():
            if (value := getattr(self.model.config, setting, values[0])) not in values:
                raise InputError(f"{self.name} has {setting}={value}, which fairseq's network has not")
