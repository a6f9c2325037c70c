"""Marian, M2M-100, NLLB and mBART share BART's names in `transformers`, which are nearly fairseq's."""

from typing import Any, ClassVar

from ..models.imported import ImportedConfig
from .family import Flags
from .options import ImportOptions
from .published import Published
from .translators import ACTIVATIONS, Languages, Leaving, TranslatorFamily, both_sides

SIDES = ("encoder", "decoder")
SIZES = {"layers": "layers", "ffn_embed_dim": "ffn_dim", "attention_heads": "attention_heads"}


class BartLike(TranslatorFamily):
    input_tables = ("model.shared.weight", "model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight")
    settings: ClassVar[dict[str, str]] = {
        "encoder_embed_dim": "d_model",
        **{f"{side}_{ours}": f"{side}_{theirs}" for side in SIDES for ours, theirs in SIZES.items()},
        **{name: name for name in ("dropout", "attention_dropout", "activation_dropout")},
        **dict.fromkeys(["max_source_positions", "max_target_positions"], "max_position_embeddings"),
    }

    def flags(self, published: Published) -> Flags:
        published.require(activation_function=tuple(ACTIVATIONS))
        activation, scales = published.config.activation_function, published.config.scale_embedding
        return super().flags(published) | {"activation_fn": ACTIVATIONS[activation], "no_scale_embedding": not scales}

    def config(self, leaving: Leaving) -> dict[str, Any]:
        config = leaving.config
        return super().config(leaving) | {
            "activation_function": next(name for name, ours in ACTIVATIONS.items() if ours == config.activation_fn),
            "scale_embedding": not config.no_scale_embedding,
            "max_position_embeddings": max(config.max_source_positions, config.max_target_positions),
            **{f"{side}_layerdrop": getattr(config, f"{side}_layerdrop") for side in SIDES},
        }

    def names(self, ours: str, config: ImportedConfig) -> list[str]:
        return [f"model.{ours}"]


def tagged_on_both_sides(published: Published, options: ImportOptions, tags: dict[str, str]) -> Languages:
    """The encoder reads the source's tag first, and the decoder the target's."""
    return Languages(*both_sides(published, options, list(tags), list(tags)), "{source}", tags, "{target}")


def own_tags(leaving: Leaving) -> dict[str, str]:
    """Gives the tags of a model that has one direction, as keywords of a tokeniser."""
    sides = zip(("src_lang", "tgt_lang"), leaving.directions[0], strict=True)
    return {} if leaving.directions[1:] else {name: leaving.config.prefixes.of(language) for name, language in sides}
