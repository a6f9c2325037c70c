"""What `gtrans import` and `gtrans export --format huggingface` need to know of a family of published translators."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from fairseq.data import Dictionary

from ..errors import InputError
from ..models.imported import ImportedConfig
from ..text.languages import closest_language, usual_codes
from ..text.prefixes import Prefixes
from ..text.subwords import MODEL_FILE
from .family import Flags
from .options import ImportOptions
from .published import Published
from .subwords import Subwords, read_subwords

# Our name for each of theirs.
ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "swish": "swish", "silu": "swish"}
OUTPUT_TABLE, OUTPUT_BIAS = "lm_head.weight", "final_logits_bias"


@dataclass
class Languages:
    """The languages that a model translates from and to, and how it is told which."""

    sources: list[str]
    targets: list[str]
    source_prefix: str
    symbols: dict[str, str]
    target_tag: str = ""  # what the decoder reads after its first token

    def prefixes(self, start: str) -> Prefixes:
        return Prefixes(self.source_prefix, f"{start} {self.target_tag}".strip(), self.symbols)


@dataclass
class Leaving:
    """What a family writes its settings and its tokeniser from, when a model goes back to it."""

    transformers: Any
    config: ImportedConfig
    dictionary: Dictionary
    source: Subwords
    target: Subwords
    directions: list[tuple[str, str]]


class TranslatorFamily(ABC):
    """A family says how its settings, weights and tokeniser correspond to ours. The rest is the same for all."""

    architecture: ClassVar[str]  # our --arch
    model_class: ClassVar[str]  # its name in `transformers`
    settings: ClassVar[dict[str, str]]  # its name for each of our flags that has the same value
    input_tables: ClassVar[tuple[str, ...]]  # the names under which its one table of embeddings may be stored
    subword_file: ClassVar[str] = MODEL_FILE
    has_output_bias: ClassVar[bool] = False
    tags_are_pieces = False  # of its subwords, and not tokens that its tokeniser finds first

    def flags(self, published: Published) -> Flags:
        """Gives our model's flags, where they differ from the architecture's."""
        return {ours: getattr(published.config, theirs) for ours, theirs in self.settings.items()}

    def config(self, leaving: Leaving) -> dict[str, Any]:
        """Undoes `flags`."""
        return {theirs: getattr(leaving.config, ours) for ours, theirs in reversed(self.settings.items())}

    @abstractmethod
    def names(self, ours: str, config: ImportedConfig) -> list[str]:
        """Gives its name for one of our layers' weights, or the names of the parts that ours stacks."""

    def scale(self, ours: str, config: ImportedConfig) -> float:
        """Gives the factor by which our weight is larger."""
        return 1.0

    def subwords(self, published: Published) -> tuple[Subwords, Subwords]:
        """Gives the source's SentencePiece model and the target's, which may be one."""
        model = read_subwords(published, self.subword_file)
        return model, model

    @abstractmethod
    def languages(self, published: Published, options: ImportOptions) -> Languages:
        """Gives those that the model has, or those of them that the user has chosen."""

    def generation(self, published: Published) -> dict[str, Any]:
        """Gives the settings of its search, under the names of `transformers`."""
        return published.settings | published.json("generation_config.json")

    @abstractmethod
    def tokenizer(self, leaving: Leaving, scratch: Path) -> Any:
        """Makes its tokeniser for a model's vocabulary, which may have grown. It may put files in `scratch`."""


def by_usual_code(codes: Sequence[str], tags: Sequence[str]) -> dict[str, str]:
    """Gives each language's tag under the code that most people use for it."""
    return dict(sorted(zip(usual_codes(codes), tags, strict=True)))


def chosen(published: Published, flag: str, asked: str | None, known: Sequence[str]) -> list[str]:
    """Gives the languages that a model has on one side, or the one of them that the user has asked for."""
    if asked is None:
        return list(known)
    if (found := closest_language(asked, known)) is None:
        raise InputError(f"{flag} {asked}: {published.name} has only {', '.join(known)}")
    return [found]


def both_sides(
    published: Published, options: ImportOptions, sources: Sequence[str], targets: Sequence[str]
) -> tuple[list[str], list[str]]:
    return (
        chosen(published, "--source-lang", options.source_lang, sources),
        chosen(published, "--target-lang", options.target_lang, targets),
    )
