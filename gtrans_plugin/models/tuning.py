"""These flags fine-tune only a part of a Transformer: they freeze weights, and put adapters beside frozen ones.

Only a trainer's model has adapters. Any other merges those of a checkpoint as it loads them.
"""

from dataclasses import dataclass, fields
from typing import Any

from torch import nn

from ..errors import InputError
from ..nn.adapters import add_low_rank, add_new_rows, restart_adapters
from ..options import SWITCH, WHOLE, flag
from .config import FILE_START, Config


def _trained_tables(config: "PartialTuning") -> str | None:
    return None if config.freezes_tables else "neither --lora nor --freeze-embeddings, since every row is then trained"


@dataclass
class PartialTuning(Config):
    lora: int = flag(
        0, WHOLE, "freeze every weight, and train adapters of this rank beside the layers' matrices", **FILE_START
    )
    freeze_embeddings: bool = flag(False, SWITCH, "do not train the words' tables or the output layer", **FILE_START)
    freeze_encoder: bool = flag(False, SWITCH, "do not train the encoder's layers, or adapt them", **FILE_START)
    freeze_decoder: bool = flag(False, SWITCH, "do not train the decoder's layers, or adapt them", **FILE_START)
    new_rows: int = flag(
        0, WHOLE, "train the last N rows of frozen tables all the same", **FILE_START, idle_with=_trained_tables
    )

    @property
    def freezes_tables(self) -> bool:
        return bool(self.lora or self.freeze_embeddings)


def tuning_settings(config: object) -> dict[str, Any]:
    """Gives those of these flags that are in use. A model of another kind has none."""
    names = [item.name for item in fields(PartialTuning)] if isinstance(config, PartialTuning) else []
    return {name: value for name in names if (value := getattr(config, name))}


def tables_of(model: Any) -> list[Any]:
    """Lists the modules that have a row for each symbol, each once."""
    encoder, decoder = model.encoder, model.decoder
    return list(dict.fromkeys([encoder.embed_tokens, decoder.embed_tokens, decoder.output_projection]))


def restrict_training(model: Any, config: PartialTuning) -> None:
    """Freezes what the flags name, and adds their adapters."""
    tables = tables_of(model)
    of_tables = {id(weight) for table in tables for weight in table.parameters()}
    adapted = []
    for stack, is_frozen in ((model.encoder, config.freeze_encoder), (model.decoder, config.freeze_decoder)):
        for weight in stack.parameters():
            if config.freezes_tables if id(weight) in of_tables else is_frozen or config.lora:
                weight.requires_grad_(False)
        if config.lora and not is_frozen:
            adapted += [module for module in stack.layers.modules() if type(module) is nn.Linear]
    for layer in adapted:
        add_low_rank(layer, config.lora)
    if config.new_rows:
        if config.new_rows > (size := min(len(table.weight) for table in tables)):
            raise InputError(f"--new-rows {config.new_rows} is more than the {size:,} of the vocabulary")
        if any(type(table) not in (nn.Embedding, nn.Linear) for table in tables):
            raise InputError("--new-rows needs plain tables, and a plugin has replaced this model's")
        add_new_rows(tables, config.new_rows)
    restart_adapters(model)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise InputError("--freeze-encoder and --freeze-decoder leave nothing to train beside frozen embeddings")
