"""This file starts one of our Transformers from a pretrained BART or XLM-R."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from ..errors import InputError
from ..options import flag_name
from ..store.checkpoint import model_flags, read_checkpoint, require_finite
from ..store.folder import model_file
from ..store.vocabulary import load_dictionary, vocabulary_digests

XLMR_PREFIX = "encoder.sentence_encoder."


class Pretrained:
    """Holds a pretrained model's flags and weights, from a checkpoint or a model folder.

    `flag` is the option that named it, for messages. Its `--arch` must start with one of `families`.
    """

    def __init__(self, flag: str, location: str, *families: str) -> None:
        self.path = model_file(location)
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

    def check_flags(self, args: Any, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Refuses a flag that contradicts the settings that the weights need, and gives those settings back."""
        for name, value in settings.items():
            if getattr(args, name, None) not in (None, value):
                raise InputError(f"{flag_name(name)} {getattr(args, name)} does not fit {self.name}, which has {value}")
        return settings

    def weight(self, name: str) -> Tensor:
        if name not in self.weights:
            raise InputError(f"{self.name} has no weight {name}; give a folder from `gtrans import`")
        require_finite(self.path, {name: self.weights[name]})
        return self.weights[name]

    def word_embeddings(self, table: str, dictionary: Dictionary, side: str) -> Tensor:
        """Gives the embeddings [words, width] without the mask's. `dictionary` must start with those words."""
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


def _open_xlmr(location: str) -> Pretrained:
    return Pretrained("--pretrained-encoder", location, "roberta", "xlm")


def xlmr_preset(args: Any, preset: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the preset with XLM-R's shape. A side may take fewer of its layers, from the bottom."""
    xlmr = _open_xlmr(args.pretrained_encoder)
    xlmr.require(encoder_normalize_before=False)
    sides = ("encoder", "decoder") if getattr(args, "pretrained_decoder", False) else ("encoder",)
    needed = {"activation_fn": xlmr.flags["activation_fn"], "layernorm_embedding": True, "no_scale_embedding": True}
    for side in sides:
        for size in ("embed_dim", "ffn_embed_dim", "attention_heads"):
            needed[f"{side}_{size}"] = xlmr.flags[f"encoder_{size}"]
        needed[f"{side}_learned_pos"] = True
    depth = xlmr.flags["encoder_layers"]
    most = {"encoder_layers": depth}
    if "decoder" in sides:
        most["decoder_layers"] = depth // 2 if getattr(args, "interleaved_decoder", False) else depth
    for name, layers in most.items():
        if (getattr(args, name, None) or 0) > layers:
            xlmr.check_flags(args, {name: layers})
    depths = dict(most)
    if "decoder" in sides:
        depths["decoder_layers"] = min(most["decoder_layers"], preset.get("decoder_layers", depth))
    return {**preset, **depths, **xlmr.check_flags(args, needed | {"residual": "post"})}


def init_from_xlmr(location: str, stacks: Mapping[str, Any]) -> None:
    """Copies XLM-R's weights into the `source` and `target` stacks. What XLM-R lacks stays as it is."""
    xlmr = _open_xlmr(location)
    for side, stack in stacks.items():
        copy_rows(
            stack.embed_tokens.weight, xlmr.word_embeddings(f"{XLMR_PREFIX}embed_tokens.weight", stack.dictionary, side)
        )
        is_interleaved = getattr(stack.layers[0], "between", None) is not None
        for name, parameter in stack.named_parameters():
            theirs = _interleaved_name(name) if is_interleaved and name.startswith("layers") else name
            if name.startswith(("embed_positions", "layernorm_embedding", "layers")) and "encoder_attn" not in theirs:
                copy_rows(parameter, xlmr.weight(XLMR_PREFIX + theirs))


def _interleaved_name(name: str) -> str:
    """Gives XLM-R's name for a weight: layer n is its layers 2n and 2n + 1, and the second reads the source."""
    _, number, rest = name.split(".", 2)
    if rest.startswith(("self_attn", "between.")):
        return f"layers.{2 * int(number)}.{rest.removeprefix('between.')}"
    return f"layers.{2 * int(number) + 1}.{rest.replace('encoder_attn', 'self_attn')}"
