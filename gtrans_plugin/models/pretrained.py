"""A pretrained BART or XLM-R as the start of one of our Transformers."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from ..errors import InputError
from ..options import flag_name
from ..store.checkpoint import model_flags, read_checkpoint, require_finite
from ..store.folder import MODEL_NAME
from ..store.vocabulary import load_dictionary, vocabulary_digests


class Pretrained:
    """A pretrained model's flags and weights, from a checkpoint or a model folder.

    `flag` is the option that named it, for messages. Its `--arch` must start with one of `families`.
    """

    def __init__(self, flag: str, location: str, *families: str) -> None:
        self.path = Path(location, MODEL_NAME) if Path(location).is_dir() else Path(location)
        self.name = f"{flag} {location}"
        state = read_checkpoint(self.path)
        self.flags, self.weights = model_flags(state), state["model"]
        architecture = self.flags.get("arch") or self.flags.get("_name") or "unknown"
        if not architecture.startswith(families) or architecture.startswith("bart_translation"):
            raise InputError(f"{self.name} has --arch {architecture}, not one of fairseq's {families[0]} models")

    def require(self, **settings: Any) -> None:
        for name, value in settings.items():
            if self.flags.get(name, value) != value:
                raise InputError(f"{self.name} has {flag_name(name)} {self.flags[name]}, which is not supported")

    def impose(self, args: Any, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Gives back the settings that the weights need, unless a flag contradicts one."""
        for name, value in settings.items():
            if getattr(args, name, None) not in (None, value):
                raise InputError(f"{flag_name(name)} {getattr(args, name)} does not fit {self.name}, which has {value}")
        return settings

    def weight(self, name: str) -> Tensor:
        if name not in self.weights:
            raise InputError(f"{self.name} has no weight {name}; give a folder from `gtrans import`")
        require_finite(self.path, {name: self.weights[name]})
        return self.weights[name]

    def words(self, table: str, dictionary: Dictionary, side: str) -> Tensor:
        """The embeddings without the mask's [words, width]. `dictionary` must start with those words."""
        rows = self.weight(table)[:-1]
        symbols = dictionary.symbols[: len(rows)]
        if digest := self.flags.get("vocabulary_digest"):
            fits = digest in vocabulary_digests(symbols, symbols)
        else:
            fits = symbols == load_dictionary(self.path.parent, None).symbols
        if not fits:
            raise InputError(
                f"the {side} dictionary is not that of {self.name}; keep it with `gtrans prepare --{side}-vocab`"
            )
        return rows

    def copy_into(self, stack: nn.Module, prefix: str, names: Iterable[str]) -> None:
        """Sets the named parameters of `stack` from the weights under `prefix`."""
        for name in names:
            copy_rows(stack.get_parameter(name), self.weight(prefix + name))


@torch.no_grad()
def copy_rows(parameter: Tensor, values: Tensor) -> None:
    """Copies the rows that both have. Language tags, or another length limit, make a table longer or shorter."""
    parameter[: len(values)] = values[: len(parameter)]
