"""This file has the interfaces that our models offer to the rest of the package, and their embedding tables.

Other code tells the kinds apart with `isinstance`. fairseq's own models are of none of these classes.
"""

import argparse
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import (
    ARCH_MODEL_REGISTRY,
    BaseFairseqModel,
    FairseqEncoderDecoderModel,
    FairseqIncrementalDecoder,
)
from torch import Tensor, nn

from ..errors import InputError
from ..nn.adapters import NewRows
from ..nn.dropout import Dropout
from ..nn.fusion import GroupMixer
from ..search.beam import Beams
from .config import Config


class ConfiguredModel(BaseFairseqModel):
    """Every model of this package is one of these. Its flags are the fields of `config_class`."""

    config_class: type[Config]
    config: Any

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        cls.config_class.add_flags(parser)

    def make_generation_fast_(
        self, retain_dropout: bool = False, retain_dropout_modules: list[str] | None = None, **kwargs: Any
    ) -> None:
        """Applies `--retain-dropout` to our own dropout layers."""
        super().make_generation_fast_(**kwargs)
        if not retain_dropout:
            return
        dropouts = [
            (type(owner).__name__, child)
            for owner in self.modules()
            for child in owner.children()
            if isinstance(child, Dropout)
        ]
        owners = {owner for owner, _ in dropouts}
        if not owners.issuperset(retain_dropout_modules or ()):
            raise InputError(f"--retain-dropout-modules takes these names: {', '.join(sorted(owners))}")
        for owner, dropout in dropouts:
            dropout.always = owner in (retain_dropout_modules or owners)


def config_class_of(architecture: str | None) -> type[Config] | None:
    """Gives the config class of one of our architectures, and None for any other name."""
    model_class = ARCH_MODEL_REGISTRY.get(architecture)
    return model_class.config_class if model_class and issubclass(model_class, ConfiguredModel) else None


class TranslationModel(ConfiguredModel, FairseqEncoderDecoderModel):
    """This is one of our encoder-decoder models, which the fast search can step."""

    def __init__(self, config: Config, encoder: nn.Module, decoder: "GroupDecoder") -> None:
        super().__init__(encoder, decoder)
        self.config = config

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor | None,
        prev_output_tokens: Tensor,
        features_only: bool = False,
        **options: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Gives logits [batch, length, vocabulary], or each group's features [groups, batch, length, width].

        The encoder and the decoder each take their own of the `options`, such as `token_embeddings`.
        """
        encoder_out = self.encoder(src_tokens, **options)
        return self.decoder(prev_output_tokens, encoder_out, features_only=features_only, **options)

    def start_search(self, src_tokens: Tensor, beam: int) -> Beams:
        """Encodes the sources [sentences, length], and gives the state that the fast search steps."""
        raise NotImplementedError


class StagedModel(ConfiguredModel):
    """This model changes which of its weights are trained as the run goes on."""

    def begin_update(self, updates_done: int) -> bool:
        """Chooses what the next update trains. True means that this changed, and the optimiser must be built again."""
        raise NotImplementedError


class GroupDecoder(FairseqIncrementalDecoder):
    """Every decoder here gives features for one or more groups, which its `mixer` turns into one prediction."""

    mixer: GroupMixer
    output_projection: nn.Linear

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Any = None,
        incremental_state: dict[str, Any] | None = None,
        features_only: bool = False,
        **options: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Turns tokens [batch, length] into logits [batch, length, vocabulary], whose softmax is the prediction."""
        features, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state, **options)
        if isinstance(self.output_projection, NewRows):
            extra["new_rows"] = self.output_projection.trained_rows()
        return features if features_only else self.output_layer(features), extra

    def output_layer(self, features: Tensor) -> Tensor:
        return self.mixer(features, self.output_projection)


def embedding_table(size: int, width: int, pad: int) -> nn.Embedding:
    """Makes a table that is initialised as fairseq's are."""
    table = nn.Embedding(size, width, padding_idx=pad)
    nn.init.normal_(table.weight, std=width**-0.5)
    nn.init.zeros_(table.weight[pad])
    return table


def embedding_tables(
    source: Dictionary, target: Dictionary, widths: tuple[int, int], shared: bool
) -> tuple[nn.Embedding, nn.Embedding]:
    """Makes the source's and the target's table, which are one if `shared`."""
    if shared and source != target:
        raise InputError("--share-all-embeddings needs one dictionary for both languages")
    source_table = embedding_table(len(source), widths[0], source.pad())
    return source_table, source_table if shared else embedding_table(len(target), widths[1], target.pad())


def output_projection(table: nn.Embedding, tied: bool, width: int | None = None) -> nn.Linear:
    """Makes the layer that turns features into logits. The features are as wide as `table`, unless `width` is given."""
    width = width or table.embedding_dim
    projection = nn.Linear(width, table.num_embeddings, bias=False)
    if tied:
        projection.weight = table.weight
    else:
        nn.init.normal_(projection.weight, std=width**-0.5)
    return projection
