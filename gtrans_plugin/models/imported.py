"""The published translators that `gtrans import` brings in are our Transformer, with the few parts that they add."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.models import register_model
from fairseq.tasks import FairseqTask

from ..errors import InputError
from ..options import COUNT, SWITCH, WHOLE, Kind, between, flag, one_of, text
from ..text.prefixes import Prefixes
from .config import register_presets
from .prefixes import PrefixedDecoder, PrefixedEncoder
from .transformer import ACTIVATIONS, TransformerCore
from .transformer_config import BASE, TransformerConfig, size, with_swiglu


def _is_table(value: object) -> bool:
    with suppress(TypeError, ValueError, RecursionError):
        table = json.loads(value)  # type: ignore[arg-type]
        return isinstance(table, dict) and all(isinstance(one, str) for one in table.values())
    return False


def _absolute_positions(config: "ImportedConfig") -> str | None:
    return None if config.positions == "relative" else f"--positions {config.positions}"


TABLE = Kind("a JSON object of texts", _is_table, {"metavar": "JSON"})
SYMBOLS = text("SYMBOLS")
OF_THE_TEXT: dict[str, Any] = {"defines_weights": False}  # a fine-tuning may add a language, or bring another prompt


@dataclass
class ImportedConfig(TransformerConfig):
    activation_fn: str = flag("relu", one_of(*ACTIVATIONS), "feed-forward activation", idle_with=with_swiglu)
    positions: str = flag(
        "fairseq",
        one_of("fairseq", "marian", "relative"),
        "fairseq's sinusoids, Marian's, or T5's biases of attention by distance",
    )
    distance_buckets: int = flag(
        32, between(4, 1024), "how many distances those biases tell apart", idle_with=_absolute_positions
    )
    distance_reach: int = flag(128, COUNT, "all greater distances share one bias", idle_with=_absolute_positions)
    head_dim: int = flag(0, WHOLE, "the width of an attention head; with 0 the heads share the model's width")
    rms_norm: bool = flag(False, SWITCH, "normalise by the root mean square, with no shift")
    no_bias: bool = flag(False, SWITCH, "leave the biases out of the layers' linear maps")
    gated_ffn: bool = flag(False, SWITCH, "gate the feed-forward units by as many more", idle_with=with_swiglu)
    scale_output: bool = flag(False, SWITCH, "divide the decoder's output by sqrt(width)")
    untied_output: bool = flag(False, SWITCH, "give the output its own table, even if the inputs share one")
    output_bias: bool = flag(False, SWITCH, "add a fixed bias to each word's logit")

    source_prefix: str = flag(
        "", SYMBOLS, "what the encoder reads before a source; {source} and {target} name languages", **OF_THE_TEXT
    )
    target_prefix: str = flag("", SYMBOLS, "what the decoder reads in place of the starting </s>", **OF_THE_TEXT)
    language_symbols: str = flag("{}", TABLE, "the symbols that name each language in a prefix", **OF_THE_TEXT)
    published: str = flag("{}", TABLE, "the name and the licence of the model that this began as", **OF_THE_TEXT)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rms_norm and self.residual != "pre":
            raise InputError("--rms-norm needs --residual pre")
        if self.distance_reach <= self.distance_buckets // 2:
            raise InputError("--distance-reach must be above half of --distance-buckets")

    @property
    def ties_output(self) -> bool:
        return super().ties_output and not self.untied_output

    @property
    def prefixes(self) -> Prefixes:
        return Prefixes(self.source_prefix, self.target_prefix, json.loads(self.language_symbols))


@register_model("imported")
class ImportedModel(TransformerCore):
    """The model itself adds the prompt or the tags of its task's direction, so its data is plain text."""

    config_class = ImportedConfig
    encoder_class, decoder_class = PrefixedEncoder, PrefixedDecoder

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> TransformerCore:
        model = super().build_model(args, task)
        settings = getattr(task, "cfg", None)
        direction = getattr(settings, "source_lang", None), getattr(settings, "target_lang", None)
        prefixes = model.config.prefixes.ids(direction, task.target_dictionary.indices)
        for stack, ids in zip((model.encoder, model.decoder), prefixes, strict=True):
            stack.prefix = torch.tensor(ids) if ids else None
        return model


def publication_of(model: Any) -> dict[str, str]:
    """Gives the name and the licence of the published model that any model began as, if it did."""
    return json.loads(model.config.published) if isinstance(model, ImportedModel) else {}


SHARED = {"share_all_embeddings": True}
LARGE = size((12, 12), 1024, 4096, 16) | SHARED | {"residual": "pre"}
LEARNED_POSITIONS = dict.fromkeys(["encoder_learned_pos", "decoder_learned_pos", "layernorm_embedding"], True)
T5_PARTS = dict.fromkeys(["rms_norm", "no_bias", "no_scale_embedding"], True)
PRESETS: dict[str, dict[str, Any]] = {
    "imported_m2m_100": LARGE,
    "imported_marian": BASE | SHARED | {"positions": "marian", "activation_fn": "swish"},
    "imported_mbart": LARGE | LEARNED_POSITIONS,
    "imported_t5": BASE | SHARED | T5_PARTS | {"residual": "pre", "positions": "relative"},
}
register_presets("imported", ImportedConfig, PRESETS)
