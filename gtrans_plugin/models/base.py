"""What every model here has: flags from a config class, embedding tables, and `--retain-dropout`."""

import argparse
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import BaseFairseqModel
from torch import nn

from ..errors import InputError
from ..nn.dropout import Dropout
from ..nn.embedding import embedding_table
from .config import Config


class ConfiguredModel(BaseFairseqModel):
    config_class: type[Config]

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        cls.config_class.add_flags(parser)

    def make_generation_fast_(
        self, retain_dropout: bool = False, retain_dropout_modules: list[str] | None = None, **kwargs: Any
    ) -> None:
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


def embedding_tables(
    source: Dictionary, target: Dictionary, widths: tuple[int, int], shared: bool
) -> tuple[nn.Embedding, nn.Embedding]:
    """The source's and the target's table, which are one if `shared`."""
    if shared and source != target:
        raise InputError("--share-all-embeddings needs one dictionary for both languages")
    source_table = embedding_table(len(source), widths[0], source.pad())
    return source_table, source_table if shared else embedding_table(len(target), widths[1], target.pad())


def output_projection(table: nn.Embedding, tied: bool, width: int | None = None) -> nn.Linear:
    """Features -> logits. They are as wide as `table`, unless `width` is given."""
    width = width or table.embedding_dim
    projection = nn.Linear(width, table.num_embeddings, bias=False)
    if tied:
        projection.weight = table.weight
    else:
        nn.init.normal_(projection.weight, std=width**-0.5)
    return projection
